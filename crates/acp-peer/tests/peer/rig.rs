//! A peer with a handler that tests can steer, and a far end that speaks raw bytes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_peer::{
    Call, Config, Handler, IncomingNotification, IncomingRequest, JsonRpcPeer, Limits,
    Notification, Reply, Request, Skipped, Transport, Work,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::Semaphore;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Echo {
    pub(crate) text: String,
}

impl Request for Echo {
    const METHOD: &'static str = "echo";
    type Response = Echo;
}

impl Notification for Echo {
    const METHOD: &'static str = "log";
}

pub(crate) fn text(text: impl Into<String>) -> Echo {
    Echo { text: text.into() }
}

/// What the handler has done, and a gate that `held` work waits at.
#[derive(Clone)]
pub(crate) struct Journal {
    entries: Arc<Mutex<Vec<String>>>,
    gate: Arc<Semaphore>,
}

impl Journal {
    pub(crate) fn new() -> Self {
        Self {
            entries: Arc::default(),
            gate: Arc::new(Semaphore::new(0)),
        }
    }

    pub(crate) fn add(&self, entry: impl Into<String>) {
        self.entries.lock().unwrap().push(entry.into());
    }

    pub(crate) fn entries(&self) -> Vec<String> {
        self.entries.lock().unwrap().clone()
    }

    pub(crate) fn open_gate(&self) {
        self.gate.close();
    }

    async fn pass_gate(&self) {
        self.gate.acquire().await.unwrap_err();
    }
}

struct Script {
    peer: JsonRpcPeer,
    journal: Journal,
}

impl Handler for Script {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        let (peer, journal) = (self.peer.clone(), self.journal.clone());
        match request.method() {
            "echo" => Reply::value(request.params::<Echo>()),
            "any" => Reply::value(request.params::<Value>()),
            "list" => Reply::value(request.params::<Vec<Echo>>()),
            "unit" => Reply::value(request.params::<()>()),
            "start" => Reply::future(async move {
                journal.add("started");
                Ok(())
            }),
            "held" => Reply::future(async move {
                journal.pass_gate().await;
                Ok("released")
            }),
            "polite" => Reply::future(async move {
                journal.pass_gate().await;
                Ok("stopped")
            })
            .on_cancel({
                let journal = self.journal.clone();
                move || journal.open_gate()
            }),
            "relay" => Reply::future(async move { Ok(peer.request(text("relayed")).await?) }),
            "stream" => {
                let count = request.params::<[usize; 1]>();
                Reply::future(async move {
                    for n in 0..count?[0] {
                        peer.notify(text(n.to_string())).await?;
                    }
                    Ok(())
                })
            }
            "twice_as_long" => {
                Reply::value(request.params().map(|echo: Echo| text(echo.text.repeat(2))))
            }
            "panic_now" => panic!("in the synchronous step"),
            "panic_first" => Reply::deferred(|_responder| async { panic!("in the first poll") }),
            "panic_later" => Reply::deferred(|responder| async move {
                let _responder = responder;
                tokio::task::yield_now().await;
                panic!("in its own task")
            }),
            "unwritable" => Reply::value(Ok(std::collections::BTreeMap::from([([1], 2)]))),
            _ => Reply::method_not_found(),
        }
    }

    fn notification(&mut self, note: IncomingNotification<'_>) -> Work {
        let (peer, journal) = (self.peer.clone(), self.journal.clone());
        let entry = note
            .params::<Echo>()
            .map(|echo| echo.text)
            .unwrap_or_default();
        match note.method() {
            "log" => Work::future(async move { journal.add(entry) }),
            "held" => Work::future(async move {
                journal.pass_gate().await;
                journal.add("released");
            }),
            "slow" => Work::future(async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                journal.add(entry);
            }),
            "ask" => {
                Work::future(async move { journal.add(outcome(peer.request(text("?"))).await) })
            }
            "ask_fenced" => Work::future(async move {
                let sent = peer.prepare(&text("?")).fenced().send();
                journal.add(format!("{:?}", sent.unwrap_err().kind()));
            }),
            "amplify" => Work::future(async move {
                for _ in 0..2 {
                    if let Err(error) = peer.notify_untyped("amplify", text(&entry)).await {
                        journal.add(format!("{:?}", error.kind()));
                        return peer.begin_close();
                    }
                }
            }),
            "panic" => Work::future(async { panic!("on the lane") }),
            _ => Work::done(),
        }
    }

    fn skipped(&mut self, line: Skipped<'_>) {
        self.journal
            .add(format!("skipped {}", line.line().escape_ascii()));
    }

    fn is_notification(&self, method: &str) -> bool {
        method == "log"
    }

    fn closing(&mut self) {
        self.journal.add("closing");
    }
}

/// The text of a call's result, or the kind of its error.
pub(crate) async fn outcome(call: Call<Echo>) -> String {
    call.await
        .map_or_else(|error| format!("{:?}", error.kind()), |echo| echo.text)
}

pub(crate) fn limited(change: impl FnOnce(&mut Limits)) -> Config {
    let mut limits = Limits::default();
    change(&mut limits);
    Config::new().limits(limits)
}

pub(crate) fn start(transport: Transport, config: Config) -> (JsonRpcPeer, Journal) {
    let journal = Journal::new();
    let script = |peer: &JsonRpcPeer| Script {
        peer: peer.clone(),
        journal: journal.clone(),
    };
    (JsonRpcPeer::start(transport, config, script), journal)
}

/// A peer, and the raw other end of its connection.
pub(crate) fn connect(config: Config) -> (JsonRpcPeer, Journal, Raw) {
    let (transport, raw) = raw_end();
    let (peer, journal) = start(transport, config);
    (peer, journal, raw)
}

/// A transport, and its raw other end.
pub(crate) fn raw_end() -> (Transport, Raw) {
    let (input, peer_output) = tokio::io::duplex(4096);
    let (output, peer_input) = tokio::io::duplex(4096);
    let input = BufReader::new(input);
    (
        Transport::io(peer_input, peer_output),
        Raw { input, output },
    )
}

/// Returns once every task is waiting: paused time advances only then.
pub(crate) async fn idle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub(crate) struct Raw {
    pub(crate) input: BufReader<DuplexStream>,
    pub(crate) output: DuplexStream,
}

impl Raw {
    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.output.write_all(bytes.as_ref()).await.unwrap();
    }

    pub(crate) async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.write(format!("{message}\n")).await;
    }

    pub(crate) async fn notify(&mut self, method: &str, text: &str) {
        self.send(json!({"method": method, "params": {"text": text}}))
            .await;
    }

    pub(crate) async fn answer(&mut self, request: &Value, text: &str) {
        self.send(json!({"id": request["id"], "result": {"text": text}}))
            .await;
    }

    pub(crate) async fn hang_up(&mut self) {
        self.output.shutdown().await.unwrap();
    }

    /// The next line, or an empty string at the end of the peer's output.
    pub(crate) async fn line(&mut self) -> String {
        let mut line = String::new();
        let read = tokio::time::timeout(Duration::from_secs(3600), self.input.read_line(&mut line));
        read.await.expect("the peer went silent").unwrap();
        line
    }

    pub(crate) async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.line().await).unwrap()
    }

    /// Everything that the peer sends before it answers one more request.
    pub(crate) async fn rest(&mut self) -> Vec<Value> {
        idle().await;
        self.send(json!({"id": "last", "method": "unit"})).await;
        let mut messages = Vec::new();
        loop {
            match self.receive().await {
                message if message["id"] == "last" => return messages,
                message => messages.push(message),
            }
        }
    }

    /// The id and the code of each message in [`rest`](Self::rest).
    pub(crate) async fn errors(&mut self) -> Value {
        self.rest()
            .await
            .iter()
            .map(|m| json!([m["id"], m["error"]["code"]]))
            .collect()
    }
}
