//! Why a connection or a socket ended, and how that is told to the other end.

use std::io::{self, ErrorKind};
use std::{error, fmt};

/// The WebSocket close codes that carry a kind. Any other kind is sent as "going away".
const CODES: [(ErrorKind, u16); 3] = [
    (ErrorKind::InvalidData, 1002),
    (ErrorKind::FileTooLarge, 1009),
    (ErrorKind::PermissionDenied, 4401),
];
const GOING_AWAY: u16 = 1001;

/// An `io::Error` that can be cloned.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub(crate) fn lost(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::ConnectionAborted, message)
    }

    /// The other end broke the transport's rules.
    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidData, message)
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        let message = format!("a message is over the limit of {limit} bytes (message_bytes)");
        Self::new(ErrorKind::FileTooLarge, message)
    }

    pub(crate) fn silent(time: std::time::Duration) -> Self {
        let message = format!("the other end was silent for {time:?}");
        Self::new(ErrorKind::TimedOut, message)
    }

    /// A socket's error, with its causes.
    pub(crate) fn from_error(error: &(dyn error::Error + 'static)) -> Self {
        let mut messages = Vec::new();
        for cause in std::iter::successors(Some(error), |error| error.source()) {
            if let Some(failure) = cause.downcast_ref::<Self>() {
                return failure.clone();
            }
            messages.push(cause.to_string());
        }
        messages.dedup_by(|inner, outer| outer.ends_with(inner.as_str()));
        Self::lost(messages.join(": "))
    }

    pub(crate) fn from_close(code: u16, reason: &str) -> Self {
        let known = CODES.iter().find(|(_, known)| *known == code);
        let kind = known.map_or(ErrorKind::ConnectionAborted, |(kind, _)| *kind);
        let reason = match reason {
            "" => format!("code {code}"),
            reason => printable(reason),
        };
        Self::new(
            kind,
            format!("the other end closed the connection: {reason}"),
        )
    }

    pub(crate) fn close_code(&self) -> u16 {
        let known = CODES.iter().find(|(kind, _)| *kind == self.kind);
        known.map_or(GOING_AWAY, |(_, code)| *code)
    }

    /// Whether a new socket would meet the same end.
    pub(crate) fn is_final(&self) -> bool {
        self.close_code() != GOING_AWAY || self.kind == ErrorKind::NotFound
    }
}

/// The start of a text from the other end, fit for a terminal or a log.
pub(crate) fn printable(text: &str) -> String {
    let safe = |letter: char| if letter.is_control() { ' ' } else { letter };
    text.trim().chars().take(300).map(safe).collect()
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl error::Error for Failure {}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure.message)
    }
}
