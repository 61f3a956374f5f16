//! The library's side of a turn: running its handler, and ending what that leaves open.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_types::v1::{self, StopReason};
use tracing::Instrument;

use super::{Turn, TurnState};
use crate::session::Keep;
use crate::signal::Signal;
use crate::unwind::{Lock, isolate};
use crate::{Error, ErrorKind, Result, SessionHandle};

/// What started a turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Prompt,
    Agent,
    /// It is a subagent's.
    Delegated,
}

/// The library's hold on a turn. Dropping it ends the turn and wakes whatever still waits in it.
pub(crate) struct Running(Turn);

impl Turn {
    pub(crate) fn start(session: SessionHandle, stop: Arc<Signal>, origin: Origin) -> Running {
        let span = tracing::info_span!(
            parent: &session.session().family.span,
            "turn",
            ?origin,
            connection = session.link(),
            outcome = tracing::field::Empty,
        );
        Running(Self(Arc::new(TurnState {
            session,
            stop,
            over: AtomicBool::new(false),
            unfinished: Lock::default(),
            snapshots: Lock::default(),
            message: (origin == Origin::Agent).then(Lock::default),
            span,
        })))
    }
}

impl Running {
    /// Runs one of a session's own turns, and commits it. Once it is cancelled, that is its outcome.
    pub(crate) async fn conduct<F>(
        self,
        handler: impl FnOnce(Turn) -> F,
    ) -> Result<v1::PromptResponse>
    where
        F: Future<Output = Result<v1::PromptResponse>>,
    {
        let session = self.0.session();
        let result = session.holding_queue(self.run(handler)).await;
        session.session().outlet().commit().await?;

        // Decided last, so that a cancel read during the write to disk still counts.
        if !self.0.0.stop.is_tripped() {
            return result;
        }
        let mut response = v1::PromptResponse::new(StopReason::Cancelled);
        match result {
            Ok(own) => response.meta = own.meta,
            Err(error) if error.kind() == ErrorKind::AuthRequired => session.client().sign_out(),
            Err(_) => {}
        }
        Ok(response)
    }

    /// Runs the handler until it returns or outstays a cancel, then ends the turn.
    pub(crate) async fn run<F>(&self, handler: impl FnOnce(Turn) -> F) -> Result<v1::PromptResponse>
    where
        F: Future<Output = Result<v1::PromptResponse>>,
    {
        let turn = &self.0;
        let outstayed = async {
            turn.cancelled().await;
            tokio::time::sleep(turn.session().client().table().limits().cancel_grace).await;
        };
        let handler = isolate(async {
            turn.check_running()?;
            handler(turn.clone()).await
        });
        // The timer goes first: a busy handler uses up the task's budget, and with none left a
        // timer never fires.
        let result = tokio::select! {
            biased;
            () = outstayed => Err(Error::cancelled()),
            result = handler.instrument(turn.0.span.clone()) => result,
        };
        self.end();
        let result = result.or_else(|error| match error.kind() {
            ErrorKind::Cancelled => Ok(v1::PromptResponse::new(StopReason::Cancelled)),
            ErrorKind::Rejected => Ok(v1::PromptResponse::new(StopReason::EndTurn)),
            _ => Err(error),
        });
        let outcome = match &result {
            _ if turn.0.stop.is_tripped() => "cancelled",
            Ok(response) => response.stop_reason.as_str(),
            Err(_) => "error",
        };
        turn.0.span.record("outcome", outcome);
        result
    }

    fn end(&self) {
        let turn = &self.0;
        if turn.is_over() {
            return;
        }
        let unfinished = {
            let mut unfinished = turn.0.unfinished.lock();
            let _audience = turn.session().session().outlet().lock();
            turn.0.over.store(true, Relaxed);
            std::mem::take(&mut *unfinished)
        };
        // This fails only when there is nobody left to tell.
        let send = |update| {
            drop(
                turn.session()
                    .send(update, None, Keep::Regardless, &|| Ok(())),
            )
        };
        for (item, shown) in unfinished {
            if let Some(gathered) = shown.and_then(|it| it.lock().take_gathered()) {
                send(gathered.into());
            }
            send(turn.given_up(&item));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
        self.0.0.stop.trip();
    }
}
