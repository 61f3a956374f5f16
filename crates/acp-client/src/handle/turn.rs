//! A turn.

use std::fmt;
use std::mem;
use std::pin::Pin;
use std::task::{self, Poll};

use acp_types::v1;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use crate::event::event;
use crate::{Error, Prompt, Result, Session, gate};

/// A prompt that is on its way. It resolves once the app has had every update of the turn.
///
/// Dropping it cancels the turn. [`detach`](Self::detach) lets the turn go on without it.
#[must_use = "dropping a turn cancels it; await it or detach it"]
pub struct Turn(State);

enum State {
    Refused(Error),
    Open {
        session: Session,
        serial: u64,
        end: BoxFuture<'static, Result<v1::PromptResponse>>,
    },
    Over,
}

impl Turn {
    pub(crate) fn start(session: &Session, prompt: Prompt) -> Self {
        let mut request = v1::PromptRequest::new(session.id().clone(), prompt.0);
        request.meta = session.agent().meta();
        let (caller, end) = oneshot::channel();
        let end = end.map(|end| end.unwrap_or_else(|_| Err(Error::connection_closed())));
        let connection = session.connection().clone();

        let queued = connection.change(|table, steps| {
            if let Some(initialization) = &table.initialization {
                gate::check_prompt(&request.prompt, initialization)?;
            }
            let entry = table.open_entry(session.id(), session.serial())?;
            entry
                .turns
                .check_room(connection.app.limits.queued_prompts)?;
            steps.report(&entry.scope, || {
                let (session_id, prompt) = (session.id().clone(), request.prompt.clone());
                event!(entry.scope, PromptQueued { session_id, prompt })
            });
            steps.changed.push(session.id().clone());
            Ok(entry.turns.enqueue(request, caller))
        });
        Self(match queued {
            Err(error) => State::Refused(error),
            Ok(serial) => State::Open {
                session: session.clone(),
                serial,
                end: Box::pin(async move { connection.order.behind(end).await }),
            },
        })
    }

    /// Lets the turn run by itself. Its end still reaches [`Client::turn_ended`], and so the
    /// stream of [`events`](crate::events). It does not keep the agent alive.
    ///
    /// # Errors
    ///
    /// If the prompt was refused outright, in which case no end is reported.
    ///
    /// [`Client::turn_ended`]: crate::Client::turn_ended
    pub fn detach(mut self) -> Result<()> {
        match mem::replace(&mut self.0, State::Over) {
            State::Refused(error) => Err(error),
            State::Open { .. } | State::Over => Ok(()),
        }
    }

    /// Cancels this turn, and no other, unless the agent has answered it.
    fn give_up(&self) {
        if let State::Open {
            session, serial, ..
        } = &self.0
        {
            session.connection().change(|table, steps| {
                let Some(turns) = table.sessions.get_mut(session.id()).map(|e| &mut e.turns) else {
                    return;
                };
                match &turns.active {
                    Some(turn) if turn.serial == *serial && !turn.cancelled => {
                        table.cancel(session.id(), None, steps);
                    }
                    _ => turns.cancel_waiting(|waiting| waiting == *serial),
                }
                steps.changed.push(session.id().clone());
            });
        }
    }
}

impl Future for Turn {
    type Output = Result<v1::PromptResponse>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let result = match &mut self.0 {
            State::Open { end, .. } => task::ready!(end.as_mut().poll(cx)),
            State::Refused(error) => Err(error.clone()),
            State::Over => Err(Error::misuse("the turn was awaited again after its end")),
        };
        // An error of our own making may leave the turn running, with nobody to wait for it.
        if result.is_err() {
            self.give_up();
        }
        self.0 = State::Over;
        Poll::Ready(result)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").finish_non_exhaustive()
    }
}
