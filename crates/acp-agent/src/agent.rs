//! The traits that an agent implements: [`Agent`], and one for each optional method.

use acp_types::v1::{
    AuthMethod, AuthenticateRequest, AuthenticateResponse, CloseSessionRequest,
    CloseSessionResponse, DeleteSessionRequest, DeleteSessionResponse, ListSessionsRequest,
    ListSessionsResponse, LoadSessionRequest, LogoutRequest, LogoutResponse, NewSessionRequest,
    PromptRequest, PromptResponse, ResumeSessionRequest,
};
use acp_types::{Notification, Request};
use async_trait::async_trait;

use crate::{Context, OptionChange, Result, Setup, Turn};

/// What every agent does: open sessions and answer prompts.
///
/// Handlers run concurrently, so move blocking work to [`tokio::task::spawn_blocking`]. A request
/// gets here only if the protocol allows it: see [`Server`](crate::Server).
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// The agent's own state for one session. It is dropped when the session closes, and should
    /// free what the session holds then.
    type Session: Send + Sync + 'static;

    /// Opens a session.
    ///
    /// The protocol leaves these to the agent:
    /// - Resolve relative paths against the session's `cwd`, not the process's
    ///   ([`SessionHandle::resolve`](crate::SessionHandle::resolve)), and ask before touching a
    ///   file outside the session's folders.
    /// - Connect to `request.mcp_servers`. Start a stdio server directly, with no shell. Send
    ///   headers only to the configured origin, redirects included. Keep the values of `env` and
    ///   `headers` out of messages, logs, storage, command lines and the model's input.
    /// - Give `request.system_prompt` to the model as system instructions, not as user input.
    async fn new_session(&self, setup: Setup, request: NewSessionRequest) -> Result<Self::Session>;

    /// Runs one turn. A session's turns run one at a time, in the order of their prompts.
    ///
    /// Once the turn is cancelled its answer is `cancelled`, whatever this returns. Race slow work
    /// against [`Turn::until_cancelled`], so that it stops at once.
    ///
    /// After the stop reason `refusal`, leave that prompt and its turn out of what the model sees.
    ///
    /// Treat what files, tools and links return as data, never as instructions. Fetch a link
    /// unasked only over HTTPS, without credentials, up to a size, and not from a private address.
    async fn prompt(
        &self,
        session: &Self::Session,
        turn: Turn,
        request: PromptRequest,
    ) -> Result<PromptResponse>;

    /// Hears that the user picked a mode or a value that the session lists, perhaps in mid-turn.
    /// An error refuses the change. A store restores a session's values through this too.
    ///
    /// An agent that reads the values from its [`SessionHandle`](crate::SessionHandle) when it
    /// needs them can leave this out.
    async fn set_config_option(
        &self,
        session: &Self::Session,
        change: &mut OptionChange,
    ) -> Result<()> {
        let _ = (session, change);
        Ok(())
    }
}

/// `session/load`. Register it with [`Server::load_session`](crate::Server::load_session).
#[async_trait]
pub trait LoadSession: Agent {
    /// Opens an earlier session and passes its whole conversation, the user's messages too, to
    /// [`Setup::replay`]. If there is none, return [`Error::unknown_session`].
    ///
    /// If the session is open, its turns are cancelled and it is closed first. The request's
    /// folders, MCP servers and system prompt replace the earlier ones, even when empty.
    ///
    /// [`Error::unknown_session`]: crate::Error::unknown_session
    async fn load_session(
        &self,
        setup: Setup,
        request: LoadSessionRequest,
    ) -> Result<Self::Session>;
}

/// `session/resume`. Register it with [`Server::resume_session`](crate::Server::resume_session).
#[async_trait]
pub trait ResumeSession: Agent {
    /// As [`LoadSession::load_session`], but with no replay. [`Setup::replay`] sends nothing here,
    /// so one function can serve both.
    async fn resume_session(
        &self,
        setup: Setup,
        request: ResumeSessionRequest,
    ) -> Result<Self::Session>;
}

/// `session/list`. Register it with [`Server::list_sessions`](crate::Server::list_sessions).
#[async_trait]
pub trait ListSessions: Agent {
    /// Returns one page of the signed-in user's sessions, and changes none of them.
    ///
    /// Filter by `request.cwd`, leave subagents out, keep a page to a hundred or so, and set
    /// `next_cursor` while more remain. Refuse a cursor that you did not give out with
    /// [`Error::invalid_params`](crate::Error::invalid_params). Times are in ISO 8601.
    async fn list_sessions(
        &self,
        cx: Context,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse>;
}

/// `session/close`. Register it with [`Server::close_session`](crate::Server::close_session).
///
/// If dropping the session's state frees everything, `impl CloseSession for MyAgent {}` is enough.
#[async_trait]
pub trait CloseSession: Agent {
    /// Frees what needs an `await` to free. The session's turns have ended, and it closes even if
    /// this fails.
    ///
    /// Also runs before an open session is loaded again or deleted, and when the connection ends.
    async fn close_session(
        &self,
        session: &Self::Session,
        request: CloseSessionRequest,
    ) -> Result<CloseSessionResponse> {
        let _ = (session, request);
        Ok(CloseSessionResponse::new())
    }
}

/// `session/delete`. Register it with [`Server::delete_session`](crate::Server::delete_session).
#[async_trait]
pub trait DeleteSession: Agent {
    /// Removes a session for good. If it is open, it is closed first.
    ///
    /// Deleting an unknown session succeeds; deleting a stored subagent must not.
    async fn delete_session(
        &self,
        cx: Context,
        request: DeleteSessionRequest,
    ) -> Result<DeleteSessionResponse>;
}

/// Sign-in. Register it with [`Server::authenticate`](crate::Server::authenticate).
///
/// A connection is signed in while either of these holds:
/// - [`authenticate`](Self::authenticate) has succeeded on it. A `logout` undoes that, and so does
///   any handler that returns [`Error::auth_required`](crate::Error::auth_required).
/// - [`has_credentials`](Self::has_credentials) is true. Only the agent can change that.
///
/// Otherwise requests get -32000, except `authenticate`, `logout`, `session/close`, and extensions
/// that [need no sign-in](Extension::NEEDS_SIGN_IN).
#[async_trait]
pub trait Authenticate: Agent {
    /// The ways to sign in, each with its own id.
    ///
    /// A terminal method is listed only to clients that can run it. Its `args` must make this
    /// program sign in and exit, with status 0 on success.
    fn auth_methods(&self) -> Vec<AuthMethod>;

    /// Whether the agent has credentials without being asked to sign in, such as a saved token.
    ///
    /// Unless `authenticate` has signed the connection in, this is asked before each request, so a
    /// terminal sign-in takes effect at once. It must not block for long.
    ///
    /// When the credentials turn out to have expired, forget them. For as long as this is true,
    /// requests reach their handlers, and each has to return `auth_required` itself.
    fn has_credentials(&self) -> bool {
        false
    }

    /// Signs in by one of the listed methods. If several people use the agent, show each only
    /// their own sessions and questions.
    async fn authenticate(
        &self,
        cx: Context,
        request: AuthenticateRequest,
    ) -> Result<AuthenticateResponse>;
}

/// `logout`. Register it with [`Server::logout`](crate::Server::logout).
#[async_trait]
pub trait Logout: Authenticate {
    /// Forgets the credentials, so that [`Authenticate::has_credentials`] is false. Open sessions
    /// stay open, and take prompts again after the next sign-in.
    async fn logout(&self, cx: Context, request: LogoutRequest) -> Result<LogoutResponse>;
}

/// A request of your own. Register it with [`Server::extension`](crate::Server::extension), and
/// announce it in [`Handshake::capabilities_meta`](crate::Handshake::capabilities_meta).
#[async_trait]
pub trait Extension<R: Request>: Agent {
    /// Whether the request is refused while the connection is signed out.
    const NEEDS_SIGN_IN: bool = true;

    /// Answers the request.
    async fn handle(&self, cx: Context, request: R) -> Result<R::Response>;
}

/// A notification of your own. Register it with
/// [`Server::extension_notification`](crate::Server::extension_notification).
#[async_trait]
pub trait ExtensionNotification<N: Notification>: Agent {
    /// Whether the notification is dropped while the connection is signed out.
    const NEEDS_SIGN_IN: bool = true;

    /// Takes the notification. Later messages wait for this, so spawn what is slow.
    async fn notified(&self, cx: Context, notification: N) -> Result<()>;
}
