//! An agent that calls the tool which its prompt names, and an app that drives it.

use std::sync::{Arc, Mutex};

use acp_agent::{
    Agent, CloseSession, FileStore, Result, Server, Setup, Transport, Turn, async_trait, v1::*,
};
use acp_client::{AgentConnection, Client, Connector, Context, RpcError, Session};
use acp_mcp::{AppTools, McpOptions, McpServers};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinHandle;

/// What both ends have seen.
#[derive(Default)]
pub(crate) struct Rig {
    pub(crate) options: McpOptions,
    /// The agent takes only stdio servers.
    pub(crate) is_plain: bool,
    /// The agent is told of servers, and leaves them alone.
    pub(crate) is_idle: bool,
    /// The servers of every setup so far.
    pub(crate) servers: Mutex<Vec<McpServer>>,
    pub(crate) failures: Mutex<Vec<String>>,
    pub(crate) said: Mutex<String>,
    pub(crate) agent: Mutex<Option<JoinHandle<std::io::Result<()>>>>,
    pub(crate) folder: Folder,
}

pub(crate) struct Folder(pub(crate) TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

struct Caller(Arc<Rig>);

#[async_trait]
impl Agent for Caller {
    type Session = McpServers;

    async fn new_session(&self, setup: Setup, request: NewSessionRequest) -> Result<McpServers> {
        self.0
            .servers
            .lock()
            .unwrap()
            .extend(request.mcp_servers.clone());
        let servers = if self.0.is_idle {
            &[]
        } else {
            &request.mcp_servers[..]
        };
        let servers = McpServers::connect(setup.session(), servers, self.0.options.clone()).await;
        self.0
            .failures
            .lock()
            .unwrap()
            .extend(servers.failures().iter().map(ToString::to_string));
        Ok(servers)
    }

    /// The prompt is `NAME ARGUMENTS`, or anything else for the list of tools.
    async fn prompt(
        &self,
        servers: &McpServers,
        turn: Turn,
        request: PromptRequest,
    ) -> Result<PromptResponse> {
        let (tools, prompt) = (servers.tools(), request.text());
        let said = match prompt.split_once(' ') {
            Some((name, arguments)) => {
                let tool = tools
                    .iter()
                    .find(|it| it.name() == name)
                    .ok_or("No such tool")?;
                // The app must stop a cancelled turn's call by itself.
                json!(tool.call(serde_json::from_str(arguments)?).await?)
            }
            None => tools
                .iter()
                .map(|it| json!([it.name(), it.description(), it.input_schema()]))
                .collect(),
        };
        turn.say(said.to_string()).await?;
        Ok(PromptResponse::end_turn())
    }
}

impl CloseSession for Caller {}

#[async_trait]
impl Client for Rig {
    async fn session_update(&self, _: Context, note: SessionNotification) {
        self.said
            .lock()
            .unwrap()
            .push_str(note.update.agent_text().unwrap_or_default());
    }

    async fn request_permission(
        &self,
        _: Context,
        _: RequestPermissionRequest,
    ) -> Result<RequestPermissionResponse, RpcError> {
        Ok(RequestPermissionResponse::cancelled())
    }
}

impl Rig {
    pub(crate) fn connector(self: &Arc<Self>, is_local: bool) -> Connector {
        Connector::new(Implementation::new("app", "1"), self.clone()).agent_is_local(is_local)
    }

    pub(crate) async fn dial(self: &Arc<Self>, connector: Connector) -> AgentConnection {
        #[allow(deprecated, reason = "these tests open no TLS connection")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let rig = self.clone();
        let dial = move || {
            let store = FileStore::open(rig.folder.0.path().join("state")).unwrap();
            let mut server = Server::new(Implementation::new("caller", "1"), Caller(rig.clone()))
                .store(store)
                .close_session();
            if !rig.is_plain {
                server = server.accept_mcp_http().accept_mcp_sse().accept_mcp_acp();
            }
            let (ours, theirs) = Transport::pair();
            *rig.agent.lock().unwrap() = Some(tokio::spawn(server.serve(theirs)));
            std::future::ready(Ok(ours))
        };
        connector.connect_with(dial).await.unwrap()
    }

    pub(crate) async fn open(&self, agent: &AgentConnection, servers: Vec<McpServer>) -> Session {
        let mut request = NewSessionRequest::new(self.folder.0.path());
        request.mcp_servers = servers;
        agent.new_session(request).await.unwrap()
    }

    pub(crate) async fn with_tools(self: &Arc<Self>, tools: &AppTools) -> Session {
        self.open(
            &self.dial(tools.offer_through(self.connector(true))).await,
            Vec::new(),
        )
        .await
    }

    pub(crate) async fn with_servers(self: &Arc<Self>, servers: Vec<McpServer>) -> Session {
        self.open(&self.dial(self.connector(true)).await, servers)
            .await
    }

    pub(crate) async fn ask(&self, session: &Session, prompt: &str) -> Value {
        self.said.lock().unwrap().clear();
        session.prompt(prompt).await.unwrap();
        serde_json::from_str(&self.said.lock().unwrap()).unwrap()
    }

    /// The text of a tool's output.
    pub(crate) async fn call(&self, session: &Session, prompt: &str) -> String {
        self.ask(session, prompt).await["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}
