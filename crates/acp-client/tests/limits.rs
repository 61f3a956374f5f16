//! Each default limit, passed by far, in a process whose memory and processor time are capped.
//! Past each comes a clear refusal, and the connection goes on.
#![cfg(target_os = "linux")]

use acp_agent::{Agent, Server, Setup, Transport, Turn, async_trait};
use acp_client::{Connector, Event, LocalTerminals, v1};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};

/// The cases share the process's caps, so they run one after another.
#[tokio::test]
async fn past_each_limit_comes_a_refusal_and_the_connection_goes_on() {
    for (resource, cap) in [(Resource::Data, 384 << 20), (Resource::Cpu, 300)] {
        setrlimit(
            resource,
            Rlimit {
                current: Some(cap),
                maximum: Some(cap),
            },
        )
        .unwrap();
    }
    line_size_and_nesting().await;
    open_requests().await;
    sessions().await;
    queued_prompts().await;
    updates_held_by_an_agent().await;
    updates_held_by_a_client().await;
    terminals().await;
}

struct Patient;

#[async_trait]
impl Agent for Patient {
    type Session = ();

    async fn new_session(
        &self,
        setup: Setup,
        request: v1::NewSessionRequest,
    ) -> acp_agent::Result<()> {
        while request.cwd.ends_with("chatty") {
            setup
                .session()
                .update(v1::SessionUpdate::agent_message("x".repeat(1000)))
                .await?;
        }
        Ok(())
    }

    async fn prompt(
        &self,
        _: &(),
        turn: Turn,
        _: v1::PromptRequest,
    ) -> acp_agent::Result<v1::PromptResponse> {
        turn.cancelled().await;
        Ok(v1::PromptResponse::end_turn())
    }
}

/// The raw far end of a connection.
struct Raw {
    input: Lines<BufReader<DuplexStream>>,
    output: DuplexStream,
}

impl Raw {
    fn pair() -> (Self, Transport) {
        let (input, their_output) = tokio::io::duplex(16 << 20);
        let (output, their_input) = tokio::io::duplex(1 << 16);
        let input = BufReader::new(input).lines();
        (
            Self { input, output },
            Transport::io(their_input, their_output),
        )
    }

    async fn client() -> Self {
        let (mut raw, transport) = Self::pair();
        tokio::spawn(Server::new(info(), Patient).serve(transport));
        raw.call("initialize", json!({"protocolVersion": 1})).await;
        raw
    }

    async fn write(&mut self, text: &str) {
        self.output.write_all(text.as_bytes()).await.unwrap();
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.write(&format!("{message}\n")).await;
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.input.next_line().await.unwrap().unwrap()).unwrap()
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": "call", "method": method, "params": params}))
            .await;
        self.receive().await
    }

    async fn answer(&mut self, result: Value) {
        let id = self.receive().await["id"].take();
        self.send(json!({"id": id, "result": result})).await;
    }

    async fn new_session(&mut self, cwd: &str) -> Value {
        self.call("session/new", json!({"cwd": cwd, "mcpServers": []}))
            .await
    }

    async fn session(&mut self) -> Value {
        let id = self.new_session("/").await["result"]["sessionId"].take();
        assert!(id.is_string());
        id
    }

    async fn prompt(&mut self, id: usize, session: &Value) {
        let params = json!({"sessionId": session, "prompt": []});
        self.send(json!({"id": id, "method": "session/prompt", "params": params}))
            .await;
    }

    async fn assert_cancel_works(&mut self, session: &Value) {
        self.send(json!({"method": "session/cancel", "params": {"sessionId": session}}))
            .await;
        assert_eq!(self.receive().await["result"]["stopReason"], "cancelled");
    }
}

fn info() -> v1::Implementation {
    v1::Implementation::new("limits", "0")
}

#[track_caller]
fn assert_refused(response: &Value, cause: &str) {
    let message = response["error"]["message"].as_str().unwrap_or_default();
    assert!(message.contains(cause), "{response}");
}

async fn line_size_and_nesting() {
    let mut raw = Raw::client().await;
    let mebibyte = "x".repeat(1 << 20);
    for _ in 0..512 {
        raw.write(&mebibyte).await;
    }
    raw.write("\n").await;
    assert_refused(&raw.receive().await, "limit of 67108864 bytes");

    let deep = "[".repeat(1 << 20) + &"]".repeat(1 << 20);
    let params = format!(r#"{{"cwd":"/","mcpServers":[],"_meta":{{"a":{deep}}}}}"#);
    raw.write(&format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"session/new","params":{params}}}"#
    ))
    .await;
    raw.write("\n").await;
    assert_refused(&raw.receive().await, "limit of 128 levels");
    raw.session().await;
}

async fn open_requests() {
    let mut raw = Raw::client().await;
    let mut sessions = Vec::new();
    for _ in 0..1000 {
        sessions.push(raw.session().await);
    }
    for id in 0..10_000 {
        raw.prompt(id, &sessions[id % 1000]).await;
    }
    for _ in 4096..10_000 {
        assert_refused(&raw.receive().await, "Too many requests are open");
    }
    raw.assert_cancel_works(&sessions[0]).await;
}

async fn sessions() {
    let mut raw = Raw::client().await;
    let first = raw.session().await;
    for _ in 1..16_384 {
        raw.session().await;
    }
    assert_refused(&raw.new_session("/").await, "limit of 16384 open sessions");
    raw.prompt(1, &first).await;
    raw.assert_cancel_works(&first).await;
}

async fn queued_prompts() {
    let mut raw = Raw::client().await;
    let session = raw.session().await;
    for id in 0..1000 {
        raw.prompt(id, &session).await;
    }
    for _ in 17..1000 {
        assert_refused(&raw.receive().await, "16 prompts are already waiting");
    }
    raw.assert_cancel_works(&session).await;
}

async fn updates_held_by_an_agent() {
    let mut raw = Raw::client().await;
    assert_refused(
        &raw.new_session("/chatty").await,
        "before the session opened",
    );
    raw.session().await;
}

async fn connect(connector: Connector) -> (Raw, acp_client::AgentConnection) {
    let (mut raw, transport) = Raw::pair();
    let initialize = raw.answer(json!({"protocolVersion": 1}));
    let (agent, ()) = tokio::join!(connector.connect(transport), initialize);
    (raw, agent.unwrap())
}

/// A client has nobody to refuse, so it stops holding and loses nothing.
async fn updates_held_by_a_client() {
    const UPDATES: usize = 20_000;
    let (client, mut events) = acp_client::events();
    let (mut raw, agent) = connect(Connector::new(info(), client)).await;
    let session =
        tokio::spawn(async move { agent.new_session(v1::NewSessionRequest::new("/")).await });
    let id = raw.receive().await["id"].take();

    let flood = async {
        for n in 0..UPDATES {
            let note =
                v1::SessionNotification::new("s", v1::SessionUpdate::agent_message(n.to_string()));
            raw.send(json!({"method": "session/update", "params": note}))
                .await;
        }
    };
    let drain = async {
        for n in 0..UPDATES {
            let Some(Event::Update { notification, .. }) = events.next().await else {
                panic!("no update")
            };
            assert_eq!(notification.update.agent_text(), Some(&*n.to_string()));
        }
    };
    tokio::join!(flood, drain);
    raw.send(json!({"id": id, "result": {"sessionId": "s"}}))
        .await;
    session.await.unwrap().unwrap();
}

async fn terminals() {
    let connector = Connector::new(info(), acp_client::events().0).terminals(LocalTerminals::new());
    let (mut raw, agent) = connect(connector).await;
    let folder = tempfile::tempdir().unwrap();
    let session = agent.new_session(v1::NewSessionRequest::new(folder.path()));
    let (_session, ()) = tokio::join!(session, raw.answer(json!({"sessionId": "s"})));

    let create = json!({"sessionId": "s", "command": "true"});
    let mut last = Value::Null;
    for _ in 0..64 {
        last = raw.call("terminal/create", create.clone()).await["result"]["terminalId"].take();
    }
    for _ in 0..1000 {
        assert_refused(&raw.call("terminal/create", create.clone()).await, "64");
    }
    raw.call(
        "terminal/release",
        json!({"sessionId": "s", "terminalId": last}),
    )
    .await;
    assert!(raw.call("terminal/create", create).await["result"].is_object());
    agent.close().await;
}
