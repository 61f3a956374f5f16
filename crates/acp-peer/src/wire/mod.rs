//! Bytes to messages and back. Nothing here does I/O or keeps the state of a connection.

mod cost;
mod decode;
mod encode;
mod envelope;
pub(crate) mod escape;
mod framing;
mod long;
mod outline;

pub(crate) use cost::Cost;
pub(crate) use decode::{Target, decode, decode_by, fill};
pub(crate) use encode::{CancelParams, Json, Message, Payload};
pub(crate) use envelope::{
    Envelope, bare, cancelled_id, canonical_id, is_cancel_request, members, own_id,
};
pub(crate) use framing::{Frame, Framer, release_spare};
pub(crate) use long::split_at_params;
pub(crate) use outline::Outline;

pub(crate) const CANCEL_REQUEST: &str = "$/cancel_request";
