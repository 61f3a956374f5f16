//! The ways to answer a request.

use std::fmt;
use std::sync::Arc;

use acp_types::{ErrorCode, RpcError};
use serde::Serialize;

use crate::incoming::{CancelHook, Ticket};
use crate::panic::BoxFuture;
use crate::peer::PeerState;
use crate::wire::{Json, Payload};

/// How a request will be answered.
#[must_use]
pub struct Reply {
    pub(crate) answer: Answer,
    pub(crate) on_cancel: Option<CancelHook>,
}

pub(crate) enum Answer {
    Now(Result<Box<dyn Payload + Send>, RpcError>),
    Later(Box<dyn FnOnce(Responder) -> BoxFuture + Send>),
}

impl Reply {
    /// Answers as soon as the handler returns, without waiting for the lane.
    pub fn value<T: Serialize + Send + 'static>(result: Result<T, RpcError>) -> Self {
        Self::of(Answer::Now(result.map(|value| Box::new(Json(value)) as _)))
    }

    /// Refuses as soon as the handler returns.
    pub fn error(error: RpcError) -> Self {
        Self::of(Answer::Now(Err(error)))
    }

    /// Refuses with -32601.
    pub fn method_not_found() -> Self {
        Self::error(RpcError::new(
            ErrorCode::METHOD_NOT_FOUND,
            "Method not found.",
        ))
    }

    /// Answers with the output of `future`. The lane polls it first, so requests start in wire
    /// order; from then on it is a task of its own.
    pub fn future<T, F>(future: F) -> Self
    where
        T: Serialize,
        F: Future<Output = Result<T, RpcError>> + Send + 'static,
    {
        Self::deferred(|responder| async move {
            let result = future.await;
            responder.send(result);
        })
    }

    /// Like [`future`](Self::future), but the future picks the moment of the answer, so that it
    /// can answer under a lock of its own, or send more right behind the answer.
    pub fn deferred<F>(start: impl FnOnce(Responder) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self::of(Answer::Later(Box::new(|responder| {
            Box::pin(start(responder))
        })))
    }

    /// Calls `hook` on the reader when `$/cancel_request` names this request, and leaves the
    /// answer to the future. Without a hook, the future is dropped and the answer is -32800.
    pub fn on_cancel(mut self, hook: impl FnOnce() + Send + 'static) -> Self {
        self.on_cancel = Some(Box::new(hook));
        self
    }

    fn of(answer: Answer) -> Self {
        Self {
            answer,
            on_cancel: None,
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

/// The duty to answer one request. Dropping it answers -32800 if the request was cancelled, and
/// -32603 otherwise.
pub struct Responder {
    state: Arc<PeerState>,
    ticket: Option<Ticket>,
}

impl Responder {
    pub(crate) fn new(state: Arc<PeerState>, ticket: Ticket) -> Self {
        Self {
            state,
            ticket: Some(ticket),
        }
    }

    /// Queues the response, behind everything sent so far. It never waits.
    pub fn send<T: Serialize>(mut self, result: Result<T, RpcError>) {
        match result {
            Ok(value) => self.finish(Some(Ok(&Json(value)))),
            Err(error) => self.finish(Some(Err(&error))),
        }
    }

    fn finish(&mut self, result: Option<Result<&dyn Payload, &RpcError>>) {
        if let Some(ticket) = self.ticket.take() {
            self.state
                .incoming
                .answer(&ticket, result, &self.state.outbox);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.finish(None);
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}
