//! Errors, and how much of each the client gets to see.

use std::any::type_name;
use std::panic::Location;
use std::sync::Arc;
use std::{fmt, io, iter};

use acp_types::v1::{PermissionOption, SessionId};
use acp_types::{ErrorCode, RpcError};
use serde_json::json;

/// The result of a handler, or of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a handler, or a call into this crate, failed.
///
/// `?` turns any error into this one. Its text may hold a token or a path, so the client gets only
/// a fixed sentence, and [`Server::on_error`](crate::Server::on_error) gets the cause. To tell the
/// user something, build the error on purpose, here or as an [`RpcError`]:
///
/// ```
/// use acp_agent::{Error, Result};
///
/// fn settings() -> Result<String> {
///     std::fs::read_to_string("settings.toml")
///         .map_err(|cause| Error::failed("Cannot read settings.toml; run `setup`").because(cause))
/// }
/// ```
///
/// That goes for a missing file too. Whether it is an [`io::Error`] or the client's own -32002 from
/// [`Turn::read_text_file`](crate::Turn::read_text_file), `?` answers -32603, "The agent hit an
/// internal error": passed back, -32002 would say that the session is missing. Only running out of
/// file descriptors has a sentence of its own, since the user can help that.
///
/// A type that converts from every error cannot be a [`std::error::Error`] itself. Where one is
/// needed, call [`Error::into_std`].
pub struct Error(Box<Details>);

/// What went wrong, for code to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The turn was cancelled or is over. From a prompt, this is the stop reason `cancelled`.
    Cancelled,
    /// The user said no, or gave an answer that grants nothing. From a prompt, this is the stop
    /// reason `end_turn`.
    Rejected,
    /// The client did not advertise the feature, so nothing was sent.
    Unsupported,
    /// The user has to sign in. From a handler, this undoes the client's `authenticate`.
    AuthRequired,
    /// The client answered with an error, which [`Error::remote`] gives.
    Remote,
    /// The client's answer does not have the shape that was asked for.
    Decode,
    /// The session or the connection is closed.
    Closed,
    /// A wait ran out of time.
    Timeout,
    /// A message is longer than a line may be.
    TooLarge,
    /// One of the [`Limits`](crate::Limits) is reached, or the system's on open files.
    Overloaded,
    /// The call would break the protocol. The message says how to fix it.
    Misuse,
    /// Anything else.
    Other,
}

struct Details {
    kind: ErrorKind,
    /// What the client may read. `None` stands for the fixed sentence.
    answer: Option<RpcError>,
    cause: Option<Cause>,
    rejection: Option<Arc<PermissionOption>>,
}

impl Error {
    /// A failure whose `message`, one brief sentence, the user reads (-32603).
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// Refuses a value in the client's request (-32602).
    pub fn invalid_params(message: impl Into<String>) -> Self {
        RpcError::new(ErrorCode::INVALID_PARAMS, message).into()
    }

    /// Asks the user to sign in (-32000), and undoes the client's `authenticate`. List a way to sign
    /// in with [`Authenticate`](crate::Authenticate), or say in `message` how to.
    pub fn auth_required(message: impl Into<String>) -> Self {
        RpcError::new(ErrorCode::AUTH_REQUIRED, message).into()
    }

    /// Says that there is no such session (-32002).
    pub fn unknown_session(id: &SessionId) -> Self {
        let message = "No such session; create, load or resume one first";
        RpcError::new(ErrorCode::RESOURCE_NOT_FOUND, message)
            .with_data(json!({ "sessionId": id }))
            .into()
    }

    /// Attaches the underlying error, which the client never sees. It may be any error, this
    /// crate's own included, or a string.
    #[must_use]
    #[track_caller]
    pub fn because(mut self, cause: impl Into<Self>) -> Self {
        let mut cause = cause.into().0;
        self.0.cause = match cause.answer {
            Some(_) => Some(cause as Cause),
            // It only wraps a foreign error, which `remote` looks for.
            None => cause.cause.take(),
        };
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The client's own error, for [`ErrorKind::Remote`].
    pub fn remote(&self) -> Option<&RpcError> {
        let cause = self.0.cause.as_ref()?;
        cause.downcast_ref::<acp_peer::Error>()?.remote()
    }

    /// The option with which the user rejected a tool call. Its kind says whether to remember it.
    pub fn rejection(&self) -> Option<&PermissionOption> {
        self.0.rejection.as_deref()
    }

    /// Makes this a standard error, to pass through `anyhow` and the like. `?` turns it back.
    pub fn into_std(self) -> impl std::error::Error + Send + Sync + 'static {
        *self.0
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let code = match kind {
            ErrorKind::Cancelled => ErrorCode::REQUEST_CANCELLED,
            _ => ErrorCode::INTERNAL_ERROR,
        };
        Self::assemble(kind, Some(RpcError::new(code, message)), None)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "The turn was cancelled or is over")
    }

    pub(crate) fn not_served() -> Self {
        RpcError::method_not_found("Method not found").into()
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "The session is closed")
    }

    pub(crate) fn misuse(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Misuse, message)
    }

    pub(crate) fn rejected(message: &str, option: Option<PermissionOption>) -> Self {
        let mut error = Self::new(ErrorKind::Rejected, message);
        error.0.rejection = option.map(Arc::new);
        error
    }

    /// Fails with [`ErrorKind::Unsupported`] unless the client `offers` the `feature`.
    pub(crate) fn unless(offers: bool, feature: &str) -> Result<()> {
        if offers {
            return Ok(());
        }
        let message = format!("The client does not support {feature}");
        Err(Self::new(ErrorKind::Unsupported, message))
    }

    /// The error as the client may see it.
    pub(crate) fn to_answer(&self) -> RpcError {
        let fixed = || RpcError::new(ErrorCode::INTERNAL_ERROR, "The agent hit an internal error");
        self.0.answer.clone().unwrap_or_else(fixed)
    }

    fn assemble(kind: ErrorKind, answer: Option<RpcError>, cause: Option<Cause>) -> Self {
        Self(Box::new(Details {
            kind,
            answer,
            cause,
            rejection: None,
        }))
    }

    #[track_caller]
    fn classify(cause: Cause, type_name: &str) -> Self {
        let cause = match cause.downcast::<Details>() {
            Ok(details) => return Self(details),
            Err(cause) => cause,
        };
        if let Some(answer) = cause.downcast_ref::<RpcError>() {
            let kind = match answer.code() {
                ErrorCode::AUTH_REQUIRED => ErrorKind::AuthRequired,
                ErrorCode::REQUEST_CANCELLED => ErrorKind::Cancelled,
                _ => ErrorKind::Other,
            };
            return Self::assemble(kind, Some(answer.clone()), None);
        }
        let outermost: &(dyn std::error::Error + 'static) = &*cause;
        let chain = iter::successors(Some(outermost), |error| error.source());
        if chain
            .filter_map(|it| it.downcast_ref())
            .any(lacks_descriptors)
        {
            let message =
                "The agent has too many open files; close a session, or raise `ulimit -n`";
            let mut error = Self::new(ErrorKind::Overloaded, message);
            error.0.cause = Some(cause);
            return error;
        }
        let Some(error) = cause.downcast_ref::<acp_peer::Error>() else {
            // The text may hold a secret; the type and the place are enough to find the fault.
            tracing::debug!(error = type_name, at = %Location::caller(), "foreign error");
            return Self::assemble(ErrorKind::Other, None, Some(cause));
        };
        let kind = match error.kind() {
            acp_peer::ErrorKind::Cancelled => return Self::cancelled(),
            acp_peer::ErrorKind::Remote => ErrorKind::Remote,
            acp_peer::ErrorKind::Decode => ErrorKind::Decode,
            acp_peer::ErrorKind::Closed => ErrorKind::Closed,
            acp_peer::ErrorKind::Timeout => ErrorKind::Timeout,
            acp_peer::ErrorKind::TooLarge => ErrorKind::TooLarge,
            acp_peer::ErrorKind::Overloaded => ErrorKind::Overloaded,
            acp_peer::ErrorKind::Misuse => ErrorKind::Misuse,
            _ => ErrorKind::Other,
        };
        Self::assemble(kind, None, Some(cause))
    }
}

/// Whether the process or the system can open no more files. [`io::ErrorKind`] has no name for it.
pub(crate) fn lacks_descriptors(error: &io::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    cfg!(unix) && matches!(error.raw_os_error(), Some(ENFILE | EMFILE))
}

impl<E: Into<Cause>> From<E> for Error {
    #[track_caller]
    fn from(cause: E) -> Self {
        Self::classify(cause.into(), type_name::<E>())
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.answer, &self.cause) {
            (Some(answer), Some(cause)) => write!(f, "{}: {cause}", answer.message()),
            (Some(answer), None) => f.write_str(answer.message()),
            (None, Some(cause)) => fmt::Display::fmt(cause, f),
            (None, None) => write!(f, "{:?}", self.kind),
        }
    }
}

impl std::error::Error for Details {}

/// The whole story, cause included.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// This is what `unwrap` and a failing `main` print, so it reads as a sentence.
impl fmt::Debug for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ErrorKind::Other => write!(f, "{self}"),
            kind => write!(f, "{kind:?}: {self}"),
        }
    }
}
