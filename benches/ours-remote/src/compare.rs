//! Runs the servers and their clients as processes, and prints the figures.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

const CHUNKS: usize = 100_000;

/// Dropping it ends the process.
struct Server {
    process: Child,
    /// The URL without its scheme.
    place: String,
}

impl Server {
    fn start(program: &Path) -> Result<Self> {
        let started = Command::new(program)
            .arg("serve")
            .stdout(Stdio::piped())
            .spawn();
        let mut process = started.with_context(|| format!("build {}", program.display()))?;
        let mut url = String::new();
        BufReader::new(process.stdout.take().context("no pipe")?).read_line(&mut url)?;
        let place = url.trim().trim_start_matches("http").to_owned();
        Ok(Self { process, place })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The microseconds of a chunk and of a turn, for `program` with its own server.
fn measure(program: &Path, scheme: &str) -> Result<[f64; 2]> {
    let server = Server::start(program)?;
    let url = format!("{scheme}{}", server.place);
    let turn = |prompt: &str, repeats: &str, bytes: usize| -> Result<f64> {
        let output = Command::new(program)
            .args(["drive", &url, prompt, repeats])
            .output()?;
        let report = String::from_utf8(output.stderr)?;
        ensure!(output.status.success(), "the client failed: {report}");
        let mut micros = Vec::new();
        for line in report.lines() {
            let nanos = line.strip_suffix(&format!(" {bytes}"));
            micros.push(nanos.context("a turn lost text")?.parse::<f64>()? / 1e3);
        }
        Ok(median(micros))
    };
    let stream = turn(&format!("/stream {CHUNKS} 64"), "1", CHUNKS * 64)?;
    Ok([stream / CHUNKS as f64, turn("hello", "2000", 5)?])
}

/// Each round runs both contenders in turn, so a noisy spell hits them alike.
pub fn speed(rounds: usize) -> Result<()> {
    ensure!(rounds > 0, "there must be a round");
    let ours = std::env::current_exe()?;
    let rival = ours.with_file_name("rival-remote");
    println!("| Measure | Ours | Official, tuned | Tuned ÷ ours |\n| --- | --- | --- | --- |");
    for (scheme, profile) in [("ws", "WebSocket"), ("http", "HTTP")] {
        let mut samples = Vec::new();
        for _ in 0..rounds {
            samples.push([measure(&ours, scheme)?, measure(&rival, scheme)?]);
        }
        for (index, what) in ["a chunk", "a turn"].into_iter().enumerate() {
            let of = |side: usize| median(samples.iter().map(|it| it[side][index]).collect());
            let (ours, rival) = (of(0), of(1));
            println!(
                "| {profile}: {what}, µs | {ours:.2} | {rival:.2} | {:.1} |",
                rival / ours
            );
        }
    }
    Ok(())
}

/// What many connections cost our server, on each profile.
pub fn load() -> Result<()> {
    let program = std::env::current_exe()?;
    for (scheme, profile) in [("ws", "WebSocket"), ("http", "HTTP/1.1"), ("h2", "HTTP/2")] {
        println!("{profile}");
        for trial in ["idle", "crowd"] {
            let server = Server::start(&program)?;
            let mut client = Command::new(&program);
            client.arg(trial).arg(format!("{scheme}{}", server.place));
            client.args((trial == "idle").then(|| server.process.id().to_string()));
            ensure!(client.status()?.success(), "`{trial}` failed");
        }
    }
    Ok(())
}
