//! Why a call or a send failed.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use acp_types::{ErrorCode, RpcError};

/// The result of a call or a send.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or a send failed. Match on [`kind`](Self::kind).
#[derive(Clone, Debug)]
pub struct Error(Arc<Cause>);

#[derive(Debug)]
enum Cause {
    Remote(RpcError),
    Local(ErrorKind, Cow<'static, str>),
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The other end answered with an error; see [`Error::remote`].
    Remote,
    /// The connection has ended.
    Closed,
    /// The call's time ran out.
    Timeout,
    /// The work was cancelled on this side.
    Cancelled,
    /// The other end did not advertise this, so nothing was sent.
    Unsupported,
    /// The message is past [`Limits::line_bytes`](crate::Limits::line_bytes) or
    /// [`Limits::decoded_bytes`](crate::Limits::decoded_bytes).
    TooLarge,
    /// A queue or a table is at its limit, or has stopped moving.
    Overloaded,
    /// The response does not have the expected shape.
    Decode,
    /// The value cannot be written as JSON, such as a path that is not UTF-8.
    Encode,
    /// The call could never succeed as it was made.
    Misuse,
}

impl Error {
    /// An error that arose on this side.
    pub fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Arc::new(Cause::Local(kind, message.into())))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        match *self.0 {
            Cause::Remote(_) => ErrorKind::Remote,
            Cause::Local(kind, _) => kind,
        }
    }

    /// The other end's answer, if that is what this is.
    pub fn remote(&self) -> Option<&RpcError> {
        match &*self.0 {
            Cause::Remote(error) => Some(error),
            Cause::Local(..) => None,
        }
    }

    fn answered(error: RpcError) -> Self {
        Self(Arc::new(Cause::Remote(error)))
    }

    /// The error of a response, from its JSON text.
    pub(crate) fn from_json(json: &str) -> Self {
        crate::wire::decode(json).map_or_else(
            |problem| {
                Self::new(
                    ErrorKind::Decode,
                    format!("the other end answered with an invalid error: {problem}"),
                )
            },
            Self::answered,
        )
    }

    pub(crate) fn invalid_response(problem: String) -> Self {
        Self::new(
            ErrorKind::Decode,
            format!("the response is invalid: {problem}"),
        )
    }

    pub(crate) fn too_many_calls(limit: usize) -> Self {
        let message = format!("{limit} requests are unanswered; wait for some to end");
        Self::new(ErrorKind::Overloaded, message)
    }

    #[cold]
    pub(crate) fn too_large(size: usize, limit: usize) -> Self {
        let message = format!("the message has {size} bytes, over the limit of {limit}");
        Self::new(ErrorKind::TooLarge, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the connection is closed")
    }

    pub(crate) fn unwritable(why: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::Encode,
            format!("the message cannot be written as JSON: {why}"),
        )
    }

    pub(crate) fn stalled() -> Self {
        Self::new(
            ErrorKind::Overloaded,
            "the connection has stalled: a handler is stuck, or the other end is not reading",
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Remote(error) => error.fmt(f),
            Cause::Local(_, message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

/// Lets a handler pass an error on with `?`. A remote error's code described another request, and
/// its text may not be meant for this caller, so neither is repeated.
impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Cancelled => cancelled(),
            _ => internal(),
        }
    }
}

pub(crate) fn internal() -> RpcError {
    RpcError::new(ErrorCode::INTERNAL_ERROR, "Internal error.")
}

pub(crate) fn cancelled() -> RpcError {
    RpcError::new(ErrorCode::REQUEST_CANCELLED, "The request was cancelled.")
}

pub(crate) fn not_json() -> RpcError {
    RpcError::new(ErrorCode::PARSE_ERROR, "The line is not JSON in UTF-8.")
}

pub(crate) fn invalid_params(problem: String) -> RpcError {
    RpcError::invalid_params(format!("Invalid params: {problem}."))
}

/// For a message past [`Limits::line_bytes`](crate::Limits::line_bytes).
pub(crate) fn too_long(limit: usize) -> RpcError {
    RpcError::invalid_request(format!("The message is over the limit of {limit} bytes."))
}

/// For a message past [`Limits::decoded_bytes`](crate::Limits::decoded_bytes).
pub(crate) fn too_costly(limit: usize) -> RpcError {
    RpcError::invalid_request(format!(
        "The message would be over the limit of {limit} bytes once decoded."
    ))
}
