//! Two real clients on one shared session, each link judged by the harness.

use std::sync::{Arc, Mutex};

use acp_agent::{Agent, FileStore, Result, Server, Setup, Transport, Turn, async_trait, unique_id};
use acp_client::v1::*;
use acp_client::{AgentConnection, Client, Connector, Context, RpcError};
use acp_conformance::{Check, Outcome};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Asks in every turn, and then starts one of its own if the prompt was "follow up".
struct Asker;

async fn ask(turn: Turn) -> Result<StopReason> {
    turn.say("May I?").await?;
    let mut tool = turn
        .tool_call(ToolCall::new(unique_id(), "Deploy").name("deploy"))
        .await?;
    tool.ask().await?;
    tool.complete().await.map(|()| StopReason::EndTurn)
}

#[async_trait]
impl Agent for Asker {
    type Session = ();

    async fn new_session(&self, _: Setup, _: NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
        if request.text() == "follow up" {
            let session = turn.session().clone();
            tokio::spawn(async move { session.start_turn(ask).await });
            return Ok(PromptResponse::end_turn());
        }
        ask(turn).await.map(Into::into)
    }
}

type Question = tokio::sync::oneshot::Sender<()>;

/// Hands each question to the test, which allows it by answering.
struct Screen(UnboundedSender<Question>);

#[async_trait]
impl Client for Screen {
    async fn session_update(&self, _: Context, _: SessionNotification) {}

    async fn request_permission(
        &self,
        _: Context,
        _: RequestPermissionRequest,
    ) -> Result<RequestPermissionResponse, RpcError> {
        let (question, answer) = tokio::sync::oneshot::channel();
        self.0.send(question).unwrap();
        answer.await.unwrap();
        Ok(RequestPermissionResponse::selected("allow"))
    }
}

struct Device {
    agent: AgentConnection,
    questions: UnboundedReceiver<Question>,
    transcript: Arc<Mutex<String>>,
}

impl Device {
    async fn connect(server: &Server<Asker>) -> Self {
        let (near, far) = Transport::pair();
        tokio::spawn(server.clone().serve(far));
        let (asked, questions) = unbounded_channel();
        let transcript = Arc::<Mutex<String>>::default();
        let lines = transcript.clone();
        let near = near.tap(move |direction, line| {
            let from = if direction == acp_agent::Direction::Incoming {
                "agent"
            } else {
                "client"
            };
            let message = String::from_utf8_lossy(line);
            *lines.lock().unwrap() += &format!("{{\"from\":\"{from}\",\"message\":{message}}}\n");
        });
        let connector = Connector::new(Implementation::new("device", "1"), Screen(asked));
        Self {
            agent: connector.all_questions().connect(near).await.unwrap(),
            questions,
            transcript,
        }
    }

    async fn question(&mut self) -> Question {
        self.questions.recv().await.unwrap()
    }
}

#[tokio::test]
async fn each_link_of_a_shared_session_passes_a_strict_check() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::new(Implementation::new("asker", "1"), Asker).accept_mcp_http();
    let server = server
        .store(FileStore::open(folder.path()).unwrap())
        .share_sessions();
    let (mut editor, mut phone) = (
        Device::connect(&server).await,
        Device::connect(&server).await,
    );

    // The phone attaches in mid-turn, and decides.
    let on_editor = editor
        .agent
        .new_session(NewSessionRequest::new(folder.path()))
        .await
        .unwrap();
    let turn = on_editor.prompt("one");
    let mut withdrawn = editor.question().await;
    let load = LoadSessionRequest::new(on_editor.id(), folder.path());
    let on_phone = phone.agent.load_session(load).await.unwrap();
    assert!(on_phone.is_busy());
    phone.question().await.send(()).unwrap();
    assert_eq!(turn.await.unwrap().stop_reason, StopReason::EndTurn);
    withdrawn.closed().await;

    // The editor cancels the phone's turn.
    let turn = on_phone.prompt("two");
    let _open = (editor.question().await, phone.question().await);
    on_editor.cancel();
    assert_eq!(turn.await.unwrap().stop_reason, StopReason::Cancelled);

    // The agent starts a turn, which the editor decides.
    on_phone.prompt("follow up").await.unwrap();
    let _open = phone.question().await;
    editor.question().await.send(()).unwrap();
    for session in [on_editor, on_phone] {
        session.idle().await.unwrap();
        session.close().await.unwrap();
    }

    for device in [editor, phone] {
        let transcript = device.transcript.lock().unwrap().clone();
        let report = Check::new()
            .read("link", transcript.as_bytes())
            .unwrap()
            .report();
        let mut outcomes = report.rules().iter().map(|rule| rule.outcome());
        assert!(
            !outcomes.any(|it| matches!(it, Outcome::Fail | Outcome::Warn)),
            "{report}\n{transcript}"
        );
    }
}
