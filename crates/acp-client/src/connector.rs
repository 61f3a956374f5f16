//! What the app offers an agent, and the start of a connection.

use std::collections::HashMap;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use acp_peer::{Direction, Reply, Transport};
use acp_types::{Notification, Request, RpcError, v1};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::app::registered::{Registered, ServeRequest, TakeNotification};
use crate::calls::start;
use crate::gate;
use crate::handle::agent::Owner;
use crate::run::launch::Launcher;
use crate::{
    AgentCommand, AgentConnection, Client, Context, Elicitations, FileSystem, Limits, Result,
    SessionSetup, Terminals,
};

/// Describes a client, and connects it to agents.
///
/// Capabilities come from registration, so the agent is never told of one that is not served. A
/// connector can start any number of agents, which then share its handlers.
///
/// ```no_run
/// use acp_client::{AgentEntry, Connector, LocalFiles, LocalTerminals, v1};
///
/// # async fn run(client: impl acp_client::Client) -> acp_client::Result<()> {
/// let agent = Connector::new(v1::Implementation::new("my-app", "1.0.0"), client)
///     .file_system(LocalFiles::new())
///     .terminals(LocalTerminals::new())
///     .spawn(AgentEntry::preset("gemini").expect("a built-in preset"))
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Connector(Registered);

impl Connector {
    /// A client named by `info` that offers nothing beyond updates and permissions.
    pub fn new(info: v1::Implementation, client: impl Client) -> Self {
        Self::of(info, Arc::new(client))
    }

    fn of(info: v1::Implementation, client: Arc<dyn Client>) -> Self {
        Self(Registered {
            offer: Arc::new(v1::InitializeRequest::new(v1::ProtocolVersion::V1).client_info(info)),
            limits: Limits::default(),
            client,
            file_reader: None,
            file_writer: None,
            terminals: None,
            forms: None,
            urls: None,
            sign_in: None,
            requests: HashMap::new(),
            notifications: HashMap::new(),
            setup_hooks: Vec::new(),
            name: None,
            all_questions: false,
            agent_is_local: None,
            on_stderr: None,
            tap: None,
        })
    }

    /// Lets the agent read files, and write them if `files` [is writable](FileSystem::is_writable).
    pub fn file_system(mut self, files: impl FileSystem) -> Self {
        let files: Arc<dyn FileSystem> = Arc::new(files);
        self.0.file_writer = files.is_writable().then(|| files.clone());
        self.0.file_reader = Some(files);
        self
    }

    /// Lets the agent run commands.
    pub fn terminals(mut self, terminals: impl Terminals) -> Self {
        self.0.terminals = Some(Arc::new(terminals));
        self
    }

    /// Lets the agent ask the user to fill in a form.
    pub fn form_elicitation(mut self, forms: impl Elicitations) -> Self {
        self.0.forms = Some(Arc::new(forms));
        self
    }

    /// Lets the agent ask the user to visit a web page.
    pub fn url_elicitation(mut self, urls: impl Elicitations) -> Self {
        self.0.urls = Some(Arc::new(urls));
        self
    }

    /// Lets the agent offer a sign-in that runs in a terminal.
    ///
    /// [`AgentConnection::authenticate`] gives `run` the agent's command, with the method's
    /// arguments and environment added. Run it where the user can type, and return its status.
    /// This is advertised only to an agent that was [spawned](Self::spawn).
    ///
    /// ```
    /// # fn add(connector: acp_client::Connector) -> acp_client::Connector {
    /// connector.terminal_auth(|command| async {
    ///     tokio::process::Command::from(command).kill_on_drop(true).status().await
    /// })
    /// # }
    /// ```
    pub fn terminal_auth<F>(mut self, run: impl Fn(Command) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<ExitStatus>> + Send + 'static,
    {
        self.0.sign_in = Some(Arc::new(move |command| run(command).boxed()));
        self
    }

    /// Says that the app shows `notice` updates. No severity may fail or stop anything.
    pub fn notices(mut self) -> Self {
        self.session_capabilities().notices.get_or_insert_default();
        self
    }

    /// Says that the app shows the updates that report a compaction of the context.
    pub fn compaction(mut self) -> Self {
        let session = self.session_capabilities();
        session.compaction.get_or_insert_default();
        self
    }

    /// Says that the app shows config options that are switches.
    pub fn boolean_options(mut self) -> Self {
        let session = self.session_capabilities();
        let options = session.config_options.get_or_insert_default();
        options.boolean.get_or_insert_default();
        self
    }

    /// Says that the app shows several plans at once, by `plan_update` and `plan_removed`.
    pub fn plan_updates(mut self) -> Self {
        self.capabilities().plan.get_or_insert_default();
        self
    }

    /// Says that the app shows the sessions that an agent starts by itself.
    /// [`Subagent`](crate::Subagent) lists what that takes.
    pub fn subagents(mut self) -> Self {
        self.capabilities().subagents.get_or_insert_default();
        self
    }

    /// Gives the agent a `name` in each [`Event`](crate::Event), and has it report all that a UI
    /// draws, so that a [`Model`](crate::Model) needs nothing else.
    ///
    /// Each agent needs a name of its own, the same each time that the app runs. So call this on a
    /// clone: `connector.clone().report_as("codex").spawn(entry)`.
    pub fn report_as(mut self, name: impl Into<String>) -> Self {
        self.0.name = Some(name.into());
        self
    }

    /// Asks an agent that shares its sessions for the questions of every turn, as a product's own
    /// window would. Otherwise those of another client's turn come only if this one attaches while
    /// it runs, or nobody else is left to answer.
    pub fn all_questions(mut self) -> Self {
        self.0.all_questions = true;
        self
    }

    /// Serves the extension request `R`. Announce it in [`capabilities_meta`](Self::capabilities_meta).
    ///
    /// # Panics
    ///
    /// If `R` is a method of the protocol itself.
    pub fn extension<R, F>(
        mut self,
        serve: impl Fn(Context, R) -> F + Send + Sync + 'static,
    ) -> Self
    where
        R: Request,
        F: Future<Output = Result<R::Response, RpcError>> + Send + 'static,
    {
        assert!(
            gate::is_extension(R::METHOD),
            "`{}` is no extension",
            R::METHOD
        );
        let serve = Arc::new(serve);
        let serve: Arc<ServeRequest> = Arc::new(move |cx, request| {
            let (serve, params) = (serve.clone(), request.params()?);
            Ok(Reply::future(async move { serve(cx, params).await }))
        });
        self.0.requests.insert(R::METHOD, serve);
        self
    }

    /// Takes the extension notification `N`, in order with the updates.
    ///
    /// # Panics
    ///
    /// If `N` is a method of the protocol itself.
    pub fn extension_notification<N, F>(
        mut self,
        take: impl Fn(Context, N) -> F + Send + Sync + 'static,
    ) -> Self
    where
        N: Notification,
        F: Future<Output = ()> + Send + 'static,
    {
        assert!(
            gate::is_extension(N::METHOD),
            "`{}` is no extension",
            N::METHOD
        );
        let take = Arc::new(take);
        let take: Arc<TakeNotification> = Arc::new(move |cx, note| {
            let (take, params) = (take.clone(), note.params()?);
            Ok(async move { take(cx, params).await }.boxed())
        });
        self.0.notifications.insert(N::METHOD, take);
        self
    }

    /// Awaits `hook` before each `session/new`, load and resume, those of a restore included, so
    /// that it can add MCP servers which last as long as that setup. Several hooks run in the order
    /// of their registration. An error fails the call, and nothing is sent.
    ///
    /// ```
    /// # use acp_client::{Connector, v1};
    /// # fn add(connector: Connector) -> Connector {
    /// connector.on_session_setup(|setup| async move {
    ///     if setup.is_local() {
    ///         setup.add_mcp_server(v1::McpServerStdio::new("notes", "/opt/my-app/notes"));
    ///     }
    ///     Ok(())
    /// })
    /// # }
    /// ```
    pub fn on_session_setup<F>(
        mut self,
        hook: impl Fn(SessionSetup) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let hook = Arc::new(move |setup| hook(setup).boxed());
        self.0.setup_hooks.push(hook);
        self
    }

    /// Says whether agents run on this machine, and so can use its files, programs and ports. By default those
    /// that are [spawned](Self::spawn) do and no others, which is wrong for `ssh host agent`, or for
    /// an agent in this process.
    pub fn agent_is_local(mut self, is_local: bool) -> Self {
        self.0.agent_is_local = Some(is_local);
        self
    }

    /// Sets the `_meta` of the `initialize` request. Keep credentials out of any `_meta`.
    pub fn meta(mut self, meta: v1::Meta) -> Self {
        Arc::make_mut(&mut self.0.offer).meta = Some(meta);
        self
    }

    /// Sets the `_meta` of the client's capabilities, where extensions are announced.
    pub fn capabilities_meta(mut self, meta: v1::Meta) -> Self {
        self.capabilities().meta = Some(meta);
        self
    }

    /// Calls `listener` with each line of a spawned agent's stderr. It must not block.
    pub fn on_stderr(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.0.on_stderr = Some(Arc::new(listener));
        self
    }

    /// Shows `observer` each line in either direction, across restarts. It must not block. The
    /// lines hold the conversation and the secrets of MCP servers.
    pub fn tap(mut self, observer: impl Fn(Direction, &[u8]) + Send + Sync + 'static) -> Self {
        self.0.tap = Some(Arc::new(observer));
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits;
        self
    }

    /// Starts an agent as a child process and initializes it. If it ends, the next call that
    /// needs it starts it again.
    ///
    /// # Errors
    ///
    /// [`CommandNotFound`](crate::ErrorKind::CommandNotFound), [`Start`](crate::ErrorKind::Start),
    /// [`Exited`](crate::ErrorKind::Exited), [`Timeout`](crate::ErrorKind::Timeout) or
    /// [`VersionMismatch`](crate::ErrorKind::VersionMismatch). The process is ended.
    pub async fn spawn(&self, command: impl Into<AgentCommand>) -> Result<AgentConnection> {
        self.start(Launcher::Process(command.into())).await
    }

    /// Initializes the agent at the other end of `transport`. The connection ends with it.
    pub async fn connect(&self, transport: Transport) -> Result<AgentConnection> {
        self.start(Launcher::Once(Mutex::new(Some(transport))))
            .await
    }

    /// Like [`connect`](Self::connect), but when the transport ends, `dial` is asked for another
    /// and sessions are restored, as after the restart of a process.
    ///
    /// If the agent shares its sessions, that happens without waiting for a call, and `dial` is
    /// tried for the whole [`redial_window`](Limits::redial_window), unless it fails with
    /// `PermissionDenied` or `InvalidInput`.
    pub async fn connect_with<F>(
        &self,
        dial: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<AgentConnection>
    where
        F: Future<Output = io::Result<Transport>> + Send + 'static,
    {
        let dial = Box::new(move || dial().boxed());
        self.start(Launcher::Dial(dial)).await
    }

    fn start(&self, launcher: Launcher) -> BoxFuture<'static, Result<AgentConnection>> {
        let owner = Owner::new(self.0.clone(), launcher);
        Box::pin(async move {
            start::running(&owner.0).await?;
            Ok(AgentConnection::new(owner))
        })
    }

    fn capabilities(&mut self) -> &mut v1::ClientCapabilities {
        &mut Arc::make_mut(&mut self.0.offer).client_capabilities
    }

    fn session_capabilities(&mut self) -> &mut v1::ClientSessionCapabilities {
        self.capabilities().session.get_or_insert_default()
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector")
            .field("offer", &self.0.offer(true))
            .field("limits", &self.0.limits)
            .finish_non_exhaustive()
    }
}
