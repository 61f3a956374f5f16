//! The client that drives the agent and remembers all that it says.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use acp_client::{AgentConnection, Client, Connector, Context, LocalFiles, LocalTerminals};
use acp_client::{RpcError, Session, async_trait, v1::*};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Notify;

use crate::server::{KEY, Reply, Server};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum User {
    Allows,
    Rejects,
    NeverAnswers,
    /// Allows, in a client that has no files and no terminals.
    HasNoTools,
}

pub(crate) struct Editor {
    pub(crate) server: Arc<Server>,
    /// Signalled by each update of the answer's text, and by each question.
    pub(crate) prompted: Notify,
    user: User,
    folder: TempDir,
    updates: Mutex<Vec<Value>>,
    questions: Mutex<Vec<Value>>,
    /// The wire in both directions, and the agent's log.
    output: Mutex<String>,
}

#[async_trait]
impl Client for Editor {
    async fn session_update(&self, _: Context, note: SessionNotification) {
        if let SessionUpdate::AgentMessageChunk(_) = note.update {
            self.prompted.notify_one();
        }
        self.updates.lock().unwrap().push(json!(note.update));
    }

    async fn request_permission(
        &self,
        _: Context,
        request: RequestPermissionRequest,
    ) -> Result<RequestPermissionResponse, RpcError> {
        self.questions
            .lock()
            .unwrap()
            .push(json!(request.tool_call));
        self.prompted.notify_one();
        let kind = match self.user {
            User::Allows | User::HasNoTools => PermissionOptionKind::AllowOnce,
            User::Rejects => PermissionOptionKind::RejectOnce,
            User::NeverAnswers => std::future::pending().await,
        };
        let option = request.option(kind).unwrap().option_id.clone();
        Ok(RequestPermissionResponse::selected(option))
    }
}

impl Editor {
    pub(crate) async fn new(user: User, replies: impl IntoIterator<Item = Reply>) -> Arc<Self> {
        let editor = Self {
            server: Server::start(replies).await,
            prompted: Notify::new(),
            user,
            folder: TempDir::new().unwrap(),
            updates: Mutex::default(),
            questions: Mutex::default(),
            output: Mutex::default(),
        };
        std::fs::create_dir(editor.project()).unwrap();
        Arc::new(editor)
    }

    pub(crate) fn project(&self) -> PathBuf {
        self.folder.path().join("project")
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_llm-agent"));
        command.arg("--state").arg(self.folder.path().join("state"));
        command.env("OPENAI_BASE_URL", format!("{}/v1", self.server.url));
        command
            .env("OPENAI_API_KEY", KEY)
            .env("OPENAI_MODEL", "small");
        command
    }

    /// Starts the agent, with `env` in place of the usual values.
    pub(crate) async fn start(self: &Arc<Self>, env: &[(&str, &str)]) -> AgentConnection {
        let (wire, log) = (self.clone(), self.clone());
        let mut connector = Connector::new(Implementation::new("editor", "1"), self.clone())
            .notices()
            .tap(move |_, line| wire.note(&String::from_utf8_lossy(line)))
            .on_stderr(move |line| log.note(line));
        if self.user != User::HasNoTools {
            let with_files = connector.file_system(LocalFiles::new());
            connector = with_files.terminals(LocalTerminals::new());
        }
        let mut command = self.command();
        command.envs(env.iter().copied());
        connector.spawn(command).await.unwrap()
    }

    pub(crate) async fn session(self: &Arc<Self>) -> Session {
        self.session_with(&[], Vec::new()).await
    }

    pub(crate) async fn session_with(
        self: &Arc<Self>,
        env: &[(&str, &str)],
        mcp_servers: Vec<McpServer>,
    ) -> Session {
        let mut request = NewSessionRequest::new(self.project());
        request.mcp_servers = mcp_servers;
        self.start(env).await.new_session(request).await.unwrap()
    }

    pub(crate) fn updates(&self, kind: &str) -> Vec<Value> {
        let mut updates = self.updates.lock().unwrap().clone();
        updates.retain(|update| update["sessionUpdate"] == kind);
        updates
    }

    pub(crate) fn texts(&self, kind: &str) -> Vec<String> {
        let text = |chunk: &Value| chunk["content"]["text"].as_str().unwrap().to_owned();
        self.updates(kind).iter().map(text).collect()
    }

    pub(crate) fn last_tool_status(&self) -> Value {
        let mut updates = self.updates("tool_call_update").into_iter().rev();
        updates.find_map(|it| it.get("status").cloned()).unwrap()
    }

    pub(crate) fn questions(&self) -> Vec<Value> {
        self.questions.lock().unwrap().clone()
    }

    pub(crate) fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    /// The titles of the notices so far, one to a line.
    pub(crate) fn notices(&self) -> String {
        let title = |notice: &Value| format!("{}\n", notice["title"].as_str().unwrap());
        self.updates("notice").iter().map(title).collect()
    }

    pub(crate) fn stored_bytes(&self) -> u64 {
        let files = std::fs::read_dir(self.folder.path().join("state")).unwrap();
        files
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum()
    }

    /// Forgets what was seen so far.
    pub(crate) fn clear(&self) {
        self.updates.lock().unwrap().clear();
    }

    /// What outlasts a turn: the stored sessions, and what was shown or sent to the model.
    pub(crate) fn traces(&self) -> String {
        let files = std::fs::read_dir(self.folder.path().join("state")).unwrap();
        let stored = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
        let stored = String::from_iter(stored);
        assert!(stored.contains("\"saved\""), "nothing was stored");
        let shown = json!([*self.updates.lock().unwrap(), self.questions()]);
        format!("{stored}{shown}{}", json!(self.server.requests()))
    }

    fn note(&self, text: &str) {
        self.output.lock().unwrap().push_str(text);
    }
}

pub(crate) async fn ask(session: &Session, prompt: &str) -> StopReason {
    session.prompt(prompt).await.unwrap().stop_reason
}

/// The message of the error in which the turn ends.
pub(crate) async fn refusal(session: &Session, prompt: &str) -> String {
    let error = session.prompt(prompt).await.unwrap_err();
    error.remote().unwrap().message().to_owned()
}
