//! Each agent against the raw driver.

use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cargo::Programs;
use crate::table::{Contender, Table, percentile};
use crate::wire::Agent;

const CHUNKS: usize = 100_000;

pub fn measure(contender: Contender, programs: &Programs, table: &mut Table) -> Result<()> {
    let open = |ours| {
        let mut command = Command::new(programs.path(match contender {
            Contender::Ours => ours,
            Contender::Tuned | Contender::Default => "rival-agent",
            Contender::Limit => "limit-agent",
        }));
        command.args((contender == Contender::Default).then_some("--default"));
        Agent::open(command)
    };
    let mut add = |measure, value| table.add(measure, contender, value);

    let mut agent = open("stream-agent")?;
    let turns = (0..2000)
        .map(|_| agent.turn("hello", 1))
        .collect::<Result<Vec<_>>>()?;
    let stream = agent.turn(&format!("/stream {CHUNKS} 64"), CHUNKS)?;
    add("Agent: a chunk, µs", stream * 1e6 / CHUNKS as f64);
    add("Agent: a turn, µs", percentile(turns, 50) * 1e6);
    add("Agent: peak while streaming, MiB", agent.peak_mib()?);

    // A new process, since one whose heap grew while it streamed pays for no fresh memory.
    let mut agent = open("stream-agent")?;
    let big = "line of a big file\n".repeat((8 << 20) / 20);
    add("Agent: echo of 8 MiB, ms", agent.turn(&big, 1)? * 1e3);
    agent.turn(&big, 1)?;
    let third = agent.turn(&big, 1)?;
    add("Agent: the third such echo, ms", third * 1e3);

    let mut agent = open("stream-agent")?;
    agent.send(&agent.prompt("/stream 50000 1000"))?;
    std::thread::sleep(Duration::from_millis(500));
    agent.drain(50_000)?;
    add("Agent: peak to a slow reader, MiB", agent.peak_mib()?);

    if contender != Contender::Limit {
        let delays = drip(&mut open("drip-agent")?)?;
        add(
            "Agent: a lone chunk, median µs",
            percentile(delays.clone(), 50),
        );
        add(
            "Agent: a lone chunk, 99th percentile µs",
            percentile(delays, 99),
        );
    }
    Ok(())
}

/// The microseconds that each of some widely spaced chunks takes to arrive. Its text is the time
/// at which the agent's code sent it.
fn drip(agent: &mut Agent) -> Result<Vec<f64>> {
    const DROPS: usize = 500;
    agent.send(&agent.prompt(&format!("/drip {DROPS}")))?;
    let delay = |_| {
        let line = agent.receive()?;
        let arrived = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos();
        let message: Value = serde_json::from_str(&line)?;
        let text = message["params"]["update"]["content"]["text"].as_str();
        Ok(arrived.saturating_sub(text.context("not a chunk")?.parse()?) as f64 / 1e3)
    };
    (0..DROPS).map(delay).collect()
}
