//! A session's prompts: one at a time, each with exactly one end.

use std::collections::VecDeque;
use std::sync::Arc;

use acp_peer::Work;
use acp_types::v1;
use tokio::sync::oneshot;

use crate::connection::gate;
use crate::connection::run::{Failure, Run};
use crate::connection::shared::Shared;
use crate::connection::steps::{Step, Steps};
use crate::connection::table::{Phase, Table};
use crate::session::scope::{Scope, serial};
use crate::{Context, Error, ErrorKind, Result};

type Caller = oneshot::Sender<Result<v1::PromptResponse>>;

/// The turns of one session that have not ended.
///
/// The protocol describes one turn at a time, and `session/cancel` cannot name a turn. So later
/// prompts wait here, and every agent behaves alike.
#[derive(Default)]
pub(crate) struct Turns {
    active: Option<Active>,
    waiting: VecDeque<Waiting>,
    last_end: Option<oneshot::Receiver<()>>,
}

struct Active {
    serial: u64,
    caller: Caller,
    cancelled: bool,
}

struct Waiting {
    serial: u64,
    caller: Caller,
    fate: Fate,
}

/// A prompt that will never be sent keeps its place, so that turns end in the order they began.
enum Fate {
    Send(v1::PromptRequest),
    Cancelled,
    Failed(Failure),
}

impl Turns {
    /// Returns the new turn's serial.
    pub(crate) fn enqueue(
        &mut self,
        request: v1::PromptRequest,
        caller: Caller,
        limit: usize,
    ) -> Result<u64> {
        if self.waiting.len() + usize::from(self.active.is_some()) > limit {
            return Err(Error::new(
                ErrorKind::Overloaded,
                format!("{limit} prompts already wait in this session; let a turn end first"),
            ));
        }
        let (serial, fate) = (serial(), Fate::Send(request));
        self.waiting.push_back(Waiting {
            serial,
            caller,
            fate,
        });
        Ok(serial)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.active.as_ref().is_some_and(|turn| turn.cancelled)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.active.as_ref().is_some_and(|turn| !turn.cancelled)
    }

    pub(crate) fn cancel_waiting(&mut self, selects: impl Fn(u64) -> bool) {
        for turn in &mut self.waiting {
            if matches!(turn.fate, Fate::Send(_)) && selects(turn.serial) {
                turn.fate = Fate::Cancelled;
            }
        }
    }

    pub(crate) fn fail_waiting(&mut self, failure: &Failure) {
        for turn in &mut self.waiting {
            if matches!(turn.fate, Fate::Send(_)) {
                turn.fate = Fate::Failed(failure.clone());
            }
        }
    }

    fn end(
        &mut self,
        scope: &Arc<Scope>,
        caller: Caller,
        result: Result<v1::PromptResponse, Failure>,
    ) -> Step {
        let (next, last_end) = oneshot::channel();
        Step::TurnEnded {
            cx: Context::new(scope.clone()),
            result,
            caller,
            previous: self.last_end.replace(last_end),
            next,
        }
    }
}

impl Table {
    /// Does whatever the session's state now allows: ends or sends the next prompt, starts a
    /// restore, or forgets a closed session. Every change to that state is followed by this.
    pub(crate) fn advance(&mut self, shared: &Arc<Shared>, id: &v1::SessionId, steps: &mut Steps) {
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        // The peer refuses a fenced request from its lane, where a handler may well prompt.
        if !entry.turns.waiting.is_empty() && shared.lane.is_current() {
            return steps.advance_later(id.clone());
        }
        while entry.turns.active.is_none()
            && let Some(turn) = entry.turns.waiting.pop_front()
        {
            let result = match (turn.fate, &self.run) {
                (Fate::Cancelled, _) => Ok(v1::PromptResponse::new(v1::StopReason::Cancelled)),
                (Fate::Failed(failure), _) => Err(failure),
                (Fate::Send(request), Some(run)) if entry.phase == Phase::Live => {
                    let Err(failure) = send(shared, run, request) else {
                        entry.turns.active = Some(Active {
                            serial: turn.serial,
                            caller: turn.caller,
                            cancelled: false,
                        });
                        break;
                    };
                    Err(failure)
                }
                (fate, _) => {
                    entry.turns.waiting.push_front(Waiting { fate, ..turn });
                    break;
                }
            };
            steps.push(entry.turns.end(&entry.scope, turn.caller, result));
        }

        let idle = entry.turns.active.is_none();
        let needed = !entry.turns.waiting.is_empty() || !entry.waiters.is_empty();
        match entry.phase {
            Phase::Live => entry.waiters.drain(..).for_each(|waiter| {
                let _ = waiter.send(Ok(()));
            }),
            Phase::Lost if idle && needed => {
                entry.phase = Phase::Restoring;
                steps.restore(id.clone(), entry.serial);
            }
            Phase::Closed if idle => drop(self.sessions.remove(id)),
            _ => {}
        }
    }

    /// Cancels one turn, whether it runs or waits.
    pub(crate) fn cancel_turn(&mut self, id: &v1::SessionId, serial: u64) {
        let Some(turns) = self.sessions.get_mut(id).map(|entry| &mut entry.turns) else {
            return;
        };
        match &turns.active {
            Some(turn) if turn.serial == serial && !turn.cancelled => self.cancel_active(id, None),
            _ => turns.cancel_waiting(|waiting| waiting == serial),
        }
    }

    /// Sends `session/cancel`, and withdraws the session's questions behind it.
    pub(crate) fn cancel_active(&mut self, id: &v1::SessionId, meta: Option<v1::Meta>) {
        let Some(entry) = self.sessions.get_mut(id) else {
            return;
        };
        if let Some(turn) = &mut entry.turns.active {
            turn.cancelled = true;
            entry.scope.set_cancelled(true);
        }
        let scope = entry.scope.clone();
        self.send_cancel(&scope, meta);
    }

    pub(crate) fn send_cancel(&self, scope: &Scope, meta: Option<v1::Meta>) {
        if let (Some(run), Some(id)) = (self.run_of(scope), &scope.session_id) {
            let mut cancel = v1::CancelNotification::new(id.clone());
            cancel.meta = meta;
            // It fails only on a closed connection, which ends the turn as well.
            let _ = run.peer.notify_now(&cancel);
        }
        scope.withdraw_questions();
    }
}

fn send(shared: &Arc<Shared>, run: &Arc<Run>, request: v1::PromptRequest) -> Result<(), Failure> {
    // After a restart, the agent may not be the one that the prompt was first checked against.
    gate::check_prompt(&request.prompt, run.initialization())?;
    let (shared, answering, id) = (shared.clone(), run.clone(), request.session_id.clone());
    // The end is handed over by a step, not by the fence. The fence tells the peer that no call
    // needs it to read ahead, so a slow app slows the agent.
    let call = run
        .peer
        .prepare(&request)
        .fenced()
        .on_response(move |result| {
            let result = match result {
                Ok(response) => Ok(response.clone()),
                Err(error) => Err(answering.failure(error)),
            };
            answered(&shared, &answering, &id, result)
        });
    call.send().map_err(|error| run.failure(&error))?.detach();
    Ok(())
}

fn answered(
    shared: &Arc<Shared>,
    run: &Run,
    id: &v1::SessionId,
    result: Result<v1::PromptResponse, Failure>,
) -> Work {
    let mut steps = Steps::default();
    let mut table = shared.table();
    if let Some(entry) = table.sessions.get_mut(id)
        && let Some(turn) = entry.turns.active.take()
    {
        entry.scope.set_cancelled(false);
        // Prompts behind an interrupted one were written with its answer in mind.
        if let Err(failure @ Failure::RunEnded(_)) = &result {
            entry.turns.fail_waiting(failure);
        }
        steps.push(entry.turns.end(&entry.scope, turn.caller, result));
        table.advance(shared, id, &mut steps);
    }
    drop(table);
    steps.into_work(shared, run)
}
