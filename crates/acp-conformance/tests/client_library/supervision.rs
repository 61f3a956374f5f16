//! Agents that are processes: those that cannot start, and those that are killed.

use std::process::Command;
use std::sync::{Arc, Mutex};

use acp_client::{AgentEntry, Direction, ErrorKind, v1};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;

use crate::app::{App, mock_agent};

fn pid(agent: &acp_client::AgentConnection) -> Pid {
    Pid::from_raw(agent.process_id().unwrap().cast_signed()).unwrap()
}

#[tokio::test]
async fn an_agent_that_is_missing_or_exits_at_once_says_why() {
    let (connector, _) = App::connector();
    let error = connector
        .spawn(AgentEntry::new("no-such-agent"))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CommandNotFound);
    assert!(error.to_string().contains("no-such-agent"), "{error}");

    let lines = Arc::new(Mutex::new(Vec::new()));
    let heard = lines.clone();
    let connector = connector.on_stderr(move |line| heard.lock().unwrap().push(line.to_owned()));
    let broken = AgentEntry::new("sh").args(["-c", "echo 'bad config' >&2; exit 3"]);
    let error = connector.spawn(broken).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exited);
    assert_eq!(error.exit().unwrap().code(), Some(3));
    assert_eq!(error.exit().unwrap().stderr_tail().trim(), "bad config");
    assert!(!format!("{error} {error:?}").contains("bad config"));
    assert_eq!(*lines.lock().unwrap(), ["bad config"]);

    let crossed: acp_client::Error = serde_json::from_value(serde_json::json!(error)).unwrap();
    assert_eq!(crossed.exit().unwrap().code(), Some(3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_survives_a_kill_with_its_mode_and_options() {
    let (state, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (connector, app) = App::connector();
    let agent = connector.spawn(mock_agent(state.path())).await.unwrap();
    let session = agent
        .new_session(v1::NewSessionRequest::new(project.path()))
        .await
        .unwrap();
    session.set_mode("plan").await.unwrap();
    session
        .set_config_option("model", "mock-large")
        .await
        .unwrap();
    session.set_config_option("effort", "high").await.unwrap();
    session.set_config_option("thoughts", false).await.unwrap();
    let before = app.chat(&session, "/setup").await;

    let heard = app.heard.notified();
    let turn = session.prompt("/wait");
    heard.await;
    kill_process(pid(&agent), Signal::KILL).unwrap();
    let error = turn.await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exited);
    assert_eq!(error.exit().unwrap().signal(), Some(9));
    assert!(!agent.is_connected());

    assert_eq!(app.chat(&session, "/setup").await, before);
    assert!(app.chat(&session, "/mode").await.contains("plan"));
    let second = pid(&agent);
    agent.close().await;
    assert!(test_kill_process(second).is_err());
}

#[tokio::test]
async fn a_sign_in_command_keeps_a_cleared_environment_and_a_server_gets_its_full_path() {
    let (state, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let entry = mock_agent(state.path());
    let mut command = Command::new("/bin/sh");
    // A sign-in adds one argument, and fails here if it has inherited anything.
    let script = r#"[ -z "$CARGO_MANIFEST_DIR" ] && [ "$KEPT" = yes ] && exec "$@""#;
    command
        .args(["-c", script, "sh", &entry.command])
        .args(&entry.args);
    command.env_clear().env("KEPT", "yes");

    let sent = Arc::new(Mutex::new(Value::Null));
    let last = sent.clone();
    let connector = App::connector().0.tap(move |direction, line| {
        if direction == Direction::Outgoing {
            *last.lock().unwrap() = serde_json::from_slice(line).unwrap();
        }
    });
    let connector =
        connector.terminal_auth(|mut command| async move { Ok(command.output()?.status) });
    let agent = connector.spawn(command).await.unwrap();
    agent.authenticate("mock-terminal").await.unwrap();

    let server = v1::McpServerStdio::new("tools", "true");
    agent
        .new_session(v1::NewSessionRequest::new(project.path()).mcp_servers([server]))
        .await
        .unwrap();
    let path = sent.lock().unwrap()["params"]["mcpServers"][0]["command"].take();
    let path = path.as_str().unwrap();
    assert!(path.starts_with('/') && path.ends_with("/true"), "{path}");
    agent.close().await;
}
