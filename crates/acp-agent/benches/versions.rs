//! What streaming costs the agent in each version of the protocol. The output is thrown away, so
//! this is the library's own time, which a real pipe would add the same to in both.

use std::time::{Duration, Instant};

use acp_agent::serde_json::{Value, json};
use acp_agent::{Agent, Result, Server, Setup, Transport, Turn, async_trait, v1::*};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

const CHUNKS: u32 = 1_000_000;
const ROUNDS: usize = 9;
const SESSION: &str = "5f0c3c1e-8d55-4a0b-9a53-1f2f6f1f7c11";

/// Reports when its session is open, and how long each turn took.
struct Streamer(UnboundedSender<Duration>);

#[async_trait]
impl Agent for Streamer {
    type Session = ();

    async fn new_session(&self, setup: Setup, _: NewSessionRequest) -> Result<()> {
        setup.set_id(SESSION)?;
        Ok(self.0.send(Duration::ZERO)?)
    }

    async fn prompt(&self, _: &(), turn: Turn, _: PromptRequest) -> Result<PromptResponse> {
        let (text, start) = ("x".repeat(64), Instant::now());
        for _ in 0..CHUNKS {
            turn.say(&text).await?;
        }
        self.0.send(start.elapsed())?;
        Ok(PromptResponse::end_turn())
    }
}

async fn stream(version: u16) -> Option<Duration> {
    let (report, mut reports) = unbounded_channel();
    let (mut client, input) = tokio::io::duplex(1 << 16);
    let info = Implementation::new("bench", "1");
    let server = Server::new(info.clone(), Streamer(report)).unstable_v2();
    tokio::spawn(server.serve(Transport::io(input, tokio::io::sink())));
    let mut send = async |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        client
            .write_all(format!("{request}\n").as_bytes())
            .await
            .ok()
    };
    send(
        "initialize",
        json!({"protocolVersion": version, "info": info}),
    )
    .await?;
    send(
        "session/new",
        json!({"cwd": std::env::temp_dir(), "mcpServers": []}),
    )
    .await?;
    reports.recv().await?;
    let prompt = json!({"sessionId": SESSION, "prompt": [{"type": "text", "text": "go"}]});
    send("session/prompt", prompt).await?;
    reports.recv().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut best = [Duration::MAX; 2];
    for _ in 0..ROUNDS {
        for (version, best) in (1..).zip(&mut best) {
            *best = stream(version).await.expect("the turn runs").min(*best);
        }
    }
    let [v1, v2] = best.map(|time| time.as_secs_f64() * 1e9 / f64::from(CHUNKS));
    println!(
        "ns a chunk of 64 bytes: v1 {v1:.0}, v2 {v2:.0}; v2 costs {:.2} times v1",
        v2 / v1
    );
}
