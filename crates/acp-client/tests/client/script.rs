//! An agent that a test plays line by line, and a client that it can watch.

use std::time::Duration;

use acp_client::{AgentConnection, Connector, Event, Events, Result, Session, Transport, v1};
use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_util::StreamExt;
use serde_json::{Value, json};

/// The agent's end of a connection. Dropping it is a crash.
pub(crate) struct Script {
    input: UnboundedReceiver<String>,
    output: UnboundedSender<String>,
    asked: u64,
}

/// With time paused, a wait that can never end fails at once.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    let waited = tokio::time::timeout(Duration::from_secs(3600), future).await;
    waited.expect("the wait never ended")
}

impl Script {
    pub(crate) fn pair() -> (Self, Transport) {
        let (output, from_agent) = unbounded();
        let (to_agent, input) = unbounded();
        let script = Self {
            input,
            output,
            asked: 0,
        };
        (script, Transport::lines(from_agent, to_agent))
    }

    pub(crate) fn line(&self, line: impl Into<String>) {
        self.output.unbounded_send(line.into()).unwrap();
    }

    pub(crate) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.line(message.to_string());
    }

    /// The client's next message, or `None` once it has hung up.
    pub(crate) async fn read(&mut self) -> Option<Value> {
        let line = soon(self.input.next()).await?;
        Some(serde_json::from_str(&line).unwrap())
    }

    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let message = self.read().await.expect("the client hung up");
        assert_eq!(message["method"], method, "in {message}");
        message
    }

    pub(crate) fn reply(&self, request: &Value, result: Value) {
        self.send(json!({ "id": request["id"], "result": result }));
    }

    pub(crate) fn fail(&self, request: &Value, code: i32) {
        self.send(json!({ "id": request["id"], "error": { "code": code, "message": "No." } }));
    }

    /// Answers the next request, and returns its params.
    pub(crate) async fn serve(&mut self, method: &str, result: Value) -> Value {
        let mut request = self.expect(method).await;
        self.reply(&request, result);
        request["params"].take()
    }

    pub(crate) async fn refuse(&mut self, method: &str, code: i32) {
        let request = self.expect(method).await;
        self.fail(&request, code);
    }

    pub(crate) async fn initialize(&mut self, capabilities: Value) -> Value {
        let result = json!({ "protocolVersion": 1, "agentCapabilities": capabilities });
        self.serve("initialize", result).await
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub(crate) fn update(&self, session: &str, update: Value) {
        self.notify(
            "session/update",
            json!({ "sessionId": session, "update": update }),
        );
    }

    pub(crate) fn say(&self, session: &str, text: &str) {
        let content = json!({ "type": "text", "text": text });
        self.update(
            session,
            json!({ "sessionUpdate": "agent_message_chunk", "content": content }),
        );
    }

    pub(crate) fn ask(&mut self, method: &str, params: Value) -> Value {
        self.asked += 1;
        let id = json!(format!("ask-{}", self.asked));
        self.send(json!({ "id": id, "method": method, "params": params }));
        id
    }

    pub(crate) fn ask_permission(&mut self, session: &str) -> Value {
        let options = json!([
            { "optionId": "yes", "name": "Allow", "kind": "allow_once" },
            { "optionId": "never", "name": "Never", "kind": "reject_always" },
            { "optionId": "cancel", "name": "Reject", "kind": "reject_once" },
        ]);
        let call = json!({ "toolCallId": "t" });
        let params = json!({ "sessionId": session, "toolCall": call, "options": options });
        self.ask("session/request_permission", params)
    }

    /// The result of the request `id`, or else its error code. It must be the next message.
    pub(crate) async fn answer(&mut self, id: &Value) -> Value {
        let mut message = self.read().await.expect("the client hung up");
        assert_eq!(message["id"], *id, "in {message}");
        match message.get("error") {
            Some(error) => error["code"].clone(),
            None => message["result"].take(),
        }
    }

    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        self.answer(&id).await
    }

    /// Proves that the client has read all so far, and has sent nothing meanwhile.
    pub(crate) async fn sync(&mut self) {
        assert_eq!(self.call("_sync", json!({})).await, -32601);
    }
}

pub(crate) fn info() -> v1::Implementation {
    v1::Implementation::new("test", "1")
}

pub(crate) fn stopped(reason: &str) -> Value {
    json!({ "stopReason": reason })
}

pub(crate) fn cancelled() -> Value {
    json!({ "outcome": { "outcome": "cancelled" } })
}

pub(crate) fn setup() -> v1::NewSessionRequest {
    v1::NewSessionRequest::new("/work")
}

pub(crate) fn kind<T: std::fmt::Debug>(result: Result<T>) -> acp_client::ErrorKind {
    result.unwrap_err().kind()
}

/// A client whose agent, and each of its successors, is a script.
pub(crate) struct Stage {
    pub(crate) agent: AgentConnection,
    pub(crate) script: Script,
    pub(crate) events: Events,
    pub(crate) offer: Value,
    pub(crate) dialled: UnboundedReceiver<Script>,
}

impl Stage {
    pub(crate) async fn new(capabilities: Value) -> Self {
        Self::with(capabilities, |connector, _| connector).await
    }

    pub(crate) async fn with(
        capabilities: Value,
        configure: impl FnOnce(Connector, acp_client::EventSender) -> Connector,
    ) -> Self {
        let (client, events) = acp_client::events();
        let connector = configure(Connector::new(info(), client.clone()), client);
        let (dial, mut dialled) = unbounded();
        let connect = connector.connect_with(move || {
            let (script, transport) = Script::pair();
            dial.unbounded_send(script).unwrap();
            async { Ok(transport) }
        });
        let play = async {
            let mut script = dialled.next().await.unwrap();
            (script.initialize(capabilities).await, script)
        };
        let (agent, (offer, script)) = tokio::join!(connect, play);
        Self {
            agent: agent.unwrap(),
            script,
            events,
            offer,
            dialled,
        }
    }

    pub(crate) async fn session(&mut self, id: &str) -> Session {
        self.open(setup(), json!({ "sessionId": id })).await.0
    }

    /// Returns the session, and the params that the agent got.
    pub(crate) async fn open(
        &mut self,
        request: v1::NewSessionRequest,
        result: Value,
    ) -> (Session, Value) {
        let (session, params) = tokio::join!(
            self.agent.new_session(request),
            self.script.serve("session/new", result)
        );
        (session.unwrap(), params)
    }

    pub(crate) async fn event(&mut self) -> Event {
        soon(self.events.next()).await.expect("the stream ended")
    }

    /// The next `count` events, each in a few words.
    pub(crate) async fn seen(&mut self, count: usize) -> Vec<String> {
        let mut seen = Vec::new();
        for _ in 0..count {
            seen.push(brief(&self.event().await));
        }
        seen
    }

    pub(crate) async fn question(&mut self) -> acp_client::QuestionId {
        loop {
            if let Event::PermissionRequested { id, .. } | Event::ElicitationRequested { id, .. } =
                self.event().await
            {
                return id;
            }
        }
    }

    /// Lets all that is under way happen, and folds its events into `model`.
    pub(crate) async fn fold(&mut self, model: &mut acp_client::Model) {
        tokio::time::sleep(Duration::from_millis(1)).await;
        while let Some(event) = self.events.try_next() {
            // As a web view would get it.
            let event = serde_json::from_value(json!(event)).unwrap();
            model.apply(event);
        }
    }

    /// Ends the agent, and takes the events up to the news of that.
    pub(crate) async fn crash(&mut self) -> Vec<String> {
        self.script = Script::pair().0;
        let mut seen = Vec::new();
        while seen.last().is_none_or(|last| last != "disconnected") {
            seen.extend(self.seen(1).await);
        }
        seen
    }

    pub(crate) async fn restart(&mut self, capabilities: Value) {
        self.script = soon(self.dialled.next()).await.unwrap();
        self.script.initialize(capabilities).await;
    }
}

pub(crate) fn brief(event: &Event) -> String {
    match event {
        Event::Update {
            notification,
            replay,
            repeat,
            ..
        } => {
            let update = &notification.update;
            let mark = match (replay, repeat) {
                (_, true) => " (repeat)",
                (true, _) => " (replay)",
                _ => "",
            };
            let text = update.agent_text().unwrap_or(update.tag());
            format!("{}: {text}{mark}", notification.session_id)
        }
        Event::TurnEnded {
            result: Ok(end), ..
        } => end.stop_reason.as_str().to_owned(),
        Event::TurnEnded {
            result: Err(error), ..
        } => format!("{:?}", error.kind()),
        other => serde_json::to_value(other).unwrap()["type"]
            .as_str()
            .unwrap()
            .to_owned(),
    }
}
