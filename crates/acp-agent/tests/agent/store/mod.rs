//! Sessions in a folder. Killing the process and filling the disk are tested on `mock-agent`.

#[cfg(unix)]
mod descriptors;
#[cfg(target_os = "linux")]
mod file_systems;
mod files;
mod growth;
mod late_options;
mod listing;
mod oversize;
mod queued;
mod restore;

use std::fs;
use std::path::PathBuf;

use acp_agent::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::options::offer;
use crate::scripted::serve;
use crate::wire::*;

/// Says all the prompts of its session. The request's `_meta` may choose the id.
struct Rememberer;

#[async_trait]
impl Agent for Rememberer {
    type Session = Saved<String>;

    async fn new_session(
        &self,
        setup: Setup,
        request: v1::NewSessionRequest,
    ) -> Result<Saved<String>> {
        if let Some(id) = request.meta.as_ref().and_then(|meta| meta["id"].as_str()) {
            setup.set_id(id)?;
        }
        offer(setup.clone()).await?;
        setup.saved("prompts")
    }

    async fn prompt(
        &self,
        prompts: &Saved<String>,
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        let text = request.text();
        if let Some(title) = text.strip_prefix("title ") {
            turn.update(v1::SessionInfoUpdate::new().title(title))
                .await?;
        }
        match text.as_str() {
            "reset" => prompts.replace([text])?,
            "undo" => prompts.truncate(prompts.len() - 1)?,
            _ => prompts.push(text)?,
        }
        turn.update(v1::Notice::new("info", "Noted")).await?;
        turn.say(format!("[{}]", prompts.to_vec().join(",")))
            .await?;
        Ok(v1::PromptResponse::end_turn())
    }
}

impl CloseSession for Rememberer {}

fn store(folder: &TempDir) -> FileStore {
    FileStore::open(folder.path().join("sessions")).unwrap()
}

async fn connect(folder: &TempDir) -> Wire {
    let server = serve(Rememberer).store(store(folder).page_size(2));
    Wire::initialized(server.close_session(), everything()).await
}

fn files(folder: &TempDir) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.path().join("sessions")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// A session with these prompts, on a connection that has ended.
async fn stored(folder: &TempDir, prompts: &[&str]) -> Value {
    let mut wire = connect(folder).await;
    let session = wire.new_session().await;
    for text in prompts {
        wire.turn(&session, text).await;
    }
    wire.hang_up().await;
    session
}

async fn listed(wire: &mut Wire, mut params: Value) -> Vec<Value> {
    let mut all = Vec::new();
    loop {
        let page = wire.ok("session/list", params.clone()).await;
        all.extend(page["sessions"].as_array().unwrap().iter().cloned());
        params["cursor"] = page["nextCursor"].clone();
        if params["cursor"].is_null() {
            return all;
        }
    }
}
