//! The handle to the client at the other end.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use acp_peer::JsonRpcPeer;
use acp_types::{Notification, Request, RpcError, sharing, v1};
use tokio::runtime::Handle;

use crate::journal::Pending;
use crate::method::is_stable;
use crate::session::{LinkId, Recipient};
use crate::table::{State, Table};
use crate::{Error, ErrorKind, OptionChange, Result, SessionHandle};

/// The client, as it introduced itself, and the way to its extension methods. Cheap to clone.
#[derive(Clone)]
pub struct ClientConnection(Arc<Introduced>);

/// A connection, before and after `initialize`.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) id: LinkId,
    pub(crate) peer: JsonRpcPeer,
    pub(crate) user: Option<Arc<str>>,
    pub(crate) table: Arc<Table>,
    pub(crate) hooks: Arc<dyn Hooks>,
}

/// The agent's own code that a handle may have to run.
pub(crate) trait Hooks: Send + Sync {
    fn change<'a>(&'a self, state: &'a State, change: &'a mut OptionChange) -> Pending<'a, ()>;
    /// The session's list of options has changed.
    fn listed(&self, session: &SessionHandle);
    fn failed(&self, error: &Error);
}

struct Introduced {
    connection: Connection,
    offer: v1::InitializeRequest,
    is_v2: bool,
    signed_in: AtomicBool,
    /// Handles may be used from threads that have no runtime.
    runtime: Handle,
}

impl ClientConnection {
    pub(crate) fn new(connection: Connection, offer: v1::InitializeRequest, is_v2: bool) -> Self {
        Self(Arc::new(Introduced {
            connection,
            offer,
            is_v2,
            signed_in: AtomicBool::new(false),
            runtime: Handle::current(),
        }))
    }

    /// The client's `initialize` request. It is the client's own word, so base no trust on it.
    pub fn initialization(&self) -> &v1::InitializeRequest {
        &self.0.offer
    }

    /// What the client can do. Using anything else fails with
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported), and sends nothing.
    pub fn capabilities(&self) -> &v1::ClientCapabilities {
        &self.0.offer.client_capabilities
    }

    /// The user whom [`Server::serve_as`](crate::Server::serve_as) named. The default user has no
    /// name.
    pub fn user(&self) -> Option<&str> {
        self.0.connection.user.as_deref()
    }

    /// Calls an extension method of the client. Dropping the future cancels the request.
    pub async fn request<R: Request>(&self, request: R) -> Result<R::Response> {
        check_extension(R::METHOD)?;
        Ok(self.peer().request(request).await?)
    }

    /// Sends an extension notification.
    pub async fn notify<N: Notification>(&self, notification: N) -> Result<()> {
        check_extension(N::METHOD)?;
        Ok(self.peer().notify(notification).await?)
    }

    /// Like [`request`](Self::request), for a method that a draft of the protocol defines, such as
    /// `mcp/message`. Keeping the draft's rules, and checking that the client has it, is up to you.
    pub async fn request_draft<R: Request>(&self, request: R) -> Result<R::Response> {
        check_draft(R::METHOD)?;
        Ok(self.peer().request(request).await?)
    }

    /// Like [`request_draft`](Self::request_draft), for a notification.
    pub async fn notify_draft<N: Notification>(&self, notification: N) -> Result<()> {
        check_draft(N::METHOD)?;
        Ok(self.peer().notify(notification).await?)
    }

    /// Undoes the client's `authenticate`, for when a token expires outside any handler. Requests
    /// still pass while [`has_credentials`](crate::Authenticate::has_credentials) is true.
    pub fn sign_out(&self) {
        self.0.signed_in.store(false, Ordering::Release);
    }

    pub(crate) fn sign_in(&self) {
        self.0.signed_in.store(true, Ordering::Release);
    }

    pub(crate) fn has_signed_in(&self) -> bool {
        self.0.signed_in.load(Ordering::Acquire)
    }

    /// Takes note of a handler's error, and gives what the client may see of it.
    pub(crate) fn report(&self, error: &Error) -> RpcError {
        if error.kind() == ErrorKind::AuthRequired {
            self.sign_out();
        }
        tracing::debug!(kind = ?error.kind(), "a handler failed");
        self.hooks().failed(error);
        error.to_answer()
    }

    /// Runs a check of the client's capabilities. Nothing is unsupported once the client has left a
    /// session that goes on without it.
    #[inline]
    pub(crate) fn check(
        &self,
        check: impl FnOnce(&v1::ClientCapabilities) -> Result<()>,
    ) -> Result<()> {
        check(self.capabilities()).or_else(|error| if self.is_gone() { Ok(()) } else { Err(error) })
    }

    /// Whether the connection has ended, and left its sessions to go on.
    pub(crate) fn is_gone(&self) -> bool {
        self.table().is_shared() && self.peer().is_closed()
    }

    pub(crate) fn gone() -> Error {
        Error::new(ErrorKind::Closed, "The client has left the session")
    }

    pub(crate) fn has_booleans(&self) -> bool {
        let session = self.capabilities().session.as_ref();
        let options = session.and_then(|session| session.config_options.as_ref());
        options.is_some_and(|options| options.boolean.is_some())
    }

    pub(crate) fn is_v2(&self) -> bool {
        self.0.is_v2
    }

    #[inline]
    pub(crate) fn id(&self) -> LinkId {
        self.0.connection.id
    }

    #[inline]
    pub(crate) fn peer(&self) -> &JsonRpcPeer {
        &self.0.connection.peer
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    pub(crate) fn hooks(&self) -> &dyn Hooks {
        &*self.0.connection.hooks
    }

    pub(crate) fn table(&self) -> &Arc<Table> {
        &self.0.connection.table
    }

    pub(crate) fn to_recipient(&self) -> Arc<dyn Recipient> {
        self.0.clone()
    }

    pub(crate) fn of(recipient: Arc<dyn Recipient>) -> Self {
        let client = (recipient as Arc<dyn Any + Send + Sync>).downcast();
        Self(client.expect("every recipient comes from `to_recipient`"))
    }
}

impl Recipient for Introduced {
    fn id(&self) -> LinkId {
        self.connection.id
    }

    fn has_room(&self) -> bool {
        self.connection.peer.has_room()
    }

    fn room(&self) -> Pending<'static, ()> {
        let peer = self.connection.peer.clone();
        Box::pin(async move { Ok(peer.room().await?) })
    }

    fn progress(&self) -> u64 {
        self.connection.peer.writes()
    }

    fn wants_all_questions(&self) -> bool {
        sharing::wants_all_questions(&self.offer.client_capabilities)
    }
}

/// Standard methods have their own calls, which keep the protocol's rules.
fn check_extension(method: &str) -> Result<()> {
    if method.starts_with('_') {
        return Ok(());
    }
    let message = format!("The extension method `{method}` must start with `_`");
    Err(Error::misuse(message))
}

fn check_draft(method: &str) -> Result<()> {
    if !is_stable(method) {
        return Ok(());
    }
    let message = format!("`{method}` is no draft; use the call that the library has for it");
    Err(Error::misuse(message))
}

impl fmt::Debug for ClientConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConnection")
            .field("info", &self.0.offer.client_info)
            .finish_non_exhaustive()
    }
}
