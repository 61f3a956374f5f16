//! A process with all its descendants, ended as one. All that differs by platform is here.

#[cfg(unix)]
mod census;
#[cfg(unix)]
mod rounds;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
mod watchdog;
#[cfg(windows)]
mod windows;

use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use tokio::process::Child;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::resolve::command_not_found;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// How long a root has to exit once its tree has been ended.
const REAP_PATIENCE: Duration = Duration::from_secs(2);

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

/// Waits for a tree's root, but not for long after the sender of `tree_ended` is dropped: a root
/// that has become another user's, or is stuck in the kernel, outlasts every signal.
pub(crate) async fn reap(mut root: Child, tree_ended: oneshot::Receiver<()>) -> Option<ExitStatus> {
    tokio::select! {
        biased;
        status = root.wait() => return status.ok(),
        _ = tree_ended => {}
    }
    // It may have moved to a group that is not the tree's.
    let _ = root.start_kill();
    let Ok(status) = timeout(REAP_PATIENCE, root.wait()).await else {
        tracing::warn!(
            pid = root.id(),
            "a process cannot be ended, and is left running"
        );
        return None;
    };
    status.ok()
}

/// tokio spawns only a command that it owns, and a restart needs this one again.
fn lend<T>(command: &mut Command, spawn: impl FnOnce(&mut tokio::process::Command) -> T) -> T {
    let mut owned = tokio::process::Command::from(std::mem::replace(command, Command::new("")));
    let spawned = spawn(&mut owned);
    *command = owned.into_std();
    spawned
}
