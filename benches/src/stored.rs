//! Agents with a `FileStore`: streaming beside the official SDK, which stores nothing, and loading
//! beside our first release.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::cargo::Programs;
use crate::table::{Contender, Table, percentile};
use crate::wire::Agent;

const CHUNKS: usize = 100_000;
const LOADED_CHUNKS: usize = 1_000_000;
const CHUNK_BYTES: usize = 64;

pub fn measure(contender: Contender, programs: &Programs, table: &mut Table) -> Result<()> {
    for (measure, ours, prompt) in [
        ("Stored: a chunk, µs", &["stored-agent"][..], "/stream"),
        (
            "Stored: a chunk with a message id, µs",
            &["stored-agent"],
            "/message",
        ),
        (
            "Stored: a chunk of the mock agent, µs",
            &["acp-conformance", "mock-agent", "--state"],
            "/stream",
        ),
    ] {
        let folder = tempfile::tempdir()?;
        let mut agent = match contender {
            Contender::Ours => {
                let mut command = Command::new(programs.path(ours[0]));
                command.args(&ours[1..]).arg(folder.path());
                let mut agent = Agent::open(command)?;
                // The mock agent lists its commands first.
                agent.send(&agent.prompt("/stream 0 1"))?;
                agent.skip_to_result()?;
                agent
            }
            Contender::Tuned => Agent::open(Command::new(programs.path("rival-agent")))?,
            Contender::Default | Contender::Limit => return Ok(()),
        };
        let seconds = agent.turn(&format!("{prompt} {CHUNKS} {CHUNK_BYTES}"), CHUNKS)?;
        table.add(measure, contender, seconds * 1e6 / CHUNKS as f64);
    }
    Ok(())
}

/// Prints what a session of a million chunks takes on disk, and to load in a new process.
pub fn load(programs: &Programs, rounds: u32) -> Result<()> {
    let command = |name, folder: &Path| {
        let mut command = Command::new(programs.path(name));
        command.arg(folder);
        command
    };
    let store = |name| {
        let folder = tempfile::tempdir()?;
        let mut agent = Agent::open(command(name, folder.path()))?;
        agent.turn(
            &format!("/stream {LOADED_CHUNKS} {CHUNK_BYTES}"),
            LOADED_CHUNKS,
        )?;
        let files = std::fs::read_dir(&folder)?.map(|it| Ok(it?.metadata()?.len()));
        let bytes = files.sum::<Result<u64>>()?;
        anyhow::Ok((folder, agent.session.take(), bytes))
    };
    let (then, now) = (store("released-agent")?, store("stored-agent")?);
    let mut cases = [
        ("The first release", "released-agent", &then),
        ("Now", "stored-agent", &now),
        ("Now, from the first release's file", "stored-agent", &then),
    ]
    .map(|case| (case, Vec::new(), Vec::new()));
    for _ in 0..rounds {
        for ((_, name, (folder, session, _)), times, peaks) in &mut cases {
            let mut agent = Agent::start(command(*name, folder.path()))?;
            let began = Instant::now();
            let replayed = agent.load(session)?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            peaks.push(agent.peak_mib()?);
            ensure!(replayed > LOADED_CHUNKS * CHUNK_BYTES, "text was lost");
        }
    }

    println!("| A million chunks | File ÷ text | Load, ms | Peak, MiB | Times as fast |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    let released = percentile(cases[0].1.clone(), 50);
    for ((label, _, (.., bytes)), times, peaks) in cases {
        let size = *bytes as f64 / (LOADED_CHUNKS * CHUNK_BYTES) as f64;
        let (time, peak) = (percentile(times, 50), percentile(peaks, 50));
        println!(
            "| {label} | {size:.2} | {time:.0} | {peak:.1} | {:.1} |",
            released / time
        );
    }
    println!();
    Ok(())
}
