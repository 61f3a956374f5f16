//! A tree as a job object, whose processes the system ends when its last handle closes.

use std::io;
pub(crate) use std::os::windows::io::AsHandle as Pipe;
use std::os::windows::io::OwnedHandle;
use std::os::windows::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use tokio::process::{Child, ChildStdout};
use win32job::{ExtendedLimitInfo, Job};

use super::Tty;
use crate::process::Signal;

/// Keeps a console from popping up in a desktop app, and the app's Ctrl-C from reaching the child.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

#[derive(Debug)]
pub(crate) struct Tree {
    job: Job,
}

impl Tree {
    pub(super) fn start(
        command: &mut Command,
        _grace: Duration,
        _tty: Tty,
    ) -> io::Result<(Child, Self)> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())
            .map_err(io::Error::other)?;
        command.creation_flags(CREATE_NO_WINDOW);
        let mut child = super::spawn_borrowed(command)?;
        if let Some(handle) = child.raw_handle()
            && let Err(error) = job.assign_process(handle as isize)
        {
            let _ = child.start_kill();
            return Err(io::Error::other(error));
        }
        Ok((child, Self { job }))
    }

    /// A job knows its members without being told.
    pub(crate) fn survey(&mut self) {}

    pub(crate) async fn follow_until(&mut self, event: impl Future) {
        event.await;
    }

    /// Resolves at once, so that the tree ends with its root: nothing else here ends its pipes.
    pub(crate) async fn vacated(&mut self) {}

    /// Windows has no signal that asks a process without a window to end.
    pub(crate) async fn terminate(&mut self) {}

    pub(crate) async fn kill(self) {
        drop(self.job);
    }
}

pub(crate) fn signal_process(_id: u32, _signal: Signal) -> io::Result<()> {
    let message = "Windows has no signals; use close or kill";
    Err(io::Error::new(io::ErrorKind::Unsupported, message))
}

pub(crate) fn fatal_signal(_status: ExitStatus) -> Option<i32> {
    None
}

pub(crate) fn signal_name(_number: i32) -> Option<&'static str> {
    None
}

/// The count is unknown, so the pipe is read to its end, which comes when the job is closed.
pub(crate) fn unread_bytes(_pipe: &impl Pipe) -> io::Result<usize> {
    Ok(usize::MAX)
}

pub(crate) fn async_pipe(pipe: io::PipeReader) -> io::Result<ChildStdout> {
    ChildStdout::from_std(OwnedHandle::from(pipe).into())
}

/// A command that has the system's shell run `line`.
pub(crate) fn shell(line: &str) -> Command {
    let mut command = Command::new("cmd.exe");
    command
        .args(["/d", "/s", "/c"])
        .raw_arg(format!("\"{line}\""));
    command
}
