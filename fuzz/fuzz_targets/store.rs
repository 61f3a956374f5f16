//! Whatever follows the first line of a session's file, a load drops at most a torn last line and
//! gives the same outcome when repeated, and a healthy session beside it is still listed. The
//! outcome is also the same with a space in each chunk's line, which keeps it from the quick parser.
#![no_main]

use std::fs;
use std::path::Path;

use acp_agent::{Agent, FileStore, Result, Saved, Server, Setup, Transport, Turn, async_trait};
use acp_types::v1::*;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

struct Keeper;

#[async_trait]
impl Agent for Keeper {
    type Session = Saved<Value>;

    async fn new_session(&self, setup: Setup, request: NewSessionRequest) -> Result<Saved<Value>> {
        if !setup.is_restored() {
            setup.set_id(request.meta.unwrap()["id"].as_str().unwrap())?;
        }
        setup.saved("list")
    }

    async fn prompt(&self, _: &Saved<Value>, _: Turn, _: PromptRequest) -> Result<PromptResponse> {
        Ok(PromptResponse::end_turn())
    }
}

/// Makes one call over a connection of its own. Returns the updates and, last, the response.
async fn call(folder: &Path, method: &str, params: Value) -> Vec<Value> {
    let (mut requests, input) = tokio::io::duplex(1 << 16);
    let (output, lines) = tokio::io::duplex(1 << 16);
    let server = Server::new(Implementation::new("keeper", "0"), Keeper);
    let server = server.store(FileStore::open(folder).unwrap());
    let server = tokio::spawn(server.serve(Transport::io(input, output)));
    let offer = json!({"protocolVersion": 1, "clientCapabilities": {"subagents": {}, "plan": {}}});
    for (id, method, params) in [(0, "initialize", offer), (1, method, params)] {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        requests
            .write_all(format!("{request}\n").as_bytes())
            .await
            .unwrap();
    }

    let (mut lines, mut messages) = (BufReader::new(lines).lines(), Vec::<Value>::new());
    while messages.last().is_none_or(|message| message["id"] != 1) {
        messages.push(serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap());
    }
    drop(requests);
    server.await.unwrap().unwrap();
    messages
}

async fn check(folder: &Path, tail: &[u8]) {
    let setup = |id| json!({"sessionId": id, "cwd": "/", "mcpServers": [], "_meta": {"id": id}});
    call(folder, "session/new", setup("s")).await;
    let file = fs::read_dir(folder)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    call(folder, "session/new", setup("healthy")).await;
    let written = [&fs::read(&file).unwrap(), tail].concat();
    fs::write(&file, &written).unwrap();

    let listing = call(folder, "session/list", json!({})).await.pop().unwrap();
    let listed = listing["result"]["sessions"].as_array().unwrap();
    assert!(
        listed
            .iter()
            .any(|session| session["sessionId"] == "healthy")
    );

    let first = call(folder, "session/load", setup("s")).await;
    let whole_lines = &written[..=written.iter().rposition(|&byte| byte == b'\n').unwrap()];
    assert!(
        fs::read(&file).unwrap().starts_with(whole_lines),
        "a whole line was lost"
    );
    assert_eq!(first, call(folder, "session/load", setup("s")).await);

    let respell = |line: &[u8]| match line.strip_prefix(br#"{"sent":"#) {
        Some(rest) => [br#"{"sent": "#, rest].concat(),
        None => line.to_vec(),
    };
    let lines = written.split_inclusive(|&byte| byte == b'\n');
    fs::write(&file, Vec::from_iter(lines.flat_map(respell))).unwrap();
    assert_eq!(first, call(folder, "session/load", setup("s")).await);
}

libfuzzer_sys::fuzz_target!(|tail: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(check(folder.path(), tail));
});
