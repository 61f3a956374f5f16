//! A tree as a job object, whose processes the system ends when its last handle closes.

use std::io;
pub(crate) use std::os::windows::io::AsHandle as Pipe;
use std::os::windows::io::{BorrowedHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::pin::Pin;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::{Child, ChildStdout};
use tokio::time::timeout;

use crate::exit::Signal;
use crate::resolve::resolve;

/// Keeps a console from popping up in a desktop app, and the app's Ctrl-C from reaching the child.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

#[derive(Debug)]
pub(crate) struct Tree {
    job: Box<dyn ChildWrapper>,
}

impl Tree {
    /// The root starts suspended and runs only once it is in the job, so nothing that it starts is
    /// outside.
    pub(super) fn start(command: &mut Command, _grace: Duration) -> io::Result<(Child, Self)> {
        super::lend(command, |command| {
            let mut wrapped =
                CommandWrap::from(std::mem::replace(command, Command::new("").into()));
            wrapped.wrap(CreationFlags(CREATE_NO_WINDOW));
            wrapped.wrap(KillOnDrop).wrap(JobObject);
            let mut root = None;
            let job = wrapped.spawn_with_child(|command| {
                let handle = root.insert(command.spawn()?).process_handle();
                let handle = handle.ok_or(io::ErrorKind::NotFound)?;
                Ok(Box::new(RootHandle(handle.try_clone_to_owned()?)))
            });
            *command = wrapped.into_command();
            let tree = Self { job: job? };
            Ok((root.expect("a job is made only for a child"), tree))
        })
    }

    /// A job knows its members without being told.
    pub(crate) async fn survey(&mut self) {}

    pub(crate) async fn follow_until(&mut self, event: impl Future) {
        event.await;
    }

    /// Resolves at once, so that the tree ends with its root: nothing else here ends its pipes.
    pub(crate) async fn vacated(&mut self) {}

    /// Windows has no signal that asks a process without a window to end.
    pub(crate) async fn terminate(&mut self) {}

    /// Ends the members with exit code 1. Closing the job would end them too, but with code 0.
    pub(crate) async fn kill(mut self) {
        if self.job.start_kill().is_ok() {
            let _ = timeout(super::REAP_PATIENCE, self.job.wait()).await;
        }
    }
}

/// Stands for the root inside process-wrap's job, so that the caller can keep and reap the child.
#[derive(Debug)]
struct RootHandle(OwnedHandle);

impl ChildWrapper for RootHandle {
    fn inner(&self) -> &dyn ChildWrapper {
        self
    }

    fn inner_mut(&mut self) -> &mut dyn ChildWrapper {
        self
    }

    fn into_inner(self: Box<Self>) -> Box<dyn ChildWrapper> {
        self
    }

    fn process_handle(&self) -> Option<BorrowedHandle<'_>> {
        Some(self.0.as_handle())
    }

    /// Called only if the job cannot be made. The child is then dropped, which kills it.
    fn start_kill(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The job goes on to wait for all its members.
    fn wait(&mut self) -> Pin<Box<dyn Future<Output = io::Result<ExitStatus>> + Send + '_>> {
        Box::pin(async { Ok(ExitStatus::default()) })
    }
}

/// The command for the batch file that `command` names, which `Command` alone would not find: it
/// tries only `.exe`.
pub(crate) fn launcher(command: &mut Command) -> Option<Command> {
    let is_batch = |command: &Command| {
        let extension = Path::new(command.get_program()).extension();
        extension.is_some_and(|it| it.eq_ignore_ascii_case("cmd") || it.eq_ignore_ascii_case("bat"))
    };
    match is_batch(command) {
        true => None,
        false => resolve(command).ok().filter(is_batch),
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
