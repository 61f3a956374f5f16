//! Sessions that belong to their user, with several links at once.

mod attach;
mod pace;
mod questions;
mod users;

use std::time::Duration;

use acp_agent::{FileStore, Limits, Result, Server, Turn, unique_id, v1};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::scripted::{Scripted, on_prompt, tell};
use crate::wire::*;

/// Does what each word of the prompt says.
pub(crate) async fn act(turn: Turn, text: String) -> Result<()> {
    for word in text.split(' ') {
        match word {
            "ask" => {
                let mut tool = turn
                    .tool_call(v1::ToolCall::new(unique_id(), "Deploy"))
                    .await?;
                let verdict = tool.ask().await;
                tell(&turn, verdict).await?;
                tool.complete().await?;
            }
            "read" => tell(&turn, turn.read_text_file("a").await).await?,
            "notice" => tell(&turn, turn.update(v1::Notice::new("info", "Hi")).await).await?,
            "flood" => {
                for number in 0..20_000 {
                    turn.say(format!("{number:063} ")).await?;
                }
            }
            "nap" => tokio::time::sleep(Duration::from_secs(10)).await,
            "wait" => turn.cancelled().await,
            word => turn.say(word).await?,
        }
    }
    Ok(())
}

pub(crate) struct Stage {
    pub(crate) server: Server<Scripted>,
    _folder: TempDir,
}

impl Stage {
    pub(crate) fn new() -> Self {
        Self::of(on_prompt(act), Limits::default())
    }

    pub(crate) fn of(agent: Scripted, limits: Limits) -> Self {
        let folder = TempDir::new().unwrap();
        let store = FileStore::open(folder.path()).unwrap();
        Self {
            server: agent.server().limits(limits).store(store).share_sessions(),
            _folder: folder,
        }
    }

    pub(crate) async fn open(&self) -> (Wire, Value) {
        Wire::open(self.server.clone()).await
    }

    /// A link that has loaded `session`, and what came before the response.
    pub(crate) async fn load_with(&self, session: &Value, offer: Value) -> (Wire, Vec<Value>) {
        let mut wire = Wire::initialized(self.server.clone(), offer).await;
        let (response, replay) = wire.call("session/load", reopen(session)).await;
        assert!(response["error"].is_null(), "{response}");
        (wire, replay)
    }

    pub(crate) async fn load(&self, session: &Value) -> (Wire, Vec<Value>) {
        self.load_with(session, everything()).await
    }
}

/// Each message in a word or two: the text of a chunk, the state of a marker, or else its kind.
pub(crate) fn story(messages: &[Value]) -> Vec<String> {
    let line = |message: &Value| {
        let update = &message["params"]["update"];
        let marker = &update["_meta"]["acp-rs/turn"];
        let words = match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => vec![&update["content"]["text"]],
            Some("user_message_chunk") => {
                return format!("> {}", said(std::slice::from_ref(message)));
            }
            Some("tool_call_update") if update["status"].is_string() => vec![&update["status"]],
            Some("state_update") => vec![&update["state"], &update["stopReason"]],
            Some(_) if marker.is_object() => vec![&marker["state"], &marker["stopReason"]],
            Some(_) => vec![&update["sessionUpdate"]],
            None if message["method"].is_null() => return "response".to_owned(),
            None => vec![&message["method"]],
        };
        let words = words.into_iter().filter_map(Value::as_str);
        Vec::from_iter(words.map(str::trim)).join(" ")
    };
    messages.iter().map(line).collect()
}

pub(crate) fn pick(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}
