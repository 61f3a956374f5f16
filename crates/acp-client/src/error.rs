//! Failures that a user interface can act on.

use std::fmt;
use std::sync::Arc;

use acp_types::{ErrorCode, RpcError, v1};
use serde::{Deserialize, Serialize};

use crate::ProcessExit;

/// A result whose error is this crate's [`Error`], unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// [`kind`](Self::kind) is for the program, and `Display` is for its user: it names the cause and
/// the next step. The text may quote the agent, so show it as text, never as markup. An error
/// serializes, and so can cross to a web view.
///
/// The agent's stderr may hold secrets, so `Display` and `Debug` leave it out. It is in
/// [`exit`](Self::exit), and in the serialized form.
///
/// ```
/// use acp_client::{Error, ErrorKind};
///
/// fn buttons(error: &Error) -> Vec<&str> {
///     match error.kind() {
///         ErrorKind::AuthRequired => vec!["Sign in"],
///         ErrorKind::Exited | ErrorKind::Timeout => vec!["Try again"],
///         _ => vec!["Dismiss"],
///     }
/// }
/// # assert_eq!(buttons(&Error::new(ErrorKind::Timeout, "no answer")), ["Try again"]);
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(from = "Details", into = "Details")]
pub struct Error(Arc<Details>);

impl From<Details> for Error {
    fn from(details: Details) -> Self {
        Self(Arc::new(details))
    }
}

impl From<Error> for Details {
    fn from(error: Error) -> Self {
        Arc::unwrap_or_clone(error.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Details {
    kind: ErrorKind,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    remote: Option<RpcError>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<ExitSchema>"))]
    exit: Option<ProcessExit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    auth_methods: Vec<v1::AuthMethod>,
    /// Dialling again would fail in the same way.
    #[serde(skip)]
    is_final: bool,
}

/// How a process ended, with the end of its stderr.
#[cfg(feature = "schemars")]
#[derive(schemars::JsonSchema)]
#[schemars(rename = "ProcessExit", rename_all = "camelCase")]
#[expect(
    dead_code,
    reason = "it stands in for a type of a crate that knows no schemas"
)]
struct ExitSchema {
    code: Option<i32>,
    signal: Option<i32>,
    stderr_tail: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The agent's program is not installed, or not on the `PATH`.
    CommandNotFound,
    /// The agent could not be started or reached for another reason.
    Start,
    /// The agent's process ended. [`Error::exit`] has its status and the tail of its stderr.
    Exited,
    /// The connection or the session is closed.
    Closed,
    /// The agent speaks another version of the protocol.
    VersionMismatch,
    /// The user has to sign in. [`Error::auth_methods`] has the agent's ways to do so.
    AuthRequired,
    /// The agent did not advertise what the call needs. Nothing was sent.
    Unsupported,
    /// The agent ended, and the session cannot be brought back as it was.
    CannotRestore,
    /// The agent ended too often to be started again for now.
    RestartLimit,
    /// The agent did not answer in time.
    Timeout,
    /// The agent gave up on the request.
    Cancelled,
    /// A queue is full, or the app has stopped taking updates.
    Overloaded,
    /// A message is over the size limit.
    TooLarge,
    /// The agent's answer does not have the shape that the protocol gives it.
    Decode,
    /// The agent answered with an error of its own, which [`Error::remote`] has.
    Remote,
    /// The call would break the protocol or could never end. Nothing was sent.
    Misuse,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            remote: None,
            exit: None,
            auth_methods: Vec::new(),
            is_final: false,
        }))
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that the agent sent, if it sent one.
    pub fn remote(&self) -> Option<&RpcError> {
        self.0.remote.as_ref()
    }

    /// How the agent's process ended, if that is the cause.
    pub fn exit(&self) -> Option<&ProcessExit> {
        self.0.exit.as_ref()
    }

    /// With [`ErrorKind::AuthRequired`], the ways to sign in that the agent lists.
    pub fn auth_methods(&self) -> &[v1::AuthMethod] {
        &self.0.auth_methods
    }

    fn edit(&mut self) -> &mut Details {
        Arc::make_mut(&mut self.0)
    }

    pub(crate) fn misuse(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Misuse, message)
    }

    pub(crate) fn connection_closed() -> Self {
        Self::new(
            ErrorKind::Closed,
            "the connection to the agent was closed; connect again to go on",
        )
    }

    pub(crate) fn session_closed() -> Self {
        Self::new(
            ErrorKind::Closed,
            "the session is closed; load or resume it, or start a new one",
        )
    }

    pub(crate) fn exited(exit: ProcessExit) -> Self {
        let message = format!("the agent ended with {exit}; try again to restart it");
        Self::new(ErrorKind::Exited, message).with_exit(exit)
    }

    pub(crate) fn with_exit(mut self, exit: ProcessExit) -> Self {
        self.edit().exit = Some(exit);
        self
    }

    /// What may be kept and saved: the agent's stderr can hold secrets.
    pub(crate) fn without_exit(mut self) -> Self {
        let details = self.edit();
        (details.exit, details.is_final) = (None, false);
        self
    }

    pub(crate) fn unreachable(cause: &std::io::Error) -> Self {
        let mut error = Self::new(ErrorKind::Start, "").caused_by(cause);
        let next = match error.is_final() {
            true => "check its address and the token",
            false => "check that it is running",
        };
        error.edit().message = format!("the agent cannot be reached ({cause}); {next}");
        error
    }

    /// A refused token or a bad address is not tried again.
    pub(crate) fn caused_by(mut self, error: &std::io::Error) -> Self {
        use std::io::ErrorKind::{InvalidInput, PermissionDenied};

        self.edit().is_final = matches!(error.kind(), PermissionDenied | InvalidInput);
        self
    }

    pub(crate) fn is_final(&self) -> bool {
        self.0.is_final
    }

    pub(crate) fn auth_required(cause: &str, methods: &[v1::AuthMethod]) -> Self {
        let names: Vec<_> = methods.iter().map(label).collect();
        let next = if names.is_empty() {
            "it lists no way to do so, so run the agent by itself and use its own login".to_owned()
        } else {
            format!("sign in with one of: {}", names.join(", "))
        };
        let mut error = Self::new(
            ErrorKind::AuthRequired,
            format!("the agent needs you to sign in ({cause}); {next}"),
        );
        error.edit().auth_methods = methods.to_vec();
        error
    }

    /// Types what the peer reported. `methods` are named if the agent asks for a sign-in.
    pub(crate) fn from_peer(error: &acp_peer::Error, methods: &[v1::AuthMethod]) -> Self {
        use acp_peer::ErrorKind as Peer;

        let Some(remote) = error.remote() else {
            let kind = match error.kind() {
                Peer::Timeout => ErrorKind::Timeout,
                Peer::Cancelled => ErrorKind::Cancelled,
                Peer::Unsupported => ErrorKind::Unsupported,
                Peer::TooLarge => ErrorKind::TooLarge,
                Peer::Overloaded => ErrorKind::Overloaded,
                Peer::Decode => ErrorKind::Decode,
                Peer::Misuse | Peer::Encode => ErrorKind::Misuse,
                _ => ErrorKind::Closed,
            };
            return Self::new(kind, error.to_string());
        };
        Self::answered(remote, methods)
    }

    /// Types an error that the agent has sent.
    pub(crate) fn answered(remote: &RpcError, methods: &[v1::AuthMethod]) -> Self {
        let mut typed = match remote.code() {
            ErrorCode::AUTH_REQUIRED => Self::auth_required(&remote.reason(), methods),
            ErrorCode::REQUEST_CANCELLED => {
                Self::new(ErrorKind::Cancelled, "the agent gave up on the request")
            }
            _ => Self::new(ErrorKind::Remote, format!("the agent answered: {remote}")),
        };
        typed.edit().remote = Some(remote.clone());
        typed
    }

    /// Turns the agent's refusal of a step of a restore into [`ErrorKind::CannotRestore`].
    /// Failures that have a remedy of their own, such as a sign-in, keep their kind.
    pub(crate) fn during_restore(mut self) -> Self {
        use ErrorKind::{Decode, Misuse, Remote, Unsupported};

        if matches!(self.kind(), Remote | Unsupported | Decode | Misuse) {
            self.edit().kind = ErrorKind::CannotRestore;
            self.edit().message = format!(
                "the agent ended and the session could not be restored ({}); start a new session",
                self.0.message
            );
        }
        self
    }
}

/// A method as a message names it: the user reads the name, and a command line takes the id.
pub(crate) fn label(method: &v1::AuthMethod) -> String {
    format!("{} (`{}`)", method.name(), method.id())
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}

/// Lets a handler pass a failure on with `?`. The agent gets a fixed sentence, never the details.
impl From<Error> for RpcError {
    fn from(_: Error) -> Self {
        Self::internal("The client failed.")
    }
}
