//! `scaling STREAM_AGENT` prints our cost per unit as each job grows. Linear cost is a flat row.

use std::process::Command;
use std::time::Instant;

use acp_agent::{Agent, FileStore, Server, Setup, Transport, Turn, async_trait};
use acp_client::{AgentConnection, Conversation, v1};
use anyhow::{Context, Result, ensure};
use ours::{Counter, new_session};

const ROUNDS: usize = 3;
const UPDATES: [usize; 4] = [1_000, 10_000, 100_000, 1_000_000];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let program = std::env::args()
        .nth(1)
        .context("usage: scaling STREAM_AGENT")?;
    let counter = Counter::default();
    let spawn = async || counter.connector().spawn(Command::new(&program)).await;

    println!("| Job | Size: cost per unit |\n| --- | --- |");
    row(
        "Sessions, each with a turn of 20 chunks; µs a session",
        &[1, 100, 1_000, 10_000],
        async |n| Ok(sessions(&spawn().await?, &counter, n).await? * 1e6),
    )
    .await?;
    row(
        "Echo of one prompt of this many KiB; µs a KiB",
        &[1, 64, 1 << 10, 8 << 10, 60 << 10],
        async |n| Ok(echo(&spawn().await?, &counter, n).await? * 1e6),
    )
    .await?;
    row(
        "Updates into a `Conversation`; ns each",
        &UPDATES,
        async |n| Ok(fold(n) * 1e9),
    )
    .await?;
    row("Updates sent and stored; ns each", &UPDATES, async |n| {
        Ok(store(n).await?[0] * 1e9)
    })
    .await?;
    row("Stored updates loaded; ns each", &UPDATES, async |n| {
        Ok(store(n).await?[1] * 1e9)
    })
    .await
}

/// Prints the median, per unit, of what `job` measures at each size.
async fn row(name: &str, sizes: &[usize], job: impl AsyncFn(usize) -> Result<f64>) -> Result<()> {
    let mut cells = Vec::new();
    for &size in sizes {
        let mut costs = Vec::new();
        for _ in 0..ROUNDS {
            costs.push(job(size).await? / size as f64);
        }
        costs.sort_by(f64::total_cmp);
        cells.push(format!("{size}: {:.0}", costs[ROUNDS / 2]));
    }
    println!("| {name} | {} |", cells.join(" · "));
    Ok(())
}

/// All sessions stay open. Their turns run in waves that fit the limit on open requests.
async fn sessions(agent: &AgentConnection, counter: &Counter, count: usize) -> Result<f64> {
    let began = Instant::now();
    let mut sessions = Vec::new();
    for _ in 0..count {
        sessions.push(agent.new_session(new_session()).await?);
    }
    for wave in sessions.chunks(4_000) {
        for turn in Vec::from_iter(wave.iter().map(|session| session.prompt("/stream 20 64"))) {
            turn.await?;
        }
    }
    ensure!(counter.take() == count * 20 * 64, "text was lost");
    Ok(began.elapsed().as_secs_f64())
}

async fn echo(agent: &AgentConnection, counter: &Counter, kib: usize) -> Result<f64> {
    let session = agent.new_session(new_session()).await?;
    let text = format!("{:63}\n", "a line of a big file").repeat(kib * 16);
    let began = Instant::now();
    session.prompt(text).await?;
    ensure!(counter.take() == kib << 10, "text was lost");
    Ok(began.elapsed().as_secs_f64())
}

/// Of every ten updates, one starts a tool call, one ends the very first, and the rest are text.
fn nth_update(n: usize) -> v1::SessionUpdate {
    match n % 10 {
        0 => v1::ToolCall::new(n.to_string(), "Read a file").into(),
        1 => v1::ToolCallUpdate::new("0")
            .status(v1::ToolCallStatus::Completed)
            .into(),
        _ => v1::SessionUpdate::agent_message("a few words of the answer "),
    }
}

fn fold(count: usize) -> f64 {
    let (session, began) = (v1::SessionId::new("session"), Instant::now());
    let mut conversation = Conversation::new(&session);
    for n in 0..count {
        conversation.apply(v1::SessionNotification::new(&session, nth_update(n)));
    }
    std::hint::black_box(&conversation);
    began.elapsed().as_secs_f64()
}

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
        request: v1::PromptRequest,
    ) -> acp_agent::Result<v1::PromptResponse> {
        for n in 0..request.text().parse()? {
            turn.update(nth_update(n)).await?;
        }
        Ok(v1::PromptResponse::end_turn())
    }
}

/// The seconds to send and store a turn, and to load it over a new connection.
async fn store(count: usize) -> Result<[f64; 2]> {
    let (folder, counter) = (tempfile::tempdir()?, Counter::default());
    let connect = async || {
        let (near, far) = Transport::pair();
        let server = Server::new(v1::Implementation::new("talker", "0"), Talker);
        tokio::spawn(server.store(FileStore::open(folder.path())?).serve(far));
        anyhow::Ok(counter.connector().connect(near).await?)
    };

    let agent = connect().await?;
    let session = agent.new_session(new_session()).await?;
    let began = Instant::now();
    session.prompt(count.to_string()).await?;
    let (stored, live_bytes) = (began.elapsed(), counter.take());
    agent.close().await;

    let agent = connect().await?;
    let began = Instant::now();
    agent
        .load_session(v1::LoadSessionRequest::new(
            session.id(),
            std::env::temp_dir(),
        ))
        .await?;
    ensure!(counter.take() == live_bytes, "the replay differs");
    Ok([stored, began.elapsed()].map(|time| time.as_secs_f64()))
}
