//! What a peer does with the messages that it receives.

use std::fmt;

use acp_types::RpcError;
use serde::de::DeserializeOwned;

use crate::panic::BoxFuture;
use crate::wire::{self, Envelope, Target};
use crate::{Reply, error};

/// Receives the other end's requests and notifications.
///
/// Every method runs on the reader, in wire order, and must not wait: change your own state,
/// decode the params, and return a future for the rest. The defaults refuse every request and
/// ignore every notification.
pub trait Handler: Send + 'static {
    /// Decides how a request is answered.
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        let _ = request;
        Reply::method_not_found()
    }

    /// Takes a notification. The peer handles `$/cancel_request` itself.
    fn notification(&mut self, note: IncomingNotification<'_>) -> Work {
        let _ = note;
        Work::done()
    }

    /// Learns of a line that was not taken as a message.
    fn skipped(&mut self, line: Skipped<'_>) {
        let _ = line;
    }

    /// Learns, once, that the connection is ending. Accepted requests now have
    /// [`Limits::grace`](crate::Limits::grace) to finish, so tell them to stop.
    fn closing(&mut self) {}

    /// Whether `method` is one of this handler's notifications. It is then taken as one also when
    /// it comes with an id, which gets an empty result, or without `jsonrpc`. This is for
    /// `acp-agent` and `acp-client`, and no part of the API.
    #[doc(hidden)]
    fn is_notification(&self, method: &str) -> bool {
        let _ = method;
        false
    }

    /// Takes a notification that it knows by its bytes, before the line is parsed. It counts for its
    /// length, so it must be like one whose weight was no more. This is for `acp-client`, and no part
    /// of the API.
    #[doc(hidden)]
    fn recognize(&mut self, line: &[u8]) -> Option<Work> {
        let _ = line;
        None
    }
}

/// The handler of a peer that only calls.
impl Handler for () {}

/// A request, borrowed from the reader's buffer.
pub struct IncomingRequest<'a> {
    pub(crate) id: &'a str,
    pub(crate) call: IncomingNotification<'a>,
}

impl IncomingRequest<'_> {
    /// The request's id, as the JSON text that the other end wrote.
    pub fn id(&self) -> &str {
        self.id
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        self.call.method()
    }

    /// Decodes the params; see [`IncomingNotification::params`].
    pub fn params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        self.call.params()
    }

    /// The length of the message in bytes.
    pub fn size(&self) -> usize {
        self.call.size()
    }

    /// See [`IncomingNotification::weight`].
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        self.call.weight
    }
}

impl fmt::Debug for IncomingRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IncomingRequest")
            .field("id", &self.id)
            .field("method", &self.method())
            .finish_non_exhaustive()
    }
}

/// A notification, borrowed from the reader's buffer.
pub struct IncomingNotification<'a> {
    pub(crate) method: &'a str,
    pub(crate) params: Params<'a>,
    pub(crate) line: &'a [u8],
    pub(crate) weight: usize,
}

pub(crate) enum Params<'a> {
    Found(&'a str),
    /// The rest of a long request, from [`split_at_params`](crate::wire::split_at_params).
    Presumed(&'a str),
}

impl IncomingNotification<'_> {
    /// The method's name.
    pub fn method(&self) -> &str {
        self.method
    }

    /// Decodes the params, reading absent ones and `null` as `{}`. The error is a -32602 that
    /// names the field's path and repeats no value, since values can be secrets.
    pub fn params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        wire::decode_by(|target| self.fill(target))
    }

    fn fill(&self, target: &mut dyn Target) -> Result<(), RpcError> {
        let json = match self.params {
            Params::Found(json) => json,
            Params::Presumed(json) if target.parse(json).is_ok() => return Ok(()),
            Params::Presumed(_) => match Envelope::parse(self.line) {
                Some(Envelope::Request { params, .. }) => params,
                _ => return Err(error::not_json()),
            },
        };
        wire::fill(target, json).map_err(error::invalid_params)
    }

    /// The length of the message in bytes.
    pub fn size(&self) -> usize {
        self.line.len()
    }

    /// What the message counts for in a queue: its length, or what it takes once decoded if that
    /// is far more.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The whole message, for [`Handler::recognize`] to know again.
    #[doc(hidden)]
    pub fn line(&self) -> &[u8] {
        self.line
    }
}

impl fmt::Debug for IncomingNotification<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IncomingNotification")
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}

/// A line that was not taken as a message.
pub struct Skipped<'a> {
    pub(crate) line: &'a [u8],
    pub(crate) error: &'a RpcError,
    pub(crate) method: Option<&'a str>,
}

impl Skipped<'_> {
    /// The bytes that were skipped. Empty for a line that is over a limit.
    pub fn line(&self) -> &[u8] {
        self.line
    }

    /// The method that the line called, if that much could be read.
    pub fn method(&self) -> Option<&str> {
        self.method
    }

    /// Why, as the -32700 or -32600 that describes it.
    pub fn error(&self) -> &RpcError {
        self.error
    }
}

impl fmt::Debug for Skipped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skipped")
            .field("error", self.error)
            .finish_non_exhaustive()
    }
}

/// What remains to be done for a notification.
#[must_use]
pub struct Work(pub(crate) Option<BoxFuture>);

impl Work {
    /// Nothing remains.
    pub fn done() -> Self {
        Self(None)
    }

    /// Runs `future` on the lane, after the work of every earlier notification.
    pub fn future(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Some(Box::pin(future)))
    }
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work")
            .field("done", &self.0.is_none())
            .finish()
    }
}
