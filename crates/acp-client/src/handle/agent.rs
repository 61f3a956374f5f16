//! A connection to an agent.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Weak};

use acp_types::{Notification, Request, v1};
use futures_util::future::BoxFuture;

use super::defaults;
use crate::app::registered::Registered;
use crate::calls::open::{self, Method, Purpose, carry};
use crate::calls::{close, restore, start};
use crate::connection::Connection;
use crate::run::Run;
use crate::run::launch::Launcher;
use crate::scope::Origin;
use crate::{Capability, Error, Result, Session, gate};

/// Held by the app's handles alone, so that the last of them ends the agent.
pub(crate) struct Owner(pub(crate) Arc<Connection>);

impl Owner {
    pub(crate) fn new(app: Registered, launcher: Launcher) -> Arc<Self> {
        Arc::new_cyclic(|owner: &Weak<Self>| {
            let origin = Origin {
                owner: owner.clone() as Weak<dyn Any + Send + Sync>,
                name: app.name.clone(),
                entry: launcher.entry().cloned(),
            };
            Self(Arc::new(Connection::new(
                app,
                launcher,
                origin,
                restore::restore,
            )))
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Started here, since nothing says that the runtime will run our tasks again.
        if let Some(run) = self.0.close() {
            drop(run.end_process());
        }
    }
}

/// An initialized agent, from a [`Connector`](crate::Connector). Clones are the same connection.
///
/// The agent runs until [`close`](Self::close), or until the last connection, [`Session`] and
/// [`Turn`](crate::Turn) is dropped. If it ends by itself, the calls that were open fail with
/// [`Exited`](crate::ErrorKind::Exited), and the next call starts it again.
///
/// A call that needs a [`Capability`] which the agent lacks fails with
/// [`Unsupported`](crate::ErrorKind::Unsupported), and sends nothing. Dropping a call cancels it.
///
/// ```no_run
/// use acp_client::{AgentConnection, Capability, Result, Session, v1};
///
/// async fn latest_or_new(agent: &AgentConnection, cwd: &str) -> Result<Session> {
///     if agent.supports(Capability::ListSessions) && agent.supports(Capability::LoadSession) {
///         let stored = agent.list_sessions(v1::ListSessionsRequest::new().cwd(cwd)).await?;
///         if let Some(info) = stored.iter().max_by_key(|info| &info.updated_at) {
///             return agent.load_session(v1::LoadSessionRequest::new(&info.session_id, cwd)).await;
///         }
///     }
///     agent.new_session(v1::NewSessionRequest::new(cwd)).await
/// }
/// ```
#[derive(Clone)]
pub struct AgentConnection {
    owner: Arc<Owner>,
    meta: Option<Arc<v1::Meta>>,
}

impl AgentConnection {
    pub(crate) fn new(owner: Arc<Owner>) -> Self {
        Self { owner, meta: None }
    }

    pub(crate) fn connection(&self) -> &Arc<Connection> {
        &self.owner.0
    }

    pub(crate) fn meta(&self) -> Option<v1::Meta> {
        self.meta.as_deref().cloned()
    }

    /// A handle to the same connection whose calls carry `meta` as their `_meta`, unless they
    /// take a request that has its own. Sessions that are opened through it do not inherit it.
    #[must_use]
    pub fn with_meta(&self, meta: v1::Meta) -> Self {
        Self {
            owner: self.owner.clone(),
            meta: Some(Arc::new(meta)),
        }
    }

    /// The agent's latest answer to `initialize`. What an agent says of itself proves nothing.
    pub fn initialization(&self) -> Arc<v1::InitializeResponse> {
        // A handler can be given the connection before the first answer is in.
        let blank = || Arc::new(v1::InitializeResponse::new(v1::ProtocolVersion::V1));
        let answer = self.connection().table().initialization.clone();
        answer.unwrap_or_else(blank)
    }

    /// What to call the agent: its title, or else its name.
    pub fn name(&self) -> Option<String> {
        let info = self.initialization().agent_info.clone()?;
        Some(info.title.unwrap_or(info.name))
    }

    /// Whether the agent has advertised `capability`, and so whether to offer a button for it.
    pub fn supports(&self, capability: Capability) -> bool {
        capability.is_in(&self.initialization())
    }

    /// Whether the agent is running, so that a call need not restart it.
    pub fn is_connected(&self) -> bool {
        matches!(self.connection().table().usable_run(), Ok(Some(_)))
    }

    /// The id of a spawned agent's process, while it runs.
    pub fn process_id(&self) -> Option<u32> {
        let run = self.latest_run()?;
        let process = run.process.as_ref()?;
        process.exit().is_none().then(|| process.id())
    }

    /// The end of what a spawned agent has written to stderr since it last started.
    pub fn stderr_tail(&self) -> String {
        let tail = |run: Arc<Run>| Some(run.process.as_ref()?.stderr_tail());
        self.latest_run().and_then(tail).unwrap_or_default()
    }

    fn latest_run(&self) -> Option<Arc<Run>> {
        self.connection().table().run.clone()
    }

    /// Starts a session.
    ///
    /// Folders must be absolute. MCP servers on a transport that the agent lacks are left out,
    /// and [`Session::skipped_mcp_servers`] names them. Pass on a stdio server that came from a
    /// project's files only once the user has approved it: the agent will run it.
    ///
    /// # Errors
    ///
    /// [`AuthRequired`](crate::ErrorKind::AuthRequired) if the user has to [sign in](Self::authenticate)
    /// first. Some agents say so only at the first prompt.
    pub async fn new_session(&self, request: v1::NewSessionRequest) -> Result<Session> {
        self.create(request, None).await
    }

    /// Like the other long calls, it is boxed so that it is compiled here, and not wherever an app awaits it.
    pub(super) fn create(
        &self,
        mut request: v1::NewSessionRequest,
        continues: Option<v1::SessionId>,
    ) -> BoxFuture<'_, Result<Session>> {
        Box::pin(async move {
            request.meta = request.meta.or_else(|| self.meta());
            let (id, serial) = open::create(self.connection(), request, continues).await?;
            defaults::apply(self.handle(id, serial), self.connection().launcher.entry()).await
        })
    }

    /// Opens a stored session, and returns once the app has had its history as updates that are
    /// marked [`is_replay`](crate::Context::is_replay).
    ///
    /// Give the `cwd` and system prompt that the session had, and all the additional directories
    /// and MCP servers that it should have now. It needs [`Capability::LoadSession`].
    ///
    /// While another process holds the session's lease, the load is
    /// [retried](crate::Limits::lease_wait).
    pub async fn load_session(&self, request: v1::LoadSessionRequest) -> Result<Session> {
        let id = request.session_id.clone();
        let request = carry!(request request => v1::NewSessionRequest::new(""));
        self.attach(id, request, Method::Load).await
    }

    /// Like [`load_session`](Self::load_session), without the history. It needs
    /// [`Capability::ResumeSession`].
    pub async fn resume_session(&self, request: v1::ResumeSessionRequest) -> Result<Session> {
        let id = request.session_id.clone();
        let request = carry!(request request => v1::NewSessionRequest::new(""));
        self.attach(id, request, Method::Resume).await
    }

    fn attach(
        &self,
        id: v1::SessionId,
        mut request: v1::NewSessionRequest,
        method: Method,
    ) -> BoxFuture<'_, Result<Session>> {
        Box::pin(async move {
            request.meta = request.meta.or_else(|| self.meta());
            let connection = self.connection();
            if method == Method::Load {
                connection.order.refuse_if_current()?;
            }
            let run = start::running(connection).await?;
            let serial =
                open::attach(connection, &run, &id, request, method, Purpose::Open).await?;
            Ok(self.handle(id, serial))
        })
    }

    /// The open session of this id, such as one that an event or a web view names.
    pub fn session(&self, id: &v1::SessionId) -> Option<Session> {
        let table = self.connection().table();
        let entry = table
            .sessions
            .get(id)
            .filter(|entry| entry.life.is_open())?;
        (!table.closed).then(|| self.handle(id.clone(), entry.serial))
    }

    pub(super) fn handle(&self, id: v1::SessionId, serial: u64) -> Session {
        Session::new(Self::new(self.owner.clone()), id, serial)
    }

    /// Deletes a stored session, which closes it here if it is open. It needs
    /// [`Capability::DeleteSession`].
    pub async fn delete_session(
        &self,
        id: impl Into<v1::SessionId>,
    ) -> Result<v1::DeleteSessionResponse> {
        let mut request = v1::DeleteSessionRequest::new(id);
        request.meta = self.meta();
        close::delete(self.connection(), request).await
    }

    /// Sends an extension request. Its method starts with `_`, unless a draft of the protocol has it.
    ///
    /// # Errors
    ///
    /// [`Remote`](crate::ErrorKind::Remote) with the code -32601 if the agent does not know it, and
    /// [`Misuse`](crate::ErrorKind::Misuse) for a method of the protocol itself.
    pub async fn request<R: Request>(&self, request: R) -> Result<R::Response> {
        let run = self.run_for_extension(R::METHOD).await?;
        let call = run.prepare(&request).send();
        run.answer(call).await
    }

    /// Sends an extension notification, once there is room for it.
    pub async fn notify<N: Notification>(&self, notification: N) -> Result<()> {
        let run = self.run_for_extension(N::METHOD).await?;
        run.settle(run.peer.notify(notification).await).await
    }

    async fn run_for_extension(&self, method: &str) -> Result<Arc<Run>> {
        if !gate::is_extension(method) {
            return Err(Error::misuse(format!(
                "`{method}` is no extension; use the method that this library has for it"
            )));
        }
        start::running(self.connection()).await
    }

    /// Ends the connection for all its handles, and returns once the agent's whole process tree
    /// is gone. The agent first gets [time to save](crate::Limits::shutdown_grace).
    pub async fn close(&self) {
        match self.connection().close() {
            // The peer would wait for the handler that is calling.
            Some(run) if self.connection().order.is_current() => run.end_process().await,
            Some(run) => run.finish().await,
            None => {}
        }
    }
}

impl fmt::Debug for AgentConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sessions, subagents) = {
            let table = self.connection().table();
            (table.sessions.len(), table.subagents.len())
        };
        f.debug_struct("AgentConnection")
            .field("name", &self.name())
            .field("connected", &self.is_connected())
            .field("sessions", &sessions)
            .field("subagents", &subagents)
            .finish_non_exhaustive()
    }
}
