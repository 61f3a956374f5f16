//! The connection to one server, on any transport and in any revision of MCP.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_agent::SessionHandle;
use acp_process::{Process, ProcessOptions};
use acp_types::v1::{McpServer, McpServerStdio};
use rmcp::model::{ProtocolVersion, SubscriptionFilter, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::{ClientHandler, Peer, RoleClient};
use tokio::{sync::Notify, task::JoinSet, time::timeout};

use super::{BoxError, McpOptions, McpTool, Secrets, http, over_acp::OverAcp, sse::Sse};
use crate::lock;

/// How long a stdio server has to exit by itself once its input is closed.
const EXIT_GRACE: Duration = Duration::from_millis(500);
/// The shortest time between two listings, however often a server announces a change.
const RELIST_PAUSE: Duration = Duration::from_millis(100);

type Service = RunningService<RoleClient, Changes>;

pub(super) struct Connection {
    name: Arc<str>,
    service: Service,
    tools: Arc<Mutex<Vec<Tool>>>,
    secrets: Secrets,
    _watchers: JoinSet<()>,
    _process: Option<Process>,
}

impl Connection {
    pub(super) async fn open(
        session: &SessionHandle,
        server: &McpServer,
        options: &McpOptions,
    ) -> Result<Self, BoxError> {
        let opening = async {
            let (service, _process) = match start(session, server, options, either_revision()).await
            {
                // Some old servers exit, or answer with an HTTP error, at a method they do not know.
                Err(_) if !matches!(server, McpServer::Unknown(_) | McpServer::Sse(_)) => {
                    start(session, server, options, ClientLifecycleMode::Initialize).await?
                }
                started => started?,
            };
            let mut connection = Self {
                name: server.name().into(),
                service,
                tools: Arc::default(),
                secrets: Secrets::of(server),
                _watchers: JoinSet::new(),
                _process,
            };
            // Over ACP, a subscription's events are notifications that the agent does not serve.
            connection
                .list_tools(!matches!(server, McpServer::Unknown(_)))
                .await?;
            Ok(connection)
        };
        let opened = timeout(options.connect_timeout, opening).await;
        opened.map_err(|_| format!("no answer in {:?}", options.connect_timeout))?
    }

    /// Lists them now, and again whenever the server announces a change.
    async fn list_tools(&mut self, may_subscribe: bool) -> Result<(), BoxError> {
        let peer = self.service.peer().clone();
        let info = peer.peer_info();
        let Some(info) = info.filter(|info| info.capabilities.tools.is_some()) else {
            return Ok(());
        };
        let changed = self.service.service().0.clone();
        let announces = info
            .capabilities
            .tools
            .as_ref()
            .and_then(|it| it.list_changed);
        if may_subscribe && announces == Some(true) && !info.protocol_version.has_initialize() {
            self._watchers
                .spawn(subscribe(peer.clone(), changed.clone()));
        }
        let listed = peer.list_all_tools().await?;
        *lock(&self.tools) = listed;
        let tools = self.tools.clone();
        self._watchers.spawn(async move {
            loop {
                changed.notified().await;
                if let Ok(listed) = peer.list_all_tools().await {
                    *lock(&tools) = listed;
                }
                tokio::time::sleep(RELIST_PAUSE).await;
            }
        });
        Ok(())
    }

    pub(super) fn tools(&self) -> Vec<McpTool> {
        let (name, peer, secrets) = (&self.name, self.service.peer(), &self.secrets);
        let tool =
            |tool: &Tool| McpTool::new(name.clone(), tool.clone(), peer.clone(), secrets.clone());
        lock(&self.tools).iter().map(tool).collect()
    }
}

/// Hears that the server's tools have changed.
#[derive(Default)]
pub(super) struct Changes(Arc<Notify>);

impl ClientHandler for Changes {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

/// Since 2026-07-28, a server announces changes only to those who ask.
async fn subscribe(peer: Peer<RoleClient>, changed: Arc<Notify>) {
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    if let Ok(mut subscription) = peer.listen(filter).await {
        // A change may have come between the first listing and now.
        changed.notify_one();
        while let Ok(Some(_)) = subscription.next().await {
            changed.notify_one();
        }
    }
}

fn either_revision() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    }
}

async fn start(
    session: &SessionHandle,
    server: &McpServer,
    options: &McpOptions,
    mode: ClientLifecycleMode,
) -> Result<(Service, Option<Process>), BoxError> {
    let changes = Changes::default();
    let service = match server {
        McpServer::Stdio(stdio) => {
            let (mut command, supervision) = command(session, stdio, Secrets::of(server), options);
            let spawned = Process::spawn(&mut command, supervision);
            let program = stdio.command.display();
            let (process, input, output) =
                spawned.map_err(|error| format!("cannot start {program}: {error}"))?;
            return match changes.serve_with_lifecycle((output, input), mode).await {
                Ok(service) => Ok((service, Some(process))),
                Err(error) => Err(blame_exit(process, error).await),
            };
        }
        McpServer::Http(server) => {
            let transport = http::streamable(&server.url, &server.headers)?;
            changes.serve_with_lifecycle(transport, mode).await?
        }
        // This transport was withdrawn before `server/discover` came.
        McpServer::Sse(server) => {
            let transport = Sse::open(&server.url, &server.headers).await?;
            changes
                .serve_with_lifecycle(transport, ClientLifecycleMode::Initialize)
                .await?
        }
        other => {
            let transport = OverAcp::new(session, other).ok_or("its transport is unknown")?;
            let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
            let mode = ClientLifecycleMode::Discover { preferred_versions };
            changes.serve_with_lifecycle(transport, mode).await?
        }
    };
    Ok((service, None))
}

fn command(
    session: &SessionHandle,
    server: &McpServerStdio,
    secrets: Secrets,
    options: &McpOptions,
) -> (Command, ProcessOptions) {
    let mut command = Command::new(&server.command);
    command.args(&server.args).current_dir(session.cwd());
    for name in &options.withheld {
        command.env_remove(name);
    }
    command.envs(server.env.iter().map(|it| (&it.name, &it.value)));
    let mut supervision = ProcessOptions::new().grace(EXIT_GRACE);
    if let Some(listener) = options.on_stderr.clone() {
        let name = server.name.clone();
        supervision = supervision.on_stderr(move |line| listener(&name, &secrets.hide(line)));
    }
    (command, supervision)
}

/// A server that fails at its start says why on stderr, which tells more than a closed pipe.
async fn blame_exit(process: Process, error: impl Into<BoxError>) -> BoxError {
    let exit = process.close().await;
    let stderr = process.stderr_tail();
    match (
        exit.code(),
        stderr.lines().rfind(|line| !line.trim().is_empty()),
    ) {
        (Some(1..), Some(last)) => format!("it ended with {exit}: {last}").into(),
        (Some(1..), None) => format!("it ended with {exit}").into(),
        _ => error.into(),
    }
}
