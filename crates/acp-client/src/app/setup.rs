//! The app's say in each setup of a session.

use std::fmt;
use std::sync::{Arc, Mutex};

use acp_types::v1;
use tokio::sync::watch;

use crate::Context;
use crate::sync::lock;

/// One `session/new`, load or resume that is about to be sent, for
/// [`Connector::on_session_setup`](crate::Connector::on_session_setup).
///
/// Clones are the same setup. It does not keep the agent alive, so a task may hold it.
#[derive(Clone)]
pub struct SessionSetup(Arc<Parts>);

struct Parts {
    agent: Arc<v1::InitializeResponse>,
    is_local: bool,
    request: v1::NewSessionRequest,
    servers: Mutex<Vec<v1::McpServer>>,
    context: Mutex<Option<Context>>,
    /// Nothing is ever sent: the setup ends when its [`SetupGuard`] drops the sender.
    guard: watch::Receiver<()>,
}

impl SessionSetup {
    /// The answer to `initialize` of the agent that gets this setup.
    pub fn agent(&self) -> &v1::InitializeResponse {
        &self.0.agent
    }

    /// Whether the agent [is on this machine](crate::Connector::agent_is_local), and so can run its
    /// programs and reach its loopback ports.
    pub fn is_local(&self) -> bool {
        self.0.is_local
    }

    /// The folders, MCP servers and system prompt that the app gave, whatever the method.
    pub fn request(&self) -> &v1::NewSessionRequest {
        &self.0.request
    }

    /// Adds a server to this setup alone. It is sent as it is, so choose a transport that
    /// [the agent](Self::agent) has. Once the hook has returned, this has no effect.
    pub fn add_mcp_server(&self, server: impl Into<v1::McpServer>) {
        lock(&self.0.servers).push(server.into());
    }

    /// The session, once it has an id: when a load or a resume is sent, or `session/new` is
    /// answered. Ask each time, since a refused load gives a session a new context.
    pub fn context(&self) -> Option<Context> {
        lock(&self.0.context).clone()
    }

    /// Resolves once this setup is no longer in force: it failed, another took its place, the
    /// session was closed or the agent ended.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut guard = self.0.guard.clone();
        async move { while guard.changed().await.is_ok() {} }
    }
}

impl fmt::Debug for SessionSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionSetup")
            .field("context", &self.context())
            .finish_non_exhaustive()
    }
}

/// The library's end of a [`SessionSetup`]. Dropping it ends the setup.
pub(crate) struct SetupGuard {
    setup: SessionSetup,
    _in_force: watch::Sender<()>,
}

impl SetupGuard {
    pub(crate) fn new(
        agent: Arc<v1::InitializeResponse>,
        is_local: bool,
        request: v1::NewSessionRequest,
    ) -> Self {
        let (_in_force, guard) = watch::channel(());
        let setup = SessionSetup(Arc::new(Parts {
            agent,
            is_local,
            request,
            servers: Mutex::default(),
            context: Mutex::default(),
            guard,
        }));
        Self { setup, _in_force }
    }

    pub(crate) fn setup(&self) -> SessionSetup {
        self.setup.clone()
    }

    pub(crate) fn take_servers(&self) -> Vec<v1::McpServer> {
        std::mem::take(&mut lock(&self.setup.0.servers))
    }

    pub(crate) fn set_context(&self, cx: Context) {
        *lock(&self.setup.0.context) = Some(cx);
    }
}
