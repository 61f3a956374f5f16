//! Stopping a turn or a single request.

use std::fmt;

use super::SessionId;
use crate::Meta;
use crate::wire::{Input, Mode, Outcome, View, Wire};

method!("session/cancel": CancelNotification);
method!("$/cancel_request": CancelRequestNotification);

object! {
    /// `session/cancel`: the client stops the running turn, whose prompt then ends as `cancelled`.
    pub struct CancelNotification(
        /// The session whose turn is to stop.
        session_id as "sessionId": SessionId,
    ) {}

    /// `$/cancel_request`: either side gives up a request of its own. It is still answered.
    pub struct CancelRequestNotification(
        /// The request that is no longer wanted.
        request_id as "requestId": RequestId,
    ) {}
}

/// The id of a JSON-RPC request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RequestId {
    /// `null`, which also marks the answer to a request whose id could not be read.
    Null,
    /// An integer.
    Number(i64),
    /// A string.
    Str(String),
}

from! {
    |id: i64| -> RequestId { Self::Number(id) }
    |id: String| -> RequestId { Self::Str(id) }
    |id: &str| -> RequestId { Self::Str(id.into()) }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Number(id) => fmt::Display::fmt(id, f),
            Self::Str(id) => f.write_str(id),
        }
    }
}

impl Wire for RequestId {
    fn blank() -> Self {
        Self::Null
    }

    fn read(&mut self, input: Input<'_>, _: Mode) -> Outcome {
        *self = match input {
            Input::Null => Self::Null,
            Input::Number(_) => Self::Number(input.parse()?),
            Input::Text(id) => Self::Str(id.into_owned()),
            other => return Err(other.mismatch("an integer, a string or null")),
        };
        Ok(())
    }

    fn view(&self) -> View<'_> {
        match self {
            Self::Null => View::Null,
            Self::Number(id) => View::Signed(*id),
            Self::Str(id) => View::Text(id),
        }
    }
}

serde_by_wire!(RequestId);
schema!(
    RequestId,
    ["The id of a JSON-RPC request."],
    any_of((), i64, String)
);
