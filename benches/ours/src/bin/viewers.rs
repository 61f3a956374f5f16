//! Prints what one turn of a shared session costs as more clients watch it, and with one of them
//! stalled. The clients are tasks on the agent's thread, and only count what they read.

use std::time::Instant;

use acp_agent::serde_json::{self, Value, json};
use acp_agent::{Agent, FileStore, Server, Setup, Transport, Turn, async_trait, v1};
use anyhow::{Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::task::JoinSet;

const ROUNDS: usize = 5;
const CHUNKS: usize = 20_000;
/// It is in no other part of a message.
const MARK: u8 = b'~';
const CHUNK: [u8; 64] = [MARK; 64];

struct Talker;

#[async_trait]
impl Agent for Talker {
    type Session = ();

    async fn new_session(&self, _: Setup, _: v1::NewSessionRequest) -> acp_agent::Result<()> {
        Ok(())
    }

    async fn prompt(
        &self,
        _: &(),
        turn: Turn,
        _: v1::PromptRequest,
    ) -> acp_agent::Result<v1::PromptResponse> {
        let chunk = str::from_utf8(&CHUNK)?;
        for _ in 0..CHUNKS {
            turn.say(chunk).await?;
        }
        Ok(v1::PromptResponse::end_turn())
    }
}

struct Viewer(BufReader<DuplexStream>);

impl Viewer {
    async fn connect(server: &Server<Talker>) -> Result<Self> {
        let (near, far) = tokio::io::duplex(64 << 10);
        let (input, output) = tokio::io::split(far);
        tokio::spawn(server.clone().serve(Transport::io(input, output)));
        let mut viewer = Self(BufReader::with_capacity(64 << 10, near));
        viewer
            .call("initialize", json!({"protocolVersion": 1}))
            .await?;
        Ok(viewer)
    }

    async fn send(&mut self, method: &str, params: Value) -> Result<()> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        Ok(self.0.write_all(format!("{request}\n").as_bytes()).await?)
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(method, params).await?;
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        let mut response: Value = serde_json::from_str(&line)?;
        ensure!(response["result"].is_object(), "{response}");
        Ok(response["result"].take())
    }

    async fn read_all_text(mut self) -> Result<Self> {
        let mut text = 0;
        while text < CHUNKS * CHUNK.len() {
            let bytes = self.0.fill_buf().await?;
            ensure!(!bytes.is_empty(), "a viewer was disconnected");
            text += memchr::memchr_iter(MARK, bytes).count();
            let read = bytes.len();
            self.0.consume(read);
        }
        Ok(self)
    }
}

/// The seconds until every viewer that reads has the whole turn. The first one prompts.
async fn turn(reading: usize, stalled: usize) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let server = Server::new(v1::Implementation::new("talker", "0"), Talker);
    let server = server.store(FileStore::open(&folder)?).share_sessions();
    let mut setup = json!({"cwd": "/", "mcpServers": []});
    let mut viewers = vec![Viewer::connect(&server).await?];
    setup["sessionId"] = viewers[0].call("session/new", setup.clone()).await?["sessionId"].take();
    while viewers.len() < reading + stalled {
        let mut viewer = Viewer::connect(&server).await?;
        viewer.call("session/load", setup.clone()).await?;
        viewers.push(viewer);
    }

    let prompt =
        json!({"sessionId": setup["sessionId"], "prompt": [{"type": "text", "text": "go"}]});
    let began = Instant::now();
    viewers[0].send("session/prompt", prompt).await?;
    let readers = JoinSet::from_iter(viewers.drain(..reading).map(Viewer::read_all_text));
    let done = readers.join_all().await;
    let elapsed = began.elapsed();
    done.into_iter().collect::<Result<Vec<_>>>()?;
    viewers.clear();
    server.shutdown(std::time::Duration::from_secs(10)).await;
    Ok(elapsed.as_secs_f64())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut cases = [(1, 0), (10, 0), (100, 0), (99, 1), (200, 0)].map(|case| (case, Vec::new()));
    for _ in 0..ROUNDS {
        for ((reading, stalled), times) in &mut cases {
            times.push(turn(*reading, *stalled).await?);
        }
    }
    println!("| Viewers that read | Stalled | The turn, ms | ns a chunk and viewer |");
    println!("| ---: | ---: | ---: | ---: |");
    for ((reading, stalled), mut times) in cases {
        times.sort_by(f64::total_cmp);
        let time = times[ROUNDS / 2];
        let each = time * 1e9 / (CHUNKS * reading) as f64;
        println!("| {reading} | {stalled} | {:.1} | {each:.0} |", time * 1e3);
    }
    Ok(())
}
