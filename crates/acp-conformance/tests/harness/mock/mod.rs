//! The mock agent as a process, and with it the file store under `kill -9` and on a full disk.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_acp-conformance");

/// A client that offers nothing and allows everything.
struct Mock {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    setup: Value,
}

impl Mock {
    async fn start(state: &Path, flags: &[&str]) -> Self {
        Self::start_with(Command::new(PROGRAM), state, flags).await
    }

    async fn start_with(mut command: Command, state: &Path, flags: &[&str]) -> Self {
        command
            .arg("mock-agent")
            .arg("--state")
            .arg(state)
            .args(flags);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let setup = json!({"cwd": state, "mcpServers": []});
        let mut mock = Self {
            child,
            lines,
            setup,
        };
        mock.call("initialize", json!({"protocolVersion": 1})).await;
        mock
    }

    async fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let (input, line) = (self.child.stdin.as_mut().unwrap(), format!("{message}\n"));
        input.write_all(line.as_bytes()).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(&self.lines.next_line().await.unwrap().unwrap()).unwrap()
    }

    /// The response, and the agent's text before it.
    async fn call(&mut self, method: &str, params: Value) -> (Value, String) {
        self.write(json!({"id": 0, "method": method, "params": params}))
            .await;
        let mut text = String::new();
        loop {
            let message = self.next().await;
            let update = &message["params"]["update"];
            if message["method"].is_null() {
                return (message, text);
            } else if update["sessionUpdate"] == "agent_message_chunk" {
                text.extend(update["content"]["text"].as_str());
            } else if !message["id"].is_null() {
                let outcome = json!({"outcome": "selected", "optionId": message["params"]["options"][0]["optionId"]});
                self.write(json!({"id": message["id"], "result": {"outcome": outcome}}))
                    .await;
            }
        }
    }

    async fn open(&mut self) -> Value {
        let (response, _) = self.call("session/new", self.setup.clone()).await;
        response["result"]["sessionId"].clone()
    }

    async fn load(&mut self, session: &Value) -> String {
        let mut params = self.setup.clone();
        params["sessionId"] = session.clone();
        let (response, replay) = self.call("session/load", params).await;
        assert!(response["error"].is_null(), "{response}");
        replay
    }

    async fn turn(&mut self, session: &Value, text: &str) -> (Value, String) {
        self.call("session/prompt", prompt(session, text)).await
    }
}

fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

#[tokio::test]
async fn an_ordinary_prompt_streams_text_and_asks_permission() {
    let state = tempfile::tempdir().unwrap();
    let mut mock = Mock::start(state.path(), &[]).await;
    let session = mock.open().await;
    let expected = "Hello from the mock agent. This is turn 1 (text).\nThe edit was allowed.\n";
    assert_eq!(mock.turn(&session, "hi").await.1, expected);
}

#[tokio::test]
async fn every_listed_command_plays_for_a_client_that_offers_nothing() {
    let state = tempfile::tempdir().unwrap();
    let mut mock = Mock::start(state.path(), &[]).await;
    let session = mock.open().await;
    let (_, help) = mock.turn(&session, "/help").await;
    let commands = help.lines().filter_map(|line| line.split(' ').next());
    let special = ["/help", "/slow", "/wait", "/stop", "/fail", "/expire"];
    let commands = commands.filter(|name| name.starts_with('/') && !special.contains(name));
    let commands: Vec<_> = commands.collect();
    assert!(commands.len() > 20);
    for command in commands {
        let (response, text) = mock.turn(&session, command).await;
        assert_eq!(
            response["result"]["stopReason"], "end_turn",
            "{command}: {response}"
        );
        assert_ne!(text, help, "{command}");
    }
    let (refusal, _) = mock.turn(&session, "/stop refusal").await;
    assert_eq!(refusal["result"]["stopReason"], "refusal");
    for (command, code) in [("/fail", -32603), ("/expire", -32000), ("/help", -32000)] {
        assert_eq!(mock.turn(&session, command).await.0["error"]["code"], code);
    }
}

#[tokio::test]
async fn the_terminal_sign_in_unlocks_the_agent() {
    let state = tempfile::tempdir().unwrap();
    let mut mock = Mock::start(state.path(), &["--require-auth"]).await;
    assert!(mock.open().await.is_null());
    let mut login = Command::new(PROGRAM);
    login
        .args(["mock-agent", "--require-auth", "--state"])
        .arg(state.path());
    assert!(
        login
            .arg("--login")
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
    assert!(mock.open().await.is_string());
}

#[tokio::test]
async fn every_answered_turn_survives_a_kill_in_mid_write() {
    let state = tempfile::tempdir().unwrap();
    let mut mock = Mock::start(state.path(), &[]).await;
    let session = mock.open().await;
    let mut answered = String::new();
    for (round, chunks_before_kill) in [0, 1, 7, 40, 130].into_iter().enumerate() {
        answered += &mock.turn(&session, &format!("/echo <{round}>")).await.1;
        let endless = prompt(&session, "/stream 100000000 3000");
        mock.write(json!({"id": 0, "method": "session/prompt", "params": endless}))
            .await;
        for _ in 0..chunks_before_kill {
            mock.next().await;
        }
        mock.child.kill().await.unwrap();
        mock = Mock::start(state.path(), &[]).await;
        assert_eq!(mock.load(&session).await.replace('x', ""), answered);
    }
}

/// A limit on the size of files makes writes fail, also half-way, as a full disk does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_fails_the_turn_and_loses_nothing() {
    use rustix::process::{Pid, Resource, getrlimit, prlimit};
    let state = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        r#"trap '' XFSZ; ulimit -S -f 16; exec "$0" "$@""#,
        PROGRAM,
    ]);
    let mut mock = Mock::start_with(shell, state.path(), &[]).await;
    let session = mock.open().await;
    let mut shown = mock.turn(&session, "/echo first").await.1;
    for command in ["/stream 1000 1000", "/echo refused"] {
        let (response, text) = mock.turn(&session, command).await;
        let message = response["error"]["message"].as_str().unwrap();
        assert!(message.starts_with("Cannot save the session"), "{message}");
        shown += &text;
    }
    let pid = Pid::from_raw(mock.child.id().unwrap() as i32);
    prlimit(pid, Resource::Fsize, getrlimit(Resource::Fsize)).unwrap();
    shown += &mock.turn(&session, "/echo last").await.1;
    assert!(shown.starts_with("firstx") && shown.ends_with("xlast"));

    mock.child.kill().await.unwrap();
    assert_eq!(
        Mock::start(state.path(), &[]).await.load(&session).await,
        shown
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_stdio_mcp_server_is_asked_for_its_tools() {
    let server = r#"
        answer() {
            read -r line; id=$(printf %s "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
            printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"
        }
        answer '{}'; read -r line; answer "{\"tools\":[{\"name\":\"$TOOL\"}]}""#;
    let state = tempfile::tempdir().unwrap();
    let mut mock = Mock::start(state.path(), &[]).await;
    let env = json!([{"name": "TOOL", "value": "add"}]);
    mock.setup["mcpServers"] =
        json!([{"name": "calc", "command": "/bin/sh", "args": ["-c", server], "env": env}]);
    let session = mock.open().await;
    assert_eq!(
        mock.turn(&session, "/mcp").await.1,
        "MCP servers: 1\n- calc: offers [add]\n"
    );
}
