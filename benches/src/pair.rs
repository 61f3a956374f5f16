//! Each library's client against its own agent.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::cargo::Programs;
use crate::table::{Contender, Table, percentile};

const CHUNKS: usize = 200_000;
const ASKS: usize = 2000;

pub fn measure(contender: Contender, programs: &Programs, table: &mut Table) -> Result<()> {
    let (client, agent) = match contender {
        Contender::Ours => (programs.path("ours-client"), programs.path("stream-agent")),
        Contender::Tuned => (programs.path("rival-client"), programs.path("rival-agent")),
        Contender::Default | Contender::Limit => return Ok(()),
    };
    let command = |prompt: &str, repeats: usize| {
        let mut command = Command::new(client);
        command.arg(agent).args([prompt, &repeats.to_string()]);
        command
    };
    let mut add = |measure, value| table.add(measure, contender, value);

    let stream = format!("/stream {CHUNKS} 64");
    add(
        "Pair: a chunk, µs",
        turn_micros(command(&stream, 1), CHUNKS * 64)? / CHUNKS as f64,
    );
    add(
        "Pair: a turn, µs",
        turn_micros(command("hello", 2000), "hello".len())?,
    );
    let asks = turn_micros(command(&format!("/ask {ASKS}"), 1), 0)?;
    add("Pair: a permission request, µs", asks / ASKS as f64);

    let mut printer = command(&stream, 1);
    printer.arg("--print");
    if contender == Contender::Ours {
        printer = Command::new(programs.path("acp-chat"));
        printer.args(["--prompt", &stream, "--"]).arg(agent);
    }
    add(
        "Pair: a chunk into a file, µs",
        micros_into_file(printer)? / CHUNKS as f64,
    );
    Ok(())
}

/// The median turn, as the client timed it. Each must have delivered `bytes` of text.
fn turn_micros(mut client: Command, bytes: usize) -> Result<f64> {
    let output = client.output()?;
    let report = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "the client failed: {report}");
    let turn = |line: &str| {
        let (nanos, received) = line.split_once(' ').context("a bad line from the client")?;
        ensure!(
            received.parse() == Ok(bytes),
            "a turn delivered {received} of {bytes} bytes"
        );
        Ok(nanos.parse::<f64>()? / 1e3)
    };
    Ok(percentile(
        report.lines().map(turn).collect::<Result<_>>()?,
        50,
    ))
}

/// The whole run of a client, start and shutdown included.
fn micros_into_file(mut client: Command) -> Result<f64> {
    let file = tempfile::tempfile()?;
    client
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(Stdio::null());
    let began = Instant::now();
    ensure!(client.status()?.success(), "the client failed");
    let elapsed = began.elapsed();
    ensure!(
        file.metadata()?.len() >= CHUNKS as u64 * 64,
        "the file is short"
    );
    Ok(elapsed.as_secs_f64() * 1e6)
}
