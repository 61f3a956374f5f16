//! `record`: stands between an editor and an agent and writes down what passes.
//!
//! The connection always comes first. The relay copies bytes and does nothing that can wait or fail
//! for another reason; a thread redacts and writes. Whatever goes wrong with the transcript ends
//! the transcript and nothing else.

mod blank;
mod file;
mod journal;
mod redact;
pub(crate) mod splice;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "windows.rs")]
mod system;
mod tapes;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{self, ExitCode};

use crate::{Error, Result};
use journal::Journal;
use redact::{Level, Redactor};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Stand between an editor and an agent, and write a transcript
    Record(Args),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to write the transcript. An earlier one is kept, under a numbered name
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Also blank conversation text and file contents, for a public bug report
    #[arg(long)]
    blank: bool,

    /// Keep the values of environment variables and headers, and sign-in credentials
    #[arg(long, conflicts_with = "blank")]
    keep_secrets: bool,

    /// Become the agent, tied to the life of the recorder with this process id
    #[arg(long, hide = true)]
    child_of: Option<u32>,

    /// The agent's command
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    fn level(&self) -> Level {
        match (self.blank, self.keep_secrets) {
            (true, _) => Level::Conversation,
            (_, true) => Level::Nothing,
            _ => Level::Secrets,
        }
    }

    fn agent(&self) -> process::Command {
        let mut agent = process::Command::new(&self.command[0]);
        agent.args(&self.command[1..]);
        agent
    }
}

/// Runs the agent to its end, and ends as it did.
pub(crate) async fn run(Command::Record(args): Command) -> Result<ExitCode> {
    // A client signs in by running the configured command again in a terminal. That is no ACP
    // connection: it needs the terminal itself, and what is typed there must not be written down.
    let outcome = if io::stdin().is_terminal() {
        warn("the input is a terminal and not an editor, so nothing is recorded");
        system::become_agent(args.agent(), args.child_of)
    } else if args.child_of.is_some() {
        system::become_agent(args.agent(), args.child_of)
    } else {
        let journal = || Journal::start(args.out.clone(), Redactor::new(args.level()));
        system::supervise(&args, journal).await
    };
    outcome.map_err(|error| {
        let program = &args.command[0];
        Error::start(format!(
            "cannot start {program:?}: {error}. Check the command after `--`"
        ))
    })
}

/// Unlike `eprintln!`, does not panic when the editor has closed stderr.
fn warn(text: &str) {
    let _ = io::stderr().write_all(format!("acp-conformance record: {text}\n").as_bytes());
}
