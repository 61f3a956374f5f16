//! A client that repairs nothing, so that a test sees the agent's messages as they were written.

use std::io;
use std::time::Duration;

use acp_agent::{Agent, Server, Transport};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};
use tokio::task::JoinHandle;

pub(crate) const CWD: &str = if cfg!(windows) { r"C:\work" } else { "/work" };

pub(crate) struct Wire {
    output: DuplexStream,
    input: Lines<BufReader<DuplexStream>>,
    pub(crate) serving: JoinHandle<io::Result<()>>,
    last_id: u64,
}

pub(crate) fn everything() -> Value {
    json!({
        "fs": {"readTextFile": true, "writeTextFile": true},
        "terminal": true,
        "session": {"compaction": {}, "notices": {}, "configOptions": {"boolean": {}}},
        "subagents": {},
        "plan": {},
        "auth": {"terminal": true},
        "elicitation": {"form": {}, "url": {}},
    })
}

impl Wire {
    pub(crate) fn connect(server: Server<impl Agent>) -> Self {
        Self::over(|transport| server.serve(transport))
    }

    pub(crate) fn over<F>(serve: impl FnOnce(Transport) -> F) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let (output, agent_input) = tokio::io::duplex(1 << 16);
        let (agent_output, input) = tokio::io::duplex(1 << 16);
        Self {
            output,
            input: BufReader::new(input).lines(),
            serving: tokio::spawn(serve(Transport::io(agent_input, agent_output))),
            last_id: 0,
        }
    }

    pub(crate) async fn initialized(server: Server<impl Agent>, offer: Value) -> Self {
        let mut wire = Self::connect(server);
        let params = json!({"protocolVersion": 1, "clientCapabilities": offer});
        wire.ok("initialize", params).await;
        wire
    }

    /// With a client that offers everything, and one session.
    pub(crate) async fn open(server: Server<impl Agent>) -> (Self, Value) {
        let mut wire = Self::initialized(server, everything()).await;
        let session = wire.new_session().await;
        (wire, session)
    }

    pub(crate) async fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let line = format!("{message}\n");
        self.output.write_all(line.as_bytes()).await.unwrap();
    }

    pub(crate) async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request = json!({"id": self.last_id, "method": method, "params": params});
        self.write(request).await;
        self.last_id
    }

    pub(crate) async fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"method": method, "params": params}))
            .await;
    }

    pub(crate) async fn answer(&mut self, request: &Value, result: Value) {
        self.write(json!({"id": request["id"], "result": result}))
            .await;
    }

    pub(crate) async fn next(&mut self) -> Value {
        let line = tokio::time::timeout(Duration::from_secs(60), self.input.next_line()).await;
        let line = line.expect("the agent sent nothing more").unwrap();
        serde_json::from_str(&line.expect("the agent hung up")).unwrap()
    }

    /// The next request or notification with this method, skipping updates.
    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        loop {
            let message = self.next().await;
            if message["method"] == method {
                return message;
            }
            assert_eq!(message["method"], "session/update", "{message}");
        }
    }

    /// The response to `id`, and everything that came before it.
    pub(crate) async fn until(&mut self, id: u64) -> (Value, Vec<Value>) {
        let mut before = Vec::new();
        loop {
            let message = self.next().await;
            if message["method"].is_null() && message["id"] == id {
                return (message, before);
            }
            before.push(message);
        }
    }

    pub(crate) async fn call(&mut self, method: &str, params: Value) -> (Value, Vec<Value>) {
        let id = self.send(method, params).await;
        self.until(id).await
    }

    pub(crate) async fn ok(&mut self, method: &str, params: Value) -> Value {
        let (response, _) = self.call(method, params).await;
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].clone()
    }

    pub(crate) async fn code(&mut self, method: &str, params: Value) -> Value {
        self.call(method, params).await.0["error"]["code"].clone()
    }

    pub(crate) async fn new_session(&mut self) -> Value {
        self.ok("session/new", setup()).await["sessionId"].clone()
    }

    pub(crate) async fn start(&mut self, session: &Value, text: &str) -> u64 {
        self.send("session/prompt", prompt(session, text)).await
    }

    pub(crate) async fn turn(&mut self, session: &Value, text: &str) -> (Value, Vec<Value>) {
        self.call("session/prompt", prompt(session, text)).await
    }

    pub(crate) async fn cancel(&mut self, session: &Value) {
        self.notify("session/cancel", about(session)).await;
    }

    /// Whatever the agent still sends once it has nothing left to do. Needs paused time.
    pub(crate) async fn rest(&mut self) -> Vec<Value> {
        tokio::time::sleep(Duration::from_secs(60)).await;
        self.call("_probe", json!({})).await.1
    }

    /// Closes the input, and gives the agent's last messages once it has stopped serving.
    pub(crate) async fn hang_up(mut self) -> Vec<Value> {
        drop(self.output);
        let mut last = Vec::new();
        while let Some(line) = self.input.next_line().await.unwrap() {
            last.push(serde_json::from_str(&line).unwrap());
        }
        self.serving.await.unwrap().unwrap();
        last
    }
}

pub(crate) fn setup() -> Value {
    json!({"cwd": CWD, "mcpServers": []})
}

pub(crate) fn reopen(session: &Value) -> Value {
    json!({"sessionId": session, "cwd": CWD, "mcpServers": []})
}

pub(crate) fn about(session: &Value) -> Value {
    json!({"sessionId": session})
}

pub(crate) fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

pub(crate) fn in_cwd(name: &str) -> Value {
    json!(std::path::Path::new(CWD).join(name))
}

pub(crate) fn stop(response: &Value) -> &Value {
    &response["result"]["stopReason"]
}

pub(crate) fn updates(messages: &[Value]) -> Vec<&Value> {
    let updates = messages.iter().map(|message| &message["params"]["update"]);
    updates.filter(|update| !update.is_null()).collect()
}

/// One string field of each update that has it.
pub(crate) fn each<'a>(messages: &'a [Value], pointer: &str) -> Vec<&'a str> {
    let updates = updates(messages).into_iter();
    updates
        .filter_map(|it| it.pointer(pointer)?.as_str())
        .collect()
}

pub(crate) fn kinds(messages: &[Value]) -> Vec<&str> {
    each(messages, "/sessionUpdate")
}

pub(crate) fn said(messages: &[Value]) -> String {
    each(messages, "/content/text").concat()
}
