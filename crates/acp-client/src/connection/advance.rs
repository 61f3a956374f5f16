//! Moving a session on: its next prompt, its restore, or its removal.

use std::sync::Arc;

use acp_types::{ErrorCode, v1};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Connection;
use crate::event::event;
use crate::run::{Failure, Run};
use crate::sync::serial;
use crate::table::entry::Entry;
use crate::table::life::{Attempt, Life};
use crate::table::state::Table;
use crate::table::steps::{Call, Steps};
use crate::{Context, Error, Result, gate};

impl Connection {
    /// Does whatever the session's state now allows. Returns a task to start, if that takes one.
    pub(super) fn advance(
        self: &Arc<Self>,
        table: &mut Table,
        id: &v1::SessionId,
        steps: &mut Steps,
    ) -> Option<BoxFuture<'static, ()>> {
        let entry = table.sessions.get_mut(id)?;
        // The peer refuses a fenced request from its lane, where a handler may well prompt.
        if !entry.turns.waiting.is_empty() && self.order.is_current() {
            let (later, id) = (self.clone(), id.clone());
            return Some(async move { later.change(|_, steps| steps.changed.push(id)) }.boxed());
        }
        self.next_prompt(entry, table.run.as_ref(), steps);

        if !entry.is_busy() {
            steps.calls.extend(entry.idlers.drain(..).map(Call::Mark));
        }
        if entry.life.is_ready() {
            for waiter in entry.waiters.drain(..) {
                let _ = waiter.send(Ok(()));
            }
        } else if entry.turns.active.is_none() {
            let attempt = Attempt(serial());
            if let Some(loss) = entry.life.restore(attempt, entry.is_needed()) {
                return Some((self.restore)(self.clone(), id.clone(), attempt, loss));
            }
            if entry.life.is_closed() {
                table.sessions.remove(id);
            }
        }
        None
    }

    /// Ends the waiting prompts that will never be sent, and sends the first that can be.
    fn next_prompt(self: &Arc<Self>, entry: &mut Entry, run: Option<&Arc<Run>>, steps: &mut Steps) {
        let run = run.filter(|_| entry.life.is_ready() && entry.turns.others.is_none());
        while entry.turns.active.is_none()
            && let Some(mut turn) = entry.turns.waiting.pop_front()
        {
            let result = match (turn.failure.take(), run.zip(turn.request.as_ref())) {
                (Some(failure), _) => Err(failure),
                _ if turn.cancelled => Ok(v1::PromptResponse::new(v1::StopReason::Cancelled)),
                (None, None) => return entry.turns.waiting.push_front(turn),
                (None, Some((run, request))) => match self.send_prompt(run, request) {
                    Err(failure) => Err(failure),
                    Ok(()) => {
                        if !turn.was_sent {
                            let session_id = entry.id.clone();
                            let scope = &entry.scope;
                            steps.report(scope, || event!(scope, TurnStarted { session_id }));
                        }
                        turn.request.take_if(|_| turn.was_sent);
                        turn.was_sent = true;
                        entry.turns.active = Some(turn);
                        return;
                    }
                },
            };
            let cx = Context::new(entry.scope.clone());
            steps.calls.push(Call::TurnEnded(cx, result, turn.caller));
        }
    }

    fn send_prompt(
        self: &Arc<Self>,
        run: &Arc<Run>,
        request: &v1::PromptRequest,
    ) -> Result<(), Failure> {
        // After a restart, the agent may not be the one that the prompt was first checked against.
        gate::check_prompt(&request.prompt, run.initialization())?;
        let (connection, answering, id) = (self.clone(), run.clone(), request.session_id.clone());
        // The end is handed over by a step, not by the fence. The fence tells the peer that no call
        // needs it to read ahead, so a slow app slows the agent.
        let call = run
            .peer
            .prepare(request)
            .fenced()
            .on_response(move |result| {
                let result = match result {
                    Ok(response) => Ok(response.clone()),
                    Err(error) => Err(answering.failure(error)),
                };
                connection.on_reader(|table, steps| end_turn(table, &id, result, steps))
            });
        call.send().map_err(|error| run.failure(&error))?.detach();
        Ok(())
    }
}

fn end_turn(
    table: &mut Table,
    id: &v1::SessionId,
    result: Result<v1::PromptResponse, Failure>,
    steps: &mut Steps,
) {
    let Some(entry) = table.sessions.get_mut(id) else {
        return;
    };
    let Some(turn) = entry.turns.active.take() else {
        return;
    };
    entry.scope.set_cancelled(entry.turns.is_cancelled());
    steps.changed.push(id.clone());
    let was_closed = entry.life.is_closed();
    match &result {
        Ok(_) => entry.life.confirm(),
        // Prompts behind an interrupted one were written with its answer in mind.
        Err(failure @ Failure::RunEnded(_)) => entry.turns.fail_waiting(failure),
        Err(Failure::Known(error)) if !turn.was_heard && disowns(error, entry.life) => {
            entry.life.disown();
            // The prompt has not run, so it can go again once the session is restored.
            if turn.request.is_some() && entry.life.is_open() {
                return entry.turns.waiting.push_front(turn);
            }
        }
        Err(Failure::Known(_)) => {}
    }
    let cx = Context::new(entry.scope.clone());
    steps.calls.push(Call::TurnEnded(cx, result, turn.caller));
    if entry.life.is_closed() && !was_closed {
        table.release(id, steps);
    }
}

/// Whether a prompt's error says that the agent has no such session. The same code also stands for
/// a file that the prompt names, so it takes a second sign.
fn disowns(error: &Error, life: Life) -> bool {
    error.remote().is_some_and(|error| {
        error.code() == ErrorCode::RESOURCE_NOT_FOUND
            && (life.load_was_rejected()
                || error
                    .data()
                    .is_some_and(|data| data.get("sessionId").is_some())
                || error.message().to_lowercase().contains("session"))
    })
}
