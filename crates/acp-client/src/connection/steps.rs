//! What is left to do after the table has changed: calls into the app, which never run under its
//! lock.

use std::sync::Arc;

use acp_peer::Work;
use acp_types::v1;
use tokio::sync::oneshot;

use crate::connection::run::{Failure, Run};
use crate::connection::shared::Shared;
use crate::session::scope::Scope;
use crate::{Context, Result};

#[derive(Default)]
pub(crate) struct Steps {
    ended: Vec<Arc<Scope>>,
    ordered: Vec<Step>,
    restores: Vec<(v1::SessionId, u64)>,
    advances: Vec<v1::SessionId>,
}

pub(crate) enum Step {
    Update(Context, Box<v1::SessionNotification>),
    TurnEnded {
        cx: Context,
        result: Result<v1::PromptResponse, Failure>,
        caller: oneshot::Sender<Result<v1::PromptResponse>>,
        /// A turn that never reached the agent ends off the lane, and still has to follow the
        /// turn before it. Each end waits for `previous`, and drops `next` when it is through.
        previous: Option<oneshot::Receiver<()>>,
        next: oneshot::Sender<()>,
    },
    LoadEnded(Context, Result<(), Failure>),
}

impl Steps {
    pub(crate) fn push(&mut self, step: Step) {
        self.ordered.push(step);
    }

    /// Ends a session's scope now, and has its terminals ended.
    pub(crate) fn end(&mut self, scope: &Arc<Scope>) {
        if scope.end() {
            self.ended.push(scope.clone());
        }
    }

    pub(crate) fn restore(&mut self, id: v1::SessionId, serial: u64) {
        self.restores.push((id, serial));
    }

    pub(crate) fn advance_later(&mut self, id: v1::SessionId) {
        self.advances.push(id);
    }

    /// For the reader: the steps take their place on the lane.
    pub(crate) fn into_work(self, shared: &Arc<Shared>, run: &Run) -> Work {
        let Some(steps) = self.start(shared) else {
            return Work::done();
        };
        let delivery = run.delivery.upgrade();
        Work::future(async move {
            steps.await;
            drop(delivery);
        })
    }

    /// For everyone else.
    pub(crate) fn spawn(self, shared: &Arc<Shared>) {
        if let Some(steps) = self.start(shared) {
            shared.runtime.spawn(steps);
        }
    }

    fn start(self, shared: &Arc<Shared>) -> Option<impl Future<Output = ()> + Send + use<>> {
        if let Some(terminals) = &shared.registry.terminals {
            for scope in self.ended {
                terminals.session_ended(&Context::new(scope));
            }
        }
        for (id, serial) in self.restores {
            let restore = crate::session::restore::restore(shared.clone(), id, serial);
            shared.runtime.spawn(restore);
        }
        for id in self.advances {
            let later = shared.clone();
            shared.runtime.spawn(async move {
                later.change(|table, steps| table.advance(&later, &id, steps));
            });
        }
        if self.ordered.is_empty() {
            return None;
        }
        let (shared, ordered) = (shared.clone(), self.ordered);
        Some(async move {
            for step in ordered {
                step.take(&shared).await;
            }
        })
    }
}

impl Step {
    /// A caller that has gone away is no error, so the send is not checked.
    async fn take(self, shared: &Shared) {
        let (lane, client) = (&shared.lane, &shared.registry.client);
        match self {
            Self::Update(cx, update) => lane.deliver(client.session_update(cx, *update)).await,
            Self::TurnEnded {
                cx,
                result,
                caller,
                previous,
                next,
            } => {
                let result = Failure::settle(result).await;
                if let Some(previous) = previous {
                    let _ = previous.await;
                }
                lane.deliver(client.turn_ended(cx, &result)).await;
                drop(next);
                let _ = caller.send(result);
            }
            Self::LoadEnded(cx, result) => {
                let result = Failure::settle(result).await;
                lane.deliver(client.load_ended(cx, &result)).await;
            }
        }
    }
}
