//! Why the harness could not do its job. A target's faults are findings, never errors.

use std::{fmt, io};

/// The result of running the harness.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why no verdict could be reached. The message names the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What kind of [`Error`] occurred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option makes no sense, such as a rule id that does not exist.
    Usage,
    /// The program under test could not be started.
    Start,
    /// A transcript, baseline, fixture or schema is not in its format.
    Input,
    /// A file or stream could not be read or written.
    Io,
}

impl Error {
    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn start(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Start, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    /// `what` reads like "cannot open run.jsonl".
    pub(crate) fn io(what: impl fmt::Display, error: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("{what}: {error}"))
    }
}
