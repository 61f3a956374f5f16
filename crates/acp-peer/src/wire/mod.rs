//! Bytes to messages and back. Nothing here does I/O or keeps the state of a connection.

mod decode;
mod encode;
mod envelope;
pub(crate) mod escape;
mod framing;
mod long;
mod outline;

pub(crate) use decode::decode;
pub(crate) use encode::{Json, Message, Payload};
pub(crate) use envelope::{Envelope, cancelled_id, canonical_id, own_id};
pub(crate) use framing::{Frame, Framer, release_spare};
pub(crate) use long::split_at_params;
pub(crate) use outline::Outline;

pub(crate) const CANCEL_REQUEST: &str = "$/cancel_request";
