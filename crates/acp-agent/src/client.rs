//! The handle to the client at the other end.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use acp_peer::JsonRpcPeer;
use acp_types::{Notification, Request, v1};
use tokio::runtime::Handle;

use crate::routes::Routes;
use crate::table::Table;
use crate::{Error, Result};

/// The client, as it introduced itself, and the way to its extension methods. Cheap to clone.
#[derive(Clone)]
pub struct ClientConnection(Arc<Shared>);

struct Shared {
    peer: JsonRpcPeer,
    routes: Arc<Routes>,
    table: Arc<Table>,
    offer: v1::InitializeRequest,
    signed_in: AtomicBool,
    /// Handles may be used from threads that have no runtime.
    runtime: Handle,
}

impl ClientConnection {
    pub(crate) fn new(
        peer: JsonRpcPeer,
        routes: Arc<Routes>,
        table: Arc<Table>,
        offer: v1::InitializeRequest,
    ) -> Self {
        Self(Arc::new(Shared {
            peer,
            routes,
            table,
            offer,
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

    /// Undoes the client's `authenticate`, for when a token expires outside any handler. Requests
    /// still pass while [`has_credentials`](crate::Authenticate::has_credentials) is true.
    pub fn sign_out(&self) {
        self.set_signed_in(false);
    }

    pub(crate) fn set_signed_in(&self, signed_in: bool) {
        self.0.signed_in.store(signed_in, Ordering::Release);
    }

    pub(crate) fn check_signed_in(&self) -> Result<()> {
        let Some(sign_in) = &self.routes().optional.sign_in else {
            return Ok(());
        };
        if self.0.signed_in.load(Ordering::Acquire) || (sign_in.has_credentials)() {
            return Ok(());
        }
        Err(Error::auth_required("Sign in to use this agent"))
    }

    #[inline]
    pub(crate) fn peer(&self) -> &JsonRpcPeer {
        &self.0.peer
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    pub(crate) fn routes(&self) -> &Routes {
        &self.0.routes
    }

    pub(crate) fn table(&self) -> &Arc<Table> {
        &self.0.table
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

impl fmt::Debug for ClientConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConnection")
            .field("info", &self.0.offer.client_info)
            .finish_non_exhaustive()
    }
}
