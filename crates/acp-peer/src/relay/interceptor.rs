//! What an interceptor sees, and what it can decide.

use std::cell::OnceCell;
use std::fmt;
use std::pin::Pin;

use acp_types::RpcError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{RelayHandle, Side};
use crate::wire::{self, Cost, Envelope, Json, Payload};
use crate::{Closed, Error, ErrorKind, error};

/// Decides what becomes of each message. A closure from `&Message` to [`Verdict`] is one.
///
/// Both methods run in the order in which messages arrive, and must not block: return
/// [`Verdict::later`] to wait for something. A panic counts as [`Verdict::refuse`] with -32603.
pub trait Interceptor: Send + 'static {
    /// Decides on one line from either side.
    fn message(&mut self, message: &Message<'_>) -> Verdict;

    /// Learns that nothing more will come from a side. What it sends to the other side now still
    /// arrives, behind that side's last message.
    fn ended(&mut self, from: Side, why: &Closed, relay: &RelayHandle) {
        let _ = (from, why, relay);
    }
}

impl<F: FnMut(&Message<'_>) -> Verdict + Send + 'static> Interceptor for F {
    fn message(&mut self, message: &Message<'_>) -> Verdict {
        self(message)
    }
}

/// A line on its way through a relay. It is parsed only if it is asked about, and as leniently as
/// a [`JsonRpcPeer`](crate::JsonRpcPeer) would. One that is no message has neither method nor id.
pub struct Message<'a> {
    pub(super) from: Side,
    pub(super) bytes: &'a [u8],
    /// `bytes` as UTF-8.
    pub(super) text: &'a str,
    pub(super) envelope: OnceCell<Option<Envelope<'a>>>,
    pub(super) relay: &'a RelayHandle,
}

impl<'a> Message<'a> {
    /// Who sent it.
    pub fn from(&self) -> Side {
        self.from
    }

    /// The line as it was sent, without its end.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// The method of a request or a notification.
    pub fn method(&self) -> Option<&str> {
        match self.envelope()? {
            Envelope::Request { method, .. } | Envelope::Notification { method, .. } => {
                Some(method)
            }
            _ => None,
        }
    }

    /// The id of a request or a response, as the JSON text that was sent.
    pub fn id(&self) -> Option<&str> {
        match self.envelope()? {
            Envelope::Request { id, .. } | Envelope::Response { id, .. } => Some(id),
            Envelope::Bare { id } => Some(id),
            _ => None,
        }
    }

    /// Decodes the params of a request or a notification. The error suits [`Verdict::refuse`].
    pub fn params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        let json = self.raw_params();
        let json = json.ok_or_else(|| RpcError::invalid_request("The message is no call."))?;
        self.afford(json)?;
        wire::decode(json).map_err(error::invalid_params)
    }

    /// Decodes the result of a response, or gives its error.
    pub fn result<T: DeserializeOwned>(&self) -> crate::Result<T> {
        let json = self.raw_result();
        let json =
            json.ok_or_else(|| Error::new(ErrorKind::Misuse, "the message is no response"))?;
        wire::decode(json?).map_err(Error::invalid_response)
    }

    /// The relay, through which an interceptor sends messages of its own.
    pub fn relay(&self) -> &RelayHandle {
        self.relay
    }

    pub(super) fn envelope(&self) -> Option<&Envelope<'a>> {
        let parse = || Envelope::parse(wire::bare(self.text.as_bytes())).map(Envelope::versioned);
        self.envelope.get_or_init(parse).as_ref()
    }

    pub(super) fn raw_params(&self) -> Option<&'a str> {
        match *self.envelope()? {
            Envelope::Request { params, .. } | Envelope::Notification { params, .. } => {
                Some(params)
            }
            _ => None,
        }
    }

    pub(super) fn raw_result(&self) -> Option<crate::Result<&'a str>> {
        let result = match *self.envelope()? {
            Envelope::Response { result, .. } => result,
            Envelope::Bare { .. } => Ok("null"),
            _ => return None,
        };
        Some(match self.afford(self.text) {
            Ok(()) => result.map_err(Error::from_json),
            Err(refusal) => Err(Error::new(
                ErrorKind::TooLarge,
                refusal.message().to_owned(),
            )),
        })
    }

    fn afford(&self, json: &str) -> Result<(), RpcError> {
        let limit = self.relay.limits().decoded_bytes;
        match Cost::of(json.as_bytes()).exceeds(limit) {
            true => Err(error::too_costly(limit)),
            false => Ok(()),
        }
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("from", &self.from)
            .field("method", &self.method())
            .finish_non_exhaustive()
    }
}

/// What becomes of a message.
#[must_use]
pub struct Verdict(pub(super) Decision);

pub(super) enum Decision {
    Pass,
    /// A whole line, with its end.
    Replace(Vec<u8>),
    Answer(Box<dyn Payload + Send>),
    Refuse(RpcError),
    Discard,
    Later(Pin<Box<dyn Future<Output = Verdict> + Send>>),
}

impl Verdict {
    /// It goes on, byte for byte.
    pub fn pass() -> Self {
        Self(Decision::Pass)
    }

    /// This whole JSON-RPC message goes on in its place. If it cannot be written as JSON, the
    /// original is refused with -32603.
    pub fn replace(message: &impl Serialize) -> Self {
        let mut line = Vec::new();
        if Json(message).write(&mut line).is_err() {
            return Self::refuse(error::internal());
        }
        line.push(b'\n');
        Self(Decision::Replace(line))
    }

    /// It does not go on, and its call gets this result: the sender's if it is a request, and the
    /// receiver's if it is a response. Any other line is discarded.
    pub fn answer(result: impl Serialize + Send + 'static) -> Self {
        Self(Decision::Answer(Box::new(Json(result))))
    }

    /// Like [`answer`](Self::answer), with an error.
    pub fn refuse(error: RpcError) -> Self {
        Self(Decision::Refuse(error))
    }

    /// It does not go on, and nobody is told. The caller of a request or a response then waits
    /// until it is [answered](RelayHandle::respond).
    pub fn discard() -> Self {
        Self(Decision::Discard)
    }

    /// It is held until `verdict` resolves. The futures of one direction run one at a time, in
    /// order. One is dropped when its request is cancelled, and its message refused if the sender
    /// hung up [`Limits::stall`](crate::Limits::stall) ago.
    pub fn later(verdict: impl Future<Output = Verdict> + Send + 'static) -> Self {
        Self(Decision::Later(Box::pin(verdict)))
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verdict").finish_non_exhaustive()
    }
}
