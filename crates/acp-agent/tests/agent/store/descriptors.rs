//! A store in a process that can open no more files.

use std::fs::File;
use std::process::Command;

use serde_json::json;
use tempfile::tempdir;

use super::store;
use crate::scripted::on_prompt;
use crate::wire::*;

const LIMITED: &str = "ACP_TEST_FEW_DESCRIPTORS";
const ADVICE: &str = "The agent has too many open files; close a session, or raise `ulimit -n`";

/// The limit holds for a whole process, so the test runs in one of its own.
fn rerun_with_few_descriptors() {
    let thread = std::thread::current();
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -n 64 && exec "$0" --exact "$1""#])
        .arg(std::env::current_exe().unwrap())
        .arg(thread.name().unwrap())
        .env(LIMITED, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}");
}

#[tokio::test]
async fn running_out_of_descriptors_is_a_clear_refusal_and_open_sessions_go_on() {
    if std::env::var_os(LIMITED).is_none() {
        return rerun_with_few_descriptors();
    }
    let agent = on_prompt(|turn, text| async move {
        if text == "open" {
            File::open("/dev/null")?;
        }
        turn.say(text).await
    });
    let folder = tempdir().unwrap();
    let server = agent.server().store(store(&folder).page_size(1));
    let (mut wire, closed) = Wire::open(server.close_session()).await;
    wire.ok("session/close", about(&closed)).await;
    let mut open = vec![wire.new_session().await];
    let cursor = wire.ok("session/list", json!({})).await["nextCursor"].clone();
    assert!(cursor.is_string());
    while let Some(opened) = wire.call("session/new", setup()).await.0.get("result") {
        open.push(opened["sessionId"].clone());
    }

    for (method, params) in [
        ("session/new", setup()),
        ("session/load", reopen(&closed)),
        ("session/resume", reopen(&closed)),
        ("session/delete", about(&closed)),
        ("session/list", json!({})),
        ("session/list", json!({"cursor": cursor})),
        ("session/prompt", prompt(&open[0], "open")),
    ] {
        let (response, _) = wire.call(method, params).await;
        assert_eq!(response["error"]["message"], ADVICE, "{method}");
    }
    assert_eq!(stop(&wire.turn(&open[1], "hi").await.0), "end_turn");
    for session in &open[..2] {
        wire.ok("session/close", about(session)).await;
    }
    wire.ok("session/load", reopen(&closed)).await;
}
