//! Passing the exit status through on Windows, where a job object ties the agent to the recorder.

use std::io::{self, Write};
use std::process::{Command, ExitCode};

use acp_peer::Transport;
use acp_process::{Process, ProcessOptions};

use super::Args;
use super::journal::Journal;
use super::tapes::Connection;

/// Runs the agent on this process's own streams.
pub(super) fn become_agent(mut agent: Command, _parent: Option<u32>) -> io::Result<ExitCode> {
    end_with(acp_process::resolve(&mut agent)?.status()?.code())
}

pub(super) async fn supervise(
    args: &Args,
    journal: impl FnOnce() -> Journal,
) -> io::Result<ExitCode> {
    let options = ProcessOptions::new().on_stderr(|line| drop(writeln!(io::stderr(), "{line}")));
    let (agent, stdin, stdout) = Process::spawn(&mut args.agent(), options)?;
    let journal = journal();
    let connection = Connection::start(Transport::io(stdout, stdin), &journal)?;
    let exit = agent.wait().await;
    connection.finish().await;
    journal.finish();
    end_with(exit.code())
}

/// `ExitCode` holds one byte, and a Windows status has four.
fn end_with(code: Option<i32>) -> ! {
    std::process::exit(code.unwrap_or(1))
}
