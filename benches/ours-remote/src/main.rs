//! A server on loopback, and its clients. Every connection resumes.
//!
//! | Command | Does |
//! | --- | --- |
//! | `speed ROUNDS` | compares chunks and turns with `rival-remote`, which must be built |
//! | `load` | runs `idle` and `crowd` on each profile |
//! | `serve` | prints its URL, and serves |
//! | `drive URL PROMPT REPEATS` | writes each turn's nanoseconds and received bytes to stderr |
//! | `idle URL PID` | prints what an idle connection with a session costs the server `PID` |
//! | `crowd URL` | prints how evenly connections that all stream at once are served |
//!
//! The scheme `h2` stands for HTTP/2 in plain text.

mod compare;

use std::time::{Duration, Instant};

use acp_agent::{Agent, Server, Setup, Turn, async_trait, v1};
use acp_client::{AgentConnection, Session};
use acp_remote::{Endpoint, Limits, Listener, Remote, Token};
use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use ours::{Counter, new_session};
use rustix::process::{Resource, getrlimit, setrlimit};

const TOKEN: &str = "benchmark";
const IDLE: u64 = 10_000;
const CROWD: u64 = 1000;

/// `/stream N SIZE` is N chunks of SIZE bytes, and any other prompt is its own echo.
struct Stream;

#[async_trait]
impl Agent for Stream {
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
        let text = request.prompt[0].as_text().unwrap_or_default();
        let numbers: Vec<usize> = text.split(' ').filter_map(|it| it.parse().ok()).collect();
        let (count, chunk) = match numbers[..] {
            [count, size] => (count, "x".repeat(size)),
            _ => (1, text.to_owned()),
        };
        for _ in 0..count {
            turn.say(&chunk).await?;
        }
        Ok(v1::PromptResponse::end_turn())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["speed", rounds] => compare::speed(rounds.parse()?),
        ["load"] => compare::load(),
        ["serve"] => serve().await,
        ["drive", url, prompt, repeats] => drive(url, prompt, repeats.parse()?).await,
        ["idle", url, pid] => idle(url, pid, files.current.unwrap_or(u64::MAX)).await,
        ["crowd", url] => crowd(url).await,
        _ => {
            bail!("usage: ours-remote speed ROUNDS | load")
        }
    }
}

async fn serve() -> Result<()> {
    let server = Server::new(v1::Implementation::new("bench", "0"), Stream);
    let endpoint = Endpoint::new(Token::new(TOKEN)?, move |transport, _| {
        server.clone().serve(transport)
    });
    let listener = Listener::bind("127.0.0.1:0").await?;
    println!("{}", listener.url());
    Ok(listener.serve(endpoint).await?)
}

async fn open(url: &str) -> Result<(Counter, AgentConnection, Session)> {
    let remote = match url.strip_prefix("h2") {
        Some(rest) => Remote::new(&format!("http{rest}"))?.http2(),
        None => Remote::new(url)?,
    };
    let counter = Counter::default();
    let transport = remote.token(Token::new(TOKEN)?).connect().await?;
    let agent = counter.connector().connect(transport).await?;
    let session = agent.new_session(new_session()).await?;
    Ok((counter, agent, session))
}

async fn open_many(url: &str, count: u64) -> Result<Vec<(Counter, AgentConnection, Session)>> {
    stream::iter(0..count)
        .map(|_| open(url))
        .buffer_unordered(32)
        .try_collect()
        .await
}

async fn drive(url: &str, prompt: &str, repeats: usize) -> Result<()> {
    let (counter, agent, session) = open(url).await?;
    let mut report = String::new();
    for _ in 0..repeats {
        let began = Instant::now();
        session.prompt(prompt).await?;
        report += &format!("{} {}\n", began.elapsed().as_nanos(), counter.take());
    }
    eprint!("{report}");
    agent.close().await;
    Ok(())
}

async fn idle(url: &str, pid: &str, files: u64) -> Result<()> {
    let resident_kib = || -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        Ok(line
            .context("no VmRSS")?
            .trim_end_matches("kB")
            .trim()
            .parse()?)
    };
    // Over HTTP/1.1 a connection has two sockets: one for its stream, and one for its POSTs.
    let sockets = if url.starts_with("http") { 2 } else { 1 };
    let count = IDLE.min(files.saturating_sub(200) / sockets);
    let before = resident_kib()?;
    let open = open_many(url, count).await?;
    // Past the first ping of each.
    tokio::time::sleep(Limits::default().ping + Duration::from_secs(1)).await;
    let each = (resident_kib()? - before) / count as f64;
    for (.., session) in open.iter().step_by(100) {
        session.prompt("hello").await?;
    }
    println!("{count} idle: {each:.1} KiB each");
    Ok(())
}

async fn crowd(url: &str) -> Result<()> {
    let open = open_many(url, CROWD).await?;
    let endless = format!("/stream {} 64", u32::MAX);
    let _turns: Vec<_> = open
        .iter()
        .map(|(.., session)| session.prompt(&endless))
        .collect();
    let chunks = async || {
        tokio::time::sleep(Duration::from_secs(5)).await;
        Vec::from_iter(open.iter().map(|(counter, ..)| counter.take() / 64))
    };
    chunks().await;
    let began = Instant::now();
    let mut counts = chunks().await;
    counts.sort_unstable();
    let rate = |count: usize| count as f64 / began.elapsed().as_secs_f64();
    let [least, median, most] = [0, counts.len() / 2, counts.len() - 1].map(|at| rate(counts[at]));
    println!(
        "{CROWD} streaming: {least:.0} chunks a second at least, {median:.0} median, {most:.0} at most"
    );
    ensure!(counts[0] > 0, "a connection made no progress");
    Ok(())
}
