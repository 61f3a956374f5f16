//! Decides what each line means, and hands it on. Nothing here waits.

use std::borrow::Cow;
use std::sync::Arc;

use acp_types::{ErrorCode, RpcError};

use super::throttle::Throttle;
use crate::handler::Params;
use crate::lane::Item;
use crate::outgoing::OpenCall;
use crate::panic::contain;
use crate::peer::PeerState;
use crate::reply::Answer;
use crate::wire::{self, Cost, Envelope, Json, Outline};
use crate::{
    Error, ErrorKind, Handler, IncomingNotification, IncomingRequest, Noise, Reply, Responder,
    Result, Skipped, Work, error,
};

/// How many opening braces of a bad line are tried as the start of a message.
const GLUE_ATTEMPTS: usize = 32;

pub(super) struct Dispatcher {
    state: Arc<PeerState>,
    handler: Box<dyn Handler>,
    pub(super) throttle: Throttle,
}

impl Dispatcher {
    pub(super) fn new(state: Arc<PeerState>, handler: Box<dyn Handler>) -> Self {
        Self {
            throttle: Throttle::new(state.clone()),
            state,
            handler,
        }
    }

    pub(super) fn begin_closing(&mut self) {
        self.throttle.closing = true;
        contain(|| self.handler.closing());
    }

    pub(super) fn line(&mut self, line: &[u8]) {
        let line = wire::bare(line);
        if line.is_empty() {
            return;
        }
        if let Some(Some(Work(work))) = contain(|| self.handler.recognize(line)) {
            return work.map_or((), |work| self.enqueue(Item::Work(work), line.len()));
        }
        let Some(weight) = self.weigh(line) else {
            return;
        };
        if let Some((head, params)) = wire::split_at_params(line)
            && let Some(Envelope::Request { id, method, .. }) = Envelope::parse(head.as_bytes())
            && !self.is_notification(&method)
        {
            let call = IncomingNotification {
                method: &method,
                params: Params::Presumed(params),
                line,
                weight,
            };
            return self.request(IncomingRequest { id, call });
        }
        match Envelope::parse(line) {
            Some(envelope) => self.envelope(envelope, line, weight),
            None => self.not_json(line),
        }
    }

    /// What a line counts for in a queue. One that would cost too much is refused here.
    fn weigh(&mut self, line: &[u8]) -> Option<usize> {
        let (cost, limit) = (Cost::of(line), self.state.config.limits.decoded_bytes);
        if cost.exceeds(limit) {
            let why = format!("the response would be over the limit of {limit} bytes once decoded");
            let failure = Error::new(ErrorKind::TooLarge, why);
            self.unreadable(b"", &Outline::of(line), &error::too_costly(limit), failure);
            return None;
        }
        Some(cost.weight())
    }

    fn is_notification(&self, method: &str) -> bool {
        wire::is_cancel_request(method)
            || contain(|| self.handler.is_notification(method)) == Some(true)
    }

    fn envelope(&mut self, envelope: Envelope<'_>, line: &[u8], weight: usize) {
        match envelope {
            Envelope::Request { id, method, params } if self.is_notification(&method) => {
                self.envelope(Envelope::Notification { method, params }, line, weight);
                if id != "null" {
                    self.respond(id, Ok(&Json(())));
                }
            }
            Envelope::Request { id, method, params } => {
                let call = IncomingNotification {
                    method: &method,
                    params: Params::Found(params),
                    line,
                    weight,
                };
                self.request(IncomingRequest { id, call });
            }
            Envelope::Notification { method, params } if wire::is_cancel_request(&method) => {
                if let Some(id) = wire::cancelled_id(params) {
                    self.state.incoming.cancel(id);
                }
            }
            Envelope::Notification { method, params } => {
                self.notification(IncomingNotification {
                    method: &method,
                    params: Params::Found(params),
                    line,
                    weight,
                });
            }
            Envelope::Unversioned { id, ref method, .. } => {
                // Where noise gets no answer, the sender of a request would wait for ever. No log
                // of HTTP methods has a slash in them.
                let is_awaited = self.state.config.noise == Noise::Skip && method.contains('/');
                match is_awaited || self.is_notification(method) {
                    true => self.envelope(envelope.versioned(), line, weight),
                    false => self.invalid(line, id),
                }
            }
            Envelope::Response { id, result } => {
                let result = result.map_err(Error::from_json);
                if let ("null", Some(error)) = (id, result.as_ref().err().and_then(Error::remote)) {
                    let code = error.code().get();
                    tracing::warn!(code, "the other end could not read a line of ours");
                }
                self.response(id, result, weight);
            }
            // JavaScript leaves out a result of `undefined`.
            Envelope::Bare { id } if self.response(id, Ok("null"), weight) => {}
            Envelope::Bare { .. } => self.invalid(line, None),
            Envelope::Invalid { id } => self.invalid(line, id),
        }
    }

    fn request(&mut self, request: IncomingRequest<'_>) {
        let (id, size) = (request.id, request.weight());
        tracing::debug!(method = ?request.method(), ?id, size, "request received");
        let refuse = |why| Reply::error(RpcError::new(ErrorCode::REQUEST_CANCELLED, why));
        let reply = if self.throttle.closing {
            refuse("The connection is closing.")
        } else if self.throttle.is_shedding() {
            refuse("Too many responses are unread; read them, then try again.")
        } else if self.state.incoming.is_full(&self.state.config.limits) {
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
                let (ticket, aborted) = self.state.incoming.accept(id, size, reply.on_cancel);
                let responder = Responder::new(self.state.clone(), ticket);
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
        self.state.outbox.respond(id, result);
    }

    fn notification(&mut self, note: IncomingNotification<'_>) {
        let size = note.weight();
        tracing::trace!(method = ?note.method, size, "notification received");
        if let Some(Work(Some(work))) = contain(|| self.handler.notification(note)) {
            self.enqueue(Item::Work(work), size);
        }
    }

    /// Returns whether `id` belongs to an open call.
    fn response(&mut self, id: &str, result: Result<&str>, size: usize) -> bool {
        let entry = wire::own_id(id).and_then(|id| self.state.outgoing.take(id));
        tracing::debug!(?id, size, expected = entry.is_some(), "response received");
        entry
            .map(|entry| self.resolve(entry, result, size))
            .is_some()
    }

    pub(super) fn resolve(&mut self, entry: OpenCall, result: Result<&str>, size: usize) {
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
        self.throttle.note_lane(self.state.lane.push(item, size));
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
        if let Cow::Owned(text) = String::from_utf8_lossy(line)
            && let Some(envelope) = Envelope::parse_versioned(text.as_bytes())
            && !matches!(&envelope, Envelope::Request { method, .. } if needs_exact_text(method))
        {
            return self.rescued(envelope, text.as_bytes());
        }
        let error = error::not_json();
        if self.state.config.noise == Noise::Skip {
            for start in memchr::memchr_iter(b'{', line).take(GLUE_ATTEMPTS) {
                let (noise, rest) = line.split_at(start);
                if let Some(envelope) = Envelope::parse_versioned(rest) {
                    self.report(noise, None, &error);
                    return self.rescued(envelope, rest);
                }
            }
        }
        let failure = Error::new(ErrorKind::Decode, "the response is not JSON in UTF-8");
        self.unreadable(line, &Outline::of(line), &error, failure);
    }

    /// Takes a message that was found in a bad line. It is weighed again, since a stray quote in
    /// front of it would have hidden what it costs.
    fn rescued(&mut self, envelope: Envelope<'_>, line: &[u8]) {
        if let Some(weight) = self.weigh(line) {
            self.envelope(envelope, line, weight);
        }
    }

    /// Fails the call whose response has just passed the limit, since the line may never end.
    pub(super) fn overflowing(&mut self, so_far: &Outline) {
        let failure = Err(self.response_too_long());
        if let Some(Envelope::Response { id, .. }) = Envelope::parse(so_far.as_bytes())
            && id != "null"
        {
            self.response(id, failure, 0);
        } else if so_far.is_response()
            && let Some(call) = self.state.outgoing.take_only()
        {
            self.resolve(call, failure, 0);
        }
    }

    pub(super) fn oversized(&mut self, outline: &Outline) {
        let error = error::too_long(self.state.config.limits.line_bytes);
        self.unreadable(b"", outline, &error, self.response_too_long());
    }

    fn response_too_long(&self) -> Error {
        let limit = self.state.config.limits.line_bytes;
        let message = format!("the response is over the limit of {limit} bytes");
        Error::new(ErrorKind::TooLarge, message)
    }

    /// Makes sure that nobody waits on a line of which only the outline could be read.
    fn unreadable(&mut self, line: &[u8], outline: &Outline, error: &RpcError, failure: Error) {
        match Envelope::parse_versioned(outline.as_bytes()) {
            Some(Envelope::Request { id, method, .. }) => {
                self.respond(id, Err(error));
                self.report(line, Some(&method), error);
            }
            Some(Envelope::Response { id, .. }) => {
                self.response(id, Err(failure), 0);
                self.report(line, None, error);
            }
            Some(Envelope::Notification { method, .. }) => self.report(line, Some(&method), error),
            _ => self.skip(line, None, error),
        }
    }

    fn skip(&mut self, line: &[u8], id: Option<&str>, error: &RpcError) {
        if self.state.config.noise == Noise::Answer {
            self.respond(id.unwrap_or("null"), Err(error));
        }
        // A message that was cut short still shows what it was.
        let outline = Outline::of(line).so_far();
        match Envelope::parse_versioned(outline.as_bytes()) {
            Some(Envelope::Notification { method, .. }) => self.report(line, Some(&method), error),
            _ => self.report(line, None, error),
        }
    }

    fn report(&mut self, line: &[u8], method: Option<&str>, error: &RpcError) {
        tracing::warn!(size = line.len(), why = error.message(), "skipped a line");
        contain(|| {
            self.handler.skipped(Skipped {
                line,
                error,
                method,
            })
        });
    }
}

/// With U+FFFD in place of a byte, these would write other text or run another command.
fn needs_exact_text(method: &str) -> bool {
    method.starts_with("fs/") || method.starts_with("terminal/")
}
