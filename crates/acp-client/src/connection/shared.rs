//! What the handles and the tasks of one connection share, and how it restarts and ends.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::connection::lane::Lane;
use crate::connection::run::Run;
use crate::connection::steps::Steps;
use crate::connection::table::Table;
use crate::connector::Registry;
use crate::connector::launch::Launcher;
use crate::session::scope::Origin;
use crate::{Error, ErrorKind, Result};

/// Held by the app's handles alone, so that the last of them ends the agent.
pub(crate) struct Owner(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) registry: Registry,
    pub(crate) launcher: Launcher,
    pub(crate) origin: Arc<Origin>,
    pub(crate) lane: Lane,
    /// Kept so that `cancel` and drops work on threads outside the runtime, such as a UI's.
    pub(crate) runtime: Handle,
    table: Mutex<Table>,
    /// When the recent restarts were. Held throughout a start, so callers share one.
    restarts: tokio::sync::Mutex<VecDeque<Instant>>,
}

/// No code of the app's runs under our locks, so a poisoned one guards nothing half done by it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Owner {
    pub(crate) fn new(registry: Registry, launcher: Launcher) -> Arc<Self> {
        Arc::new_cyclic(|owner| {
            Self(Arc::new(Shared {
                origin: Arc::new(Origin {
                    owner: owner.clone(),
                    entry: launcher.entry().cloned(),
                }),
                lane: Lane::new(registry.limits.peer.stall),
                registry,
                launcher,
                runtime: Handle::current(),
                table: Mutex::default(),
                restarts: tokio::sync::Mutex::default(),
            }))
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Started here, since nothing says that the runtime will run our tasks again.
        if let Some(run) = self.0.close() {
            drop(run.end_process());
        }
    }
}

impl Shared {
    pub(crate) fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }

    /// Changes the table from outside the reader, and then does what the change calls for.
    pub(crate) fn change<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Table, &mut Steps) -> T,
    ) -> T {
        let mut steps = Steps::default();
        let output = change(&mut self.table(), &mut steps);
        steps.spawn(self);
        output
    }

    /// The agent, initialized. It is started if it does not run.
    pub(crate) async fn run(self: &Arc<Self>) -> Result<Arc<Run>> {
        if let Some(run) = self.table().usable_run()? {
            return Ok(run);
        }
        let mut restarts = self.restarts.lock().await;
        if let Some(run) = self.table().usable_run()? {
            return Ok(run);
        }
        let previous = self.table().run.clone();
        if let Some(previous) = &previous {
            let reason = previous.end_reason().await;
            if !self.can_restart() {
                return Err(reason);
            }
            if !previous.is_retired() {
                self.count_restart(&mut restarts, &reason)?;
            }
            // What is left of the old process may still hold the lock on a stored session.
            previous.end_process().await;
        }
        Box::pin(Run::start(self, previous)).await
    }

    pub(crate) fn can_restart(&self) -> bool {
        self.launcher.can_relaunch()
    }

    fn count_restart(&self, restarts: &mut VecDeque<Instant>, reason: &Error) -> Result<()> {
        let limits = &self.registry.limits;
        restarts.retain(|at| at.elapsed() < limits.restart_window);
        if restarts.len() < limits.restarts {
            restarts.push_back(Instant::now());
            return Ok(());
        }
        let error = Error::new(
            ErrorKind::RestartLimit,
            format!(
                "the agent has ended again after {} restarts within {:?}; fix the cause, or wait \
                 and try again",
                limits.restarts, limits.restart_window
            ),
        );
        Err(match reason.exit() {
            Some(exit) => error.with_exit(exit.clone()),
            None => error,
        })
    }

    /// Closes the connection for good, and returns the run to wait for.
    pub(crate) fn close(self: &Arc<Self>) -> Option<Arc<Run>> {
        let run = self.change(|table, _| {
            table.closed = true;
            table.run.clone()
        })?;
        run.hang_up(self);
        Some(run)
    }
}
