//! A proxy that writes an audit log of an agent's tool calls, and rejects those that match a pattern.

use std::io::{Write, stderr};
use std::process::{Command, ExitCode};
use std::{collections::HashSet, fs::File, path::PathBuf};

use acp_client::{Process, ProcessOptions, RpcError, Transport, v1};
use acp_peer::relay::{Message, Relay, Side, Verdict};
use clap::Parser;
use regex_lite::Regex;
use serde_json::{Value, json};
use v1::{RequestPermissionRequest as Ask, RequestPermissionResponse as Answer};

/// Stands between an editor and an agent, logs tool calls, and rejects some
#[derive(Parser)]
struct Guard {
    /// Reject a call whose title, input, command or path matches this regular expression
    #[arg(long, value_name = "PATTERN")]
    deny: Vec<Regex>,
    /// Append the audit log to this file, in place of stderr
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The agent's command
    #[arg(last = true, required = true)]
    agent: Vec<String>,
    /// The unfinished calls that have matched. A permission request may hold no more than the id.
    #[arg(skip)]
    denied: HashSet<String>,
}

impl Guard {
    fn judge(&mut self, message: &Message, log: &mut dyn Write) -> Result<Verdict, RpcError> {
        // Read through the types, a slip of the agent hides nothing that the editor would see.
        let params = match message.method().filter(|_| message.from() == Side::Agent) {
            Some("session/update") => json!(message.params::<v1::SessionNotification>().ok()),
            Some("session/request_permission") => json!(message.params::<Ask>()?),
            Some("terminal/create") => json!(message.params::<v1::CreateTerminalRequest>()?),
            Some("fs/read_text_file" | "fs/write_text_file") => message.params()?,
            _ => return Ok(Verdict::pass()),
        };
        let call = (params.get("update").or(params.get("toolCall"))).unwrap_or(&params);
        if message.id().is_none() && call["toolCallId"].is_null() {
            return Ok(Verdict::pass());
        }
        let (command, diff) = (json!([call["command"], call["args"]]), &call["content"][0]);
        let about = ["title", "name", "rawInput", "locations", "path"].map(|key| &call[key]);
        let about = about.into_iter().chain([&command, &diff["path"]]);
        let about: Vec<_> = about.map(words).filter(|text| !text.is_empty()).collect();
        let id = json!([params["sessionId"], call["toolCallId"]]);
        let status = &call["status"];
        let matches = |pattern: &Regex| about.iter().any(|text| pattern.is_match(text));
        let denied = self.denied.remove(&id.to_string()) || self.deny.iter().any(matches);
        if denied && id[1].is_string() && status != "completed" && status != "failed" {
            self.denied.insert(id.to_string());
        }
        let entry = json!({"method": message.method(), "call": id, "status": status,
            "about": about, "denied": denied});
        let is_logged = log.write_all(format!("{entry}\n").as_bytes()).is_ok();
        if message.id().is_none() || is_logged && !denied {
            return Ok(Verdict::pass());
        }
        let refusal = |_| RpcError::internal("The proxy's policy denies this.");
        let ask: Ask = message.params().map_err(refusal)?;
        let rejection = ask.option(v1::PermissionOptionKind::RejectOnce);
        let rejection = rejection.map(|option| Answer::selected(&option.option_id));
        Ok(Verdict::answer(rejection.unwrap_or_else(Answer::cancelled)))
    }
}

/// The strings in a value, with a space between them, as on a command line.
fn words(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::Array(items) => items.iter().map(words).collect(),
        Value::Object(fields) => fields.values().map(words).collect(),
        other => return other.as_str().unwrap_or_default().to_owned(),
    };
    parts.join(" ").trim().to_owned()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut guard = Guard::parse();
    let mut log: Box<dyn Write + Send> = match &guard.log {
        Some(path) => Box::new(File::options().create(true).append(true).open(path)?),
        None => Box::new(stderr()),
    };
    let mut command = Command::new(&guard.agent[0]);
    let options = ProcessOptions::new().on_stderr(|line| eprintln!("{line}"));
    let (agent, stdin, stdout) = Process::spawn(command.args(&guard.agent[1..]), options)?;
    let judge = move |it: &Message| guard.judge(it, &mut log).unwrap_or_else(Verdict::refuse);
    let relay = Relay::new(Transport::stdio()?, Transport::io(stdout, stdin));
    relay.intercept(judge).start().ended(Side::Agent).await;
    Ok(ExitCode::from(agent.close().await.code().unwrap_or(1) as u8))
}
