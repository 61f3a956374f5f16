//! `soak STREAM_AGENT` runs a million turns and a thousand agents, prints what the processes hold
//! along the way, and fails unless that stays flat.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ours::{Counter, new_session};

const CHECKPOINTS: usize = 10;
/// The growth in resident memory that is put down to the allocator.
const SLACK_KIB: usize = 512;

#[derive(Clone, Copy, Debug)]
struct Holdings {
    kib: usize,
    descriptors: usize,
    threads: usize,
    children: usize,
}

impl Holdings {
    fn of(process: u32) -> Result<Self> {
        let count = |folder| fs::read_dir(format!("/proc/{process}/{folder}")).map(Iterator::count);
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let parent = format!("\nPPid:\t{process}\n");
        let statuses = fs::read_dir("/proc")?
            .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("status")).ok());
        Ok(Self {
            kib: resident
                .context("no VmRSS")?
                .trim_end_matches("kB")
                .trim()
                .parse()?,
            descriptors: count("fd")?,
            threads: count("task")?,
            children: statuses.filter(|status| status.contains(&parent)).count(),
        })
    }
}

fn report(name: &str, series: &[Holdings]) -> Result<()> {
    let (first, last) = (series[0], series[series.len() - 1]);
    let cells = [
        |h: Holdings| h.kib,
        |h: Holdings| h.descriptors,
        |h: Holdings| h.threads,
        |h: Holdings| h.children,
    ];
    let cells = cells.map(|figure| (figure(first), figure(last)));
    println!(
        "| {name} | {} |",
        cells
            .map(|(first, last)| format!("{first} → {last}"))
            .join(" | ")
    );
    let flat =
        last.kib <= first.kib + SLACK_KIB && cells[1..].iter().all(|(first, last)| last <= first);
    ensure!(flat, "{name} grew: {series:?}");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let program = std::env::args()
        .nth(1)
        .context("usage: soak STREAM_AGENT")?;
    let connector = Counter::default().connector();
    println!(
        "| From the first tenth to the end | Resident KiB | Descriptors | Threads | Children |"
    );
    println!("| --- | --- | --- | --- | --- |");

    let agent = connector.spawn(Command::new(&program)).await?;
    let session = agent.new_session(new_session()).await?;
    let (mut clients, mut agents) = (Vec::new(), Vec::new());
    for _ in 0..CHECKPOINTS {
        for turn in 0..1_000_000 / CHECKPOINTS {
            let prompt = ["hello", "/stream 3 64", "/ask 1", "/wait"][turn % 4];
            let turn = session.prompt(prompt);
            if prompt == "/wait" {
                session.cancel();
            }
            turn.await?;
        }
        clients.push(Holdings::of(std::process::id())?);
        agents.push(Holdings::of(
            agent.process_id().context("the agent has gone")?,
        )?);
    }
    agent.close().await;
    report("A million turns: the client", &clients)?;
    report("A million turns: the agent", &agents)?;

    let mut clients = Vec::new();
    for _ in 0..CHECKPOINTS {
        for round in 0..1000 / CHECKPOINTS {
            let agent = connector.spawn(Command::new(&program)).await?;
            agent
                .new_session(new_session())
                .await?
                .prompt("hello")
                .await?;
            if round % 2 == 0 {
                agent.close().await;
            }
        }
        // Those that were only dropped end in the background, and the thread that surveys their
        // trees ends within a second after them.
        tokio::time::sleep(Duration::from_secs(2)).await;
        clients.push(Holdings::of(std::process::id())?);
    }
    report("A thousand agents: the client", &clients)
}
