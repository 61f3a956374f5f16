//! The options that every judging command shares.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::baseline::Baseline;
use super::{Criteria, Invocation, Report, Verdict, github, printable, text};
use crate::attended::INTERRUPTED;
use crate::rules::Selection;
use crate::schema::Schema;
use crate::version::Version;
use crate::{Error, Result, Side};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Judging and reports")]
pub(crate) struct ReportArgs {
    /// Judge only the rules whose id matches, such as 'cancel.*' (may be repeated)
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Let warnings fail the run
    #[arg(long)]
    strict: bool,
    /// Let the rules listed in FILE fail, and fail if one of them passes
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write the broken rules to FILE, for use with --baseline
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,
    /// Validate against this JSON Schema in place of the built-in official one
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Write the report as JSON ('-' for stdout)
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the report as JUnit XML ('-' for stdout)
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the report as one web page, with a timeline of the frames
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List every rule with its outcome, and every kept finding
    #[arg(long, short)]
    verbose: bool,
}

impl ReportArgs {
    /// Finds usage errors before any time or money is spent on a run. `side` is the one that is
    /// tested, and `None` for transcripts.
    pub(crate) fn prepare(self, side: Option<Side>) -> Result<Reporting> {
        self.prepare_for(side, Version::V1)
    }

    /// As [`Self::prepare`], for a suite that speaks `version`.
    pub(crate) fn prepare_for(self, side: Option<Side>, version: Version) -> Result<Reporting> {
        let schema = self.schema.as_deref();
        let schema = schema.map_or_else(|| Ok(Schema::official(version)), Schema::load)?;
        if side.is_some() && schema.version() != version {
            let (name, its, ours) = (schema.origin(), schema.version().number(), version.number());
            return Err(Error::usage(format!(
                "{name} is a schema of version {its}, but this run speaks version {ours}"
            )));
        }
        let criteria = Criteria {
            version,
            schema,
            only: Selection::to_judge(&self.only, side, version)?,
            strict: self.strict,
            timeline: self.html.is_some(),
            started: jiff::Timestamp::now(),
        };
        let baseline = self
            .baseline
            .as_deref()
            .map(Baseline::load)
            .transpose()?
            .unwrap_or_default();
        for path in self.outputs().filter(|path| !is_stdout(path)) {
            if path.is_dir() {
                return Err(Error::usage(format!(
                    "{} is a folder; name the file to write",
                    path.display()
                )));
            }
            std::fs::create_dir_all(path.parent().unwrap_or(path))
                .map_err(|error| cannot_write(path, error))?;
        }
        Ok(Reporting {
            args: self,
            criteria,
            baseline,
        })
    }

    /// The files that will be written.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Path> {
        [&self.json, &self.junit, &self.html, &self.write_baseline]
            .into_iter()
            .filter_map(Option::as_deref)
    }
}

/// Checked options, waiting for the report.
#[derive(Debug)]
pub(crate) struct Reporting {
    args: ReportArgs,
    criteria: Criteria,
    baseline: Baseline,
}

impl Reporting {
    pub(crate) fn criteria(&self) -> &Criteria {
        &self.criteria
    }

    #[allow(dead_code)]
    pub(crate) fn criteria_mut(&mut self) -> &mut Criteria {
        &mut self.criteria
    }

    /// Applies the baseline, prints the text, writes the files and gives the exit status.
    pub(crate) fn finish(&self, mut report: Report) -> Result<ExitCode> {
        self.baseline.apply(&mut report);
        let name = |path: &PathBuf| path.display().to_string();
        report.invocation = Invocation {
            only: self.args.only.clone(),
            baseline: self.args.baseline.as_ref().map(name),
            html: self
                .args
                .html
                .as_ref()
                .filter(|path| !is_stdout(path))
                .map(name),
        };
        let interrupted = report.course.interrupted;
        let mut text = github::inert(&text::render(&report, self.args.verbose));
        if github::is_the_runner() {
            text.insert_str(0, &github::annotations(&report));
            if let Err(error) = github::append_summary(&report) {
                let error = error.to_string();
                anstream::eprintln!("cannot write the job summary: {}", printable(&error));
            }
        }
        // A baseline made from a part of the run would lack the failures of the rest.
        let baseline = self.args.write_baseline.as_deref().filter(|_| !interrupted);
        let printed = if self.args.outputs().any(is_stdout) {
            anstream::stderr()
                .write_all(text.as_bytes())
                .map_err(|error| Error::io("cannot write to stderr", error))
        } else {
            print(&text)
        };
        // Each is tried even if another fails: the run may have cost minutes and money.
        let written = [
            printed,
            // Either escape means `[` to a parser, and keeps a CI runner from seeing a command.
            write(self.args.json.as_deref(), || {
                report.to_json().replace("##[", r"##\u005b")
            }),
            write(self.args.junit.as_deref(), || {
                report.to_junit().replace("##[", "##&#91;")
            }),
            write(self.args.html.as_deref(), || report.to_html()),
            write(baseline, || self.baseline.updated(&report)),
        ];
        written.into_iter().collect::<Result<()>>()?;
        Ok(ExitCode::from(match report.verdict() {
            _ if interrupted => INTERRUPTED,
            Verdict::Conformant => 0,
            Verdict::Nonconformant => 1,
            Verdict::Inconclusive => 3,
        }))
    }
}

/// Writes to stdout, with colours only where they are wanted.
pub(crate) fn print(text: &str) -> Result<()> {
    to_stdout(anstream::stdout(), text)
}

/// A reader that has seen enough, such as `head`, is no error.
fn to_stdout(mut stdout: impl Write, text: &str) -> Result<()> {
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io("cannot write to stdout", error))
        }
        _ => Ok(()),
    }
}

fn write(path: Option<&Path>, render: impl FnOnce() -> String) -> Result<()> {
    match path {
        Some(path) if is_stdout(path) => to_stdout(io::stdout(), &render()),
        Some(path) => std::fs::write(path, render()).map_err(|error| cannot_write(path, error)),
        None => Ok(()),
    }
}

fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::io(format_args!("cannot write {}", path.display()), error)
}
