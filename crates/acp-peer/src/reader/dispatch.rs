//! Decides what each line means, and hands it on. Nothing here waits.

use std::sync::Arc;

use acp_types::{ErrorCode, RpcError};

use super::throttle::Throttle;
use crate::handler::Params;
use crate::lane::Item;
use crate::outgoing::Entry;
use crate::panic::contain;
use crate::peer::Shared;
use crate::reply::Answer;
use crate::wire::{self, CANCEL_REQUEST, Envelope, Outline};
use crate::{
    Error, ErrorKind, Handler, IncomingNotification, IncomingRequest, Noise, Reply, Responder,
    Result, Skipped, Work, error,
};

/// How many opening braces of a bad line are tried as the start of a message.
const GLUE_ATTEMPTS: usize = 32;

pub(super) struct Dispatcher {
    shared: Arc<Shared>,
    handler: Box<dyn Handler>,
    pub(super) throttle: Throttle,
}

impl Dispatcher {
    pub(super) fn new(shared: Arc<Shared>, handler: Box<dyn Handler>) -> Self {
        Self {
            throttle: Throttle::new(shared.clone()),
            shared,
            handler,
        }
    }

    pub(super) fn begin_closing(&mut self) {
        self.throttle.closing = true;
        contain(|| self.handler.closing());
    }

    pub(super) fn line(&mut self, line: &[u8]) {
        let line = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(line)
            .trim_ascii();
        if line.is_empty() {
            return;
        }
        if let Some(Some(Work(work))) = contain(|| self.handler.recognize(line)) {
            return work.map_or((), |work| self.enqueue(Item::Work(work), line.len()));
        }
        if let Some((head, params)) = wire::split_at_params(line)
            && let Some(Envelope::Request { id, method, .. }) = Envelope::parse(head.as_bytes())
        {
            let call = IncomingNotification {
                method: &method,
                params: Params::Presumed(params),
                line,
            };
            return self.request(IncomingRequest { id, call });
        }
        match Envelope::parse(line) {
            Some(envelope) => self.envelope(envelope, line),
            None => self.not_json(line),
        }
    }

    fn envelope(&mut self, envelope: Envelope<'_>, line: &[u8]) {
        let size = line.len();
        match envelope {
            Envelope::Request { id, method, params } => {
                let call = IncomingNotification {
                    method: &method,
                    params: Params::Found(params),
                    line,
                };
                self.request(IncomingRequest { id, call });
            }
            Envelope::Notification { method, params } if method == CANCEL_REQUEST => {
                if let Some(id) = wire::cancelled_id(params) {
                    self.shared.incoming.cancel(id);
                }
            }
            Envelope::Notification { method, params } => {
                self.notification(IncomingNotification {
                    method: &method,
                    params: Params::Found(params),
                    line,
                });
            }
            Envelope::Response { id, result } => {
                let result = result.map_err(|json| match wire::decode(json) {
                    Ok(error) => Error::answered(error),
                    Err(problem) => Error::new(
                        ErrorKind::Decode,
                        format!("the other end answered with an invalid error: {problem}"),
                    ),
                });
                if let ("null", Some(error)) = (id, result.as_ref().err().and_then(Error::remote)) {
                    let code = error.code().get();
                    tracing::warn!(code, "the other end could not read a line of ours");
                }
                self.response(id, result, size);
            }
            // JavaScript leaves out a result of `undefined`.
            Envelope::Bare { id } if self.response(id, Ok("null"), size) => {}
            Envelope::Bare { .. } => self.invalid(line, None),
            Envelope::Invalid { id } => self.invalid(line, id),
        }
    }

    fn request(&mut self, request: IncomingRequest<'_>) {
        let (id, size) = (request.id, request.size());
        tracing::debug!(method = ?request.method(), ?id, size, "request received");
        let refuse = |why| Reply::error(RpcError::new(ErrorCode::REQUEST_CANCELLED, why));
        let reply = if self.throttle.closing {
            refuse("The connection is closing.")
        } else if self.throttle.is_shedding() {
            refuse("Too many responses are unread; read them, then try again.")
        } else if self.shared.incoming.is_full(&self.shared.config.limits) {
            refuse("Too many requests are open; wait for some to end, then try again.")
        } else {
            contain(|| self.handler.request(request))
                .unwrap_or_else(|| Reply::error(error::internal()))
        };

        match reply.answer {
            Answer::Now(Ok(value)) => self.respond(id, Ok(&*value)),
            Answer::Now(Err(error)) => self.respond(id, Err(&error)),
            Answer::Later(start) => {
                self.throttle.note_response();
                let (ticket, aborted) = self.shared.incoming.accept(id, size, reply.on_cancel);
                let responder = Responder::new(self.shared.clone(), ticket);
                let future = async move {
                    tokio::select! {
                        biased;
                        Ok(()) = aborted => {}
                        () = async move { start(responder).await } => {}
                    }
                };
                self.enqueue(Item::Request(Box::pin(future)), size);
            }
        }
    }

    fn respond(&mut self, id: &str, result: Result<&dyn wire::Payload, &RpcError>) {
        self.throttle.note_response();
        self.shared.outbox.respond(id, result);
    }

    fn notification(&mut self, note: IncomingNotification<'_>) {
        let size = note.size();
        tracing::trace!(method = ?note.method, size, "notification received");
        if let Some(Work(Some(work))) = contain(|| self.handler.notification(note)) {
            self.enqueue(Item::Work(work), size);
        }
    }

    /// Returns whether `id` belongs to an open call.
    fn response(&mut self, id: &str, result: Result<&str>, size: usize) -> bool {
        let entry = wire::own_id(id).and_then(|id| self.shared.outgoing.take(id));
        tracing::debug!(?id, size, expected = entry.is_some(), "response received");
        entry
            .map(|entry| self.resolve(entry, result, size))
            .is_some()
    }

    pub(super) fn resolve(&mut self, entry: Entry, result: Result<&str>, size: usize) {
        let Some((work, fence)) = contain(|| entry.waiter.resolve(result)) else {
            return;
        };
        if let Work(Some(work)) = work {
            self.enqueue(Item::Work(work), size);
        }
        if let Some(fence) = fence {
            self.enqueue(Item::Fence(fence), size);
        }
    }

    fn enqueue(&mut self, item: Item, size: usize) {
        self.throttle.note_lane(self.shared.lane.push(item, size));
    }

    fn invalid(&mut self, line: &[u8], id: Option<&str>) {
        let message = "Invalid request: a line must hold one JSON-RPC 2.0 message.";
        self.skip(
            line,
            id,
            &RpcError::new(ErrorCode::INVALID_REQUEST, message),
        );
    }

    fn not_json(&mut self, line: &[u8]) {
        let error = error::not_json();
        if self.shared.config.noise == Noise::Skip {
            for start in memchr::memchr_iter(b'{', line).take(GLUE_ATTEMPTS) {
                let (noise, rest) = line.split_at(start);
                if let Some(envelope) = Envelope::parse_versioned(rest) {
                    self.report(noise, &error);
                    return self.envelope(envelope, rest);
                }
            }
        }
        let failure = Error::new(ErrorKind::Decode, "the response is not JSON in UTF-8");
        self.unreadable(line, &Outline::of(line), &error, failure);
    }

    pub(super) fn oversized(&mut self, outline: &Outline) {
        let limit = self.shared.config.limits.line_bytes;
        let message = format!("The message is over the limit of {limit} bytes.");
        let error = RpcError::new(ErrorCode::INVALID_REQUEST, message);
        let message = format!("the response is over the limit of {limit} bytes");
        self.unreadable(
            b"",
            outline,
            &error,
            Error::new(ErrorKind::TooLarge, message),
        );
    }

    /// Makes sure that nobody waits on a line of which only the outline could be read.
    fn unreadable(&mut self, line: &[u8], outline: &Outline, error: &RpcError, failure: Error) {
        match Envelope::parse_versioned(outline.as_bytes()) {
            Some(Envelope::Request { id, .. }) => self.respond(id, Err(error)),
            Some(Envelope::Response { id, .. }) => drop(self.response(id, Err(failure), 0)),
            Some(Envelope::Notification { .. }) => {}
            _ => return self.skip(line, None, error),
        }
        self.report(line, error);
    }

    fn skip(&mut self, line: &[u8], id: Option<&str>, error: &RpcError) {
        if self.shared.config.noise == Noise::Answer {
            self.respond(id.unwrap_or("null"), Err(error));
        }
        self.report(line, error);
    }

    fn report(&mut self, line: &[u8], error: &RpcError) {
        tracing::warn!(size = line.len(), why = error.message(), "skipped a line");
        contain(|| self.handler.skipped(Skipped { line, error }));
    }
}
