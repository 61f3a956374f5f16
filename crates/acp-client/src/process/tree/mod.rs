//! A process with all its descendants, ended as one. All that differs by platform is here.

#[cfg(unix)]
mod census;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
mod watchdog;
#[cfg(windows)]
mod windows;

use std::ffi::OsStr;
use std::io;
use std::process::Command;
use std::time::Duration;

use tokio::process::Child;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

impl Tree {
    /// Starts `command` as the root of a new tree. The caller reaps the child.
    ///
    /// If the tree is dropped before [`Tree::kill`], it is ended after `grace` all the same.
    pub(crate) fn spawn(command: &mut Command, grace: Duration) -> io::Result<(Child, Self)> {
        // The system reports a missing folder as it does a missing program.
        if let Some(folder) = command.get_current_dir().filter(|folder| !folder.is_dir()) {
            let message = format!("the working directory {folder:?} does not exist");
            return Err(io::Error::new(io::ErrorKind::NotADirectory, message));
        }
        let program = command.get_program().to_owned();
        Self::start(command, grace).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => command_not_found(&program),
            kind => io::Error::new(kind, format!("cannot start {program:?}: {error}")),
        })
    }
}

/// tokio spawns only a command that it owns, and a restart needs this one again.
fn spawn_borrowed(command: &mut Command) -> io::Result<Child> {
    let mut owned = tokio::process::Command::from(std::mem::replace(command, Command::new("")));
    let child = owned.spawn();
    *command = owned.into_std();
    child
}

pub(crate) fn command_not_found(program: &OsStr) -> io::Error {
    let next_step = if program.to_string_lossy().contains(" -") {
        "give the program alone as the command, and its arguments apart"
    } else {
        "install it, or give its full path"
    };
    let message = format!("command {program:?} was not found; {next_step}");
    io::Error::new(io::ErrorKind::NotFound, message)
}
