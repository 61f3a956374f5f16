//! An agent on the store, in this process or another, and a client that repairs nothing.

use std::process::Stdio;
use std::time::Duration;

use acp_agent::{
    Agent, CloseSession, Result, Saved, Server, Setup, Transport, Turn, async_trait, v1,
};
use acp_postgres::PostgresStore;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

/// Saves each prompt and says all that it has saved. On `endless` it then streams dots, and on
/// `wait` it waits to be cancelled. On `long` it streams 12 MB of them.
struct Talker;

#[async_trait]
impl Agent for Talker {
    type Session = Saved<String>;

    async fn new_session(&self, setup: Setup, _: v1::NewSessionRequest) -> Result<Saved<String>> {
        setup.saved("prompts")
    }

    async fn prompt(
        &self,
        prompts: &Saved<String>,
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        let chunks = match request.text().as_str() {
            "endless" => usize::MAX,
            "long" => 3000,
            "wait" => {
                turn.say(".").await?;
                turn.cancelled().await;
                0
            }
            _ => {
                prompts.push(request.text())?;
                turn.say(format!("[{}]", prompts.to_vec().concat())).await?;
                0
            }
        };
        for _ in 0..chunks {
            turn.say(".".repeat(4000)).await?;
        }
        Ok(v1::PromptResponse::end_turn())
    }
}

impl CloseSession for Talker {}

async fn serve(store: PostgresStore, socket: TcpStream) {
    let (input, output) = socket.into_split();
    let server = Server::new(v1::Implementation::new("talker", "1"), Talker);
    let server = server.store_in(store).close_session();
    let _ = server.serve(Transport::io(input, output)).await;
}

const CLIENT: &str = "ACP_TEST_CLIENT";
const URL: &str = "ACP_TEST_URL";

/// A test that spawns an agent calls this first: in the child it is that agent.
pub(crate) async fn serve_if_spawned() {
    let (Ok(client), Ok(url)) = (std::env::var(CLIENT), std::env::var(URL)) else {
        return;
    };
    let store = PostgresStore::builder(url).timeout(Duration::from_secs(60));
    let store = store.lease_time(Duration::from_secs(2)).connect().await;
    serve(store.unwrap(), TcpStream::connect(client).await.unwrap()).await;
    std::process::exit(0);
}

pub(crate) struct Client {
    socket: BufReader<TcpStream>,
    /// The text of all chunks since it was last taken.
    pub(crate) text: String,
}

impl Client {
    pub(crate) async fn of(store: PostgresStore) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await;
        tokio::spawn(serve(store, socket.unwrap()));
        Self::accept(listener).await
    }

    /// Runs the current test again as the agent.
    pub(crate) async fn of_process(url: &str) -> (Self, Child) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--ignored",
                "--exact",
                std::thread::current().name().unwrap(),
            ])
            .env(CLIENT, listener.local_addr().unwrap().to_string())
            .env(URL, url)
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn();
        (Self::accept(listener).await, child.unwrap())
    }

    async fn accept(listener: TcpListener) -> Self {
        let socket = BufReader::new(listener.accept().await.unwrap().0);
        let text = String::new();
        let mut client = Self { socket, text };
        client
            .call("initialize", json!({"protocolVersion": 1}))
            .await
            .unwrap();
        client
    }

    async fn send(&mut self, method: &str, params: Value) {
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params});
        self.socket
            .write_all(format!("{request}\n").as_bytes())
            .await
            .unwrap();
    }

    pub(crate) async fn next(&mut self) -> Value {
        let mut line = String::new();
        let read = tokio::time::timeout(Duration::from_secs(120), self.socket.read_line(&mut line));
        read.await.expect("the agent sent nothing more").unwrap();
        let message: Value = serde_json::from_str(&line).unwrap();
        let text = message["params"]["update"]["content"]["text"].as_str();
        self.text += text.unwrap_or_default();
        message
    }

    /// The result or the error of the open request.
    pub(crate) async fn response(&mut self) -> Result<Value, Value> {
        loop {
            let mut message = self.next().await;
            if message["method"].is_null() {
                let result = message.get("result").cloned();
                return result.ok_or(message["error"].take());
            }
        }
    }

    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.send(method, params).await;
        self.response().await
    }

    pub(crate) async fn new_session(&mut self) -> Value {
        let opened = self.call("session/new", about(&Value::Null)).await;
        opened.unwrap()["sessionId"].take()
    }

    pub(crate) async fn start(&mut self, session: &Value, text: &str) {
        self.text.clear();
        let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
        self.send("session/prompt", prompt).await;
    }

    /// What the agent said.
    pub(crate) async fn turn(&mut self, session: &Value, text: &str) -> Result<String, Value> {
        self.start(session, text).await;
        self.response().await.map(|_| self.text.clone())
    }

    /// The whole conversation.
    pub(crate) async fn load(&mut self, session: &Value) -> Result<String, Value> {
        self.text.clear();
        let loaded = self.call("session/load", about(session)).await;
        loaded.map(|_| self.text.clone())
    }

    /// Loads once the lease has run out, waiting as long as each refusal says.
    pub(crate) async fn take_over(&mut self, session: &Value) -> String {
        for _ in 0..20 {
            match self.load(session).await {
                Ok(text) => return text,
                Err(error) => {
                    let left = error["data"]["acp-rs/leased"]["retryAfterMs"].as_u64();
                    let left = left.unwrap_or_else(|| panic!("{error}"));
                    tokio::time::sleep(Duration::from_millis(left)).await;
                }
            }
        }
        panic!("the lease never ran out");
    }
}

pub(crate) fn about(session: &Value) -> Value {
    json!({"sessionId": session, "cwd": std::env::temp_dir(), "mcpServers": []})
}
