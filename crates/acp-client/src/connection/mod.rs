//! What the handles and the tasks of one connection share. It outlives any one run of the agent.
//!
//! Each change to its table is followed by `advance`, under the lock, and then by the calls into
//! the app that the change has left.

mod advance;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use acp_peer::Work;
use acp_types::{sharing, v1};
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::app::order::{AppCall, CallOrder, Ticket};
use crate::app::registered::Registered;
use crate::run::launch::Launcher;
use crate::run::{Failure, Run};
use crate::scope::Origin;
use crate::sync::lock;
use crate::table::life::{Attempt, Loss};
use crate::table::state::Table;
use crate::table::steps::{Call, Steps};
use crate::{Context, Error};

/// Restores a session. That takes all the layers above this one, so they hand it in.
pub(crate) type Restore =
    fn(Arc<Connection>, v1::SessionId, Attempt, Loss) -> BoxFuture<'static, ()>;

pub(crate) struct Connection {
    pub(crate) app: Registered,
    pub(crate) launcher: Launcher,
    pub(crate) origin: Arc<Origin>,
    pub(crate) order: Arc<CallOrder>,
    /// Kept so that `cancel` and drops work on threads outside the runtime, such as a UI's.
    runtime: Handle,
    /// When the recent restarts were. Held throughout a start, so callers share one.
    pub(crate) restarts: tokio::sync::Mutex<VecDeque<Instant>>,
    /// When and why dialling was last given up. Held while it goes on, so sessions share it.
    pub(crate) redial: tokio::sync::Mutex<Option<(Instant, Error)>>,
    closed: watch::Sender<bool>,
    restore: Restore,
    table: Mutex<Table>,
}

impl Connection {
    pub(crate) fn new(
        app: Registered,
        launcher: Launcher,
        origin: Origin,
        restore: Restore,
    ) -> Self {
        Self {
            order: CallOrder::new(app.client.clone(), app.limits.peer.stall),
            app,
            launcher,
            origin: Arc::new(origin),
            runtime: Handle::current(),
            restarts: tokio::sync::Mutex::default(),
            redial: tokio::sync::Mutex::default(),
            closed: watch::Sender::new(false),
            restore,
            table: Mutex::default(),
        }
    }

    /// Whether the agent has our files and programs.
    pub(crate) fn is_local(&self) -> bool {
        self.app.agent_is_local.unwrap_or(self.launcher.is_local())
    }

    pub(crate) fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }

    /// Every task has this one type, since the runtime's code is compiled again for each.
    pub(crate) fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }

    /// Makes a call into the app that follows from no change to the table.
    pub(crate) fn call_app(&self, call: AppCall) {
        self.spawn(Box::pin(self.order.ticket().spend_on(call)));
    }

    /// Changes the table from outside the reader. The calls into the app get a task of their own.
    pub(crate) fn change<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Table, &mut Steps) -> T,
    ) -> T {
        let (mut table, mut steps) = (self.table(), Steps::default());
        let output = change(&mut table, &mut steps);
        if let Some(calls) = self.conclude(table, steps) {
            self.spawn(calls);
        }
        output
    }

    /// Changes the table on the reader. The calls into the app take their place on the peer's lane.
    pub(crate) fn on_reader(self: &Arc<Self>, change: impl FnOnce(&mut Table, &mut Steps)) -> Work {
        let (mut table, mut steps) = (self.table(), Steps::default());
        change(&mut table, &mut steps);
        self.conclude(table, steps)
            .map_or_else(Work::done, Work::future)
    }

    /// Does what a change calls for, lets go of the table, and returns the calls into the app.
    pub(crate) fn conclude(
        self: &Arc<Self>,
        mut table: MutexGuard<'_, Table>,
        mut steps: Steps,
    ) -> Option<BoxFuture<'static, ()>> {
        let mut tasks = Vec::new();
        while !steps.changed.is_empty() {
            for id in std::mem::take(&mut steps.changed) {
                tasks.extend(self.advance(&mut table, &id, &mut steps));
            }
        }
        let ticket = (!steps.calls.is_empty()).then(|| self.order.ticket());
        drop(table);

        if let Some(terminals) = &self.app.terminals {
            for scope in steps.ended {
                terminals.session_ended(&Context::new(scope));
            }
        }
        for task in tasks {
            self.spawn(task);
        }
        let (ticket, connection) = (ticket?, self.clone());
        Some(Box::pin(async move {
            for call in steps.calls {
                deliver(call, &ticket, &connection).await;
            }
        }))
    }

    /// Ends a run from our side.
    pub(crate) fn hang_up(self: &Arc<Self>, run: &Run) {
        self.change(|table, steps| {
            if !run.scope.is_ended() {
                run.set_end_reason(Error::connection_closed());
            }
            // In a shared session, an answer of `cancelled` would settle a question that another
            // client can still answer.
            if run.is_initialized()
                && sharing::is_announced(&run.initialization().agent_capabilities)
            {
                run.peer.leave();
            }
            table.end_run(run, steps);
        });
        run.peer.begin_close();
    }

    /// Closes the connection for good, and returns the run to wait for.
    pub(crate) fn close(self: &Arc<Self>) -> Option<Arc<Run>> {
        let run = {
            let mut table = self.table();
            table.closed = true;
            table.run.clone()
        };
        self.closed.send_replace(true);
        run.inspect(|run| self.hang_up(run))
    }

    /// Waits for `work`, which may take long without a run, unless the app closes the connection.
    pub(crate) async fn unless_closed<T>(
        &self,
        work: impl Future<Output = crate::Result<T>>,
    ) -> crate::Result<T> {
        let mut closed = self.closed.subscribe();
        tokio::select! {
            biased;
            output = work => output,
            _ = closed.wait_for(|closed| *closed) => Err(Error::connection_closed()),
        }
    }
}

/// A caller that has gone away is no error, so no send is checked.
async fn deliver(call: Call, ticket: &Ticket, connection: &Connection) {
    match call {
        Call::Ready(call) => ticket.deliver(call).await,
        Call::TurnEnded(cx, result, caller) => {
            let result = Failure::settle(result).await;
            ticket
                .deliver(|client| client.turn_ended(cx, &result))
                .await;
            let _ = caller.send(result);
        }
        Call::LoadEnded(cx, result) => {
            let result = Failure::settle(result).await;
            ticket
                .deliver(|client| client.load_ended(cx, &result))
                .await;
        }
        Call::Settings(cx, version) => {
            let event = |cx: &Context| {
                connection
                    .table()
                    .sessions
                    .get(cx.session_id()?)?
                    .settings_event(version)
            };
            let report = ticket.deliver(|client| match event(&cx) {
                Some(event) => client.event(cx, event),
                None => Box::pin(async {}),
            });
            report.await;
        }
        Call::Mark(waiter) => {
            ticket
                .deliver(|_| Box::pin(async { _ = waiter.send(()) }))
                .await
        }
    }
}
