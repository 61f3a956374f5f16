//! Passing the exit status through on Windows, where a console event reaches the agent by itself.

use std::io;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::thread;

use super::journal::Journal;
use super::{Args, pump};
use crate::Side;

pub(super) fn tied_agent(args: &Args) -> Command {
    args.agent()
}

/// Runs the agent on this process's own streams.
pub(super) fn become_agent(mut agent: Command, _parent: Option<u32>) -> io::Result<ExitCode> {
    end_like(agent.status()?)
}

pub(super) fn supervise(
    mut agent: Child,
    journal: impl FnOnce() -> Journal,
) -> io::Result<ExitCode> {
    let journal = journal();
    let (to_agent, from_agent) = pump::pipes(&mut agent);
    let tape = journal.tape(Side::Client);
    thread::spawn(move || pump::copy(io::stdin(), to_agent, tape));
    pump::copy(from_agent, io::stdout(), journal.tape(Side::Agent));
    let status = agent.wait()?;
    journal.finish();
    end_like(status)
}

/// `ExitCode` holds one byte, and a Windows status has four.
fn end_like(status: ExitStatus) -> ! {
    std::process::exit(status.code().unwrap_or(1))
}
