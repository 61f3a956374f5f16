//! A driver that writes prepared requests and only counts the lines that come back, so that it
//! costs every agent the same, and little.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub struct Agent {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    pub session: Value,
}

impl Agent {
    /// Starts the agent and opens a session.
    pub fn open(command: Command) -> Result<Self> {
        let mut agent = Self::start(command)?;
        agent.send(&request("session/new", r#"{"cwd":"/","mcpServers":[]}"#))?;
        agent.session =
            serde_json::from_str::<Value>(&agent.receive()?)?["result"]["sessionId"].take();
        Ok(agent)
    }

    pub fn start(mut command: Command) -> Result<Self> {
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (input, output) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .context("no pipes")?;
        let output = BufReader::with_capacity(1 << 20, output);
        let mut agent = Self {
            process,
            input,
            output,
            session: Value::Null,
        };

        agent.send(&request("initialize", r#"{"protocolVersion":1}"#))?;
        agent.receive()?;
        Ok(agent)
    }

    pub fn prompt(&self, text: &str) -> String {
        let prompt = format!(r#"[{{"type":"text","text":{}}}]"#, Value::from(text));
        request(
            "session/prompt",
            &format!(r#"{{"sessionId":{},"prompt":{prompt}}}"#, self.session),
        )
    }

    /// The seconds from the first byte of a prompt to the last of its response.
    pub fn turn(&mut self, text: &str, chunks: usize) -> Result<f64> {
        let request = self.prompt(text);
        let began = Instant::now();
        self.send(&request)?;
        self.drain(chunks)?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// Loads a session, and gives the bytes of its replay.
    pub fn load(&mut self, session: &Value) -> Result<usize> {
        let params = format!(r#"{{"sessionId":{session},"cwd":"/","mcpServers":[]}}"#);
        self.send(&request("session/load", &params))?;
        self.skip_to_result()
    }

    /// Reads one of our agents' notifications up to a response, and gives their bytes.
    pub fn skip_to_result(&mut self) -> Result<usize> {
        let (mut line, mut bytes) = (Vec::new(), 0);
        loop {
            line.clear();
            self.output.read_until(b'\n', &mut line)?;
            if !line.starts_with(br#"{"jsonrpc":"2.0","method""#) {
                let response: Value = serde_json::from_slice(&line)?;
                ensure!(response["error"].is_null(), "{response}");
                return Ok(bytes);
            }
            bytes += line.len();
        }
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        Ok(self.input.write_all(line.as_bytes())?)
    }

    pub fn receive(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(
            self.output.read_line(&mut line)? > 0,
            "the agent closed its output"
        );
        Ok(line)
    }

    /// Reads `chunks` lines and the response that must follow them.
    pub fn drain(&mut self, mut chunks: usize) -> Result<()> {
        while chunks > 0 {
            let bytes = self.output.fill_buf()?;
            ensure!(!bytes.is_empty(), "the agent closed its output");
            let lines = memchr::memchr_iter(b'\n', bytes).count();
            let used = match lines >= chunks {
                true => {
                    memchr::memchr_iter(b'\n', bytes)
                        .nth(chunks - 1)
                        .context("counted")?
                        + 1
                }
                false => bytes.len(),
            };
            self.output.consume(used);
            chunks = chunks.saturating_sub(lines);
        }
        ensure!(
            self.receive()?.contains("end_turn"),
            "the turn did not end after its chunks"
        );
        Ok(())
    }

    pub fn peak_mib(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .context("no VmHWM")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn request(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#) + "\n"
}
