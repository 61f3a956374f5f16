//! The `check` command.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::report::{ReportArgs, Rerun};
use crate::{Check, Error, Result};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Transcripts, one connection each ('-' for stdin)
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The transcripts were not cut off, so an unanswered request or unreleased terminal is a fault
    #[arg(long)]
    complete: bool,
    #[command(flatten)]
    report: ReportArgs,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let is_input = |output: &&Path| {
        let output = output.canonicalize().ok();
        output.is_some()
            && args
                .files
                .iter()
                .any(|file| file.canonicalize().ok() == output)
    };
    if let Some(path) = args.report.outputs().find(is_input) {
        return Err(Error::usage(format!(
            "{} is a transcript to check; write the report to another file",
            path.display()
        )));
    }
    if let Some(folder) = args
        .files
        .iter()
        .find(|path| *path != Path::new("-") && path.is_dir())
    {
        return Err(Error::usage(format!(
            "{} is a folder; pass the transcript files, such as {}",
            folder.display(),
            folder.join("*.jsonl").display()
        )));
    }
    let reporting = args.report.prepare(None)?;
    let mut check = Check::with_criteria(reporting.criteria().clone()).complete(args.complete);
    for path in &args.files {
        let name = path.display().to_string();
        check = if name == "-" {
            check.read("stdin", io::stdin().lock())?
        } else {
            let file = File::open(path)
                .map_err(|error| Error::io(format_args!("cannot open {name}"), error))?;
            check.read(&name, BufReader::with_capacity(1 << 16, file))?
        };
    }
    reporting.finish(check.report_with(Some(Rerun::from_args())))
}
