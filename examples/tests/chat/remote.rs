//! `--url`, against an agent that the test plays behind a real listener.

use std::process::{Output, Stdio};

use acp_remote::{Endpoint, Listener, Token};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::Command;
use tokio::sync::mpsc;

/// One connection. Dropping it ends the connection for good, as when a server dies.
struct Agent(BufReader<DuplexStream>);

impl Agent {
    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    /// Returns the request's id.
    async fn expect(&mut self, method: &str) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        let mut request: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(request["method"], method);
        request["id"].take()
    }

    async fn serve(&mut self, method: &str, result: Value) {
        let id = self.expect(method).await;
        self.send(json!({"id": id, "result": result})).await;
    }

    async fn initialize(&mut self) {
        let capabilities =
            json!({"loadSession": true, "_meta": {"acp-rs/sharing": {"version": 1}}});
        self.serve(
            "initialize",
            json!({"protocolVersion": 1, "agentCapabilities": capabilities}),
        )
        .await;
    }

    async fn update(&mut self, update: Value) {
        self.send(
            json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}),
        )
        .await;
    }

    async fn say(&mut self, who: &str, text: &str) {
        let content = json!({"type": "text", "text": text});
        self.update(json!({"sessionUpdate": format!("{who}_message_chunk"), "content": content}))
            .await;
    }

    async fn mark(&mut self, marker: Value) {
        self.update(
            json!({"sessionUpdate": "session_info_update", "_meta": {"acp-rs/turn": marker}}),
        )
        .await;
    }
}

/// Runs `acp-chat --prompt hi` with `flags`, while `play` gets each connection.
async fn chat<F: Future>(
    scheme: &str,
    token: Option<&str>,
    flags: &[&str],
    play: impl FnOnce(mpsc::UnboundedReceiver<Agent>) -> F,
) -> (Option<i32>, String, String) {
    let (connected, connections) = mpsc::unbounded_channel();
    let secret = Token::generate();
    let endpoint = Endpoint::new(
        secret.clone(),
        move |transport: acp_client::Transport, _| {
            let (near, far) = tokio::io::duplex(1 << 16);
            let _ = connected.send(Agent(BufReader::new(near)));
            async move {
                let ((mut input, mut output), (mut from, mut to)) =
                    (transport.into_io(), tokio::io::split(far));
                tokio::select! {
                    copied = tokio::io::copy(&mut input, &mut to) => copied?,
                    copied = tokio::io::copy(&mut from, &mut output) => copied?,
                };
                output.shutdown().await
            }
        },
    );
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let url = listener.url().replacen("http", scheme, 1);
    tokio::spawn(listener.serve(endpoint));
    let run = Command::new(env!("CARGO_BIN_EXE_acp-chat"))
        .args(["--prompt", "hi", "--url", &url])
        .args(flags)
        .env("ACP_TOKEN", token.unwrap_or(secret.reveal()))
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let (output, _kept) = tokio::join!(run, play(connections));
    let Output {
        status,
        stdout,
        stderr,
    } = output.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (status.code(), text(stdout), text(stderr))
}

#[tokio::test]
async fn a_turn_is_followed_across_a_lost_connection_and_nothing_is_printed_twice() {
    for scheme in ["ws", "http"] {
        let (status, stdout, stderr) = chat(scheme, None, &[], async |mut connections| {
            let mut agent: Agent = connections.recv().await.unwrap();
            agent.initialize().await;
            agent.serve("session/new", json!({"sessionId": "s"})).await;
            agent.expect("session/prompt").await;
            agent.say("agent", "one, ").await;
            drop(agent);

            let mut agent = connections.recv().await.unwrap();
            agent.initialize().await;
            let load = agent.expect("session/load").await;
            agent.mark(json!({"state": "started"})).await;
            agent.say("user", "hi").await;
            agent.say("agent", "one, two, ").await;
            agent.send(json!({"id": load, "result": {}})).await;
            agent.say("agent", "three").await;
            agent
                .mark(json!({"state": "ended", "stopReason": "end_turn"}))
                .await;
            agent
        })
        .await;
        assert_eq!((status, &*stdout), (Some(0), "one, two, three"), "{stderr}");
        assert!(
            stderr.contains("The link is down") && stderr.contains("The link is back"),
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn anothers_turn_stays_off_stdout_and_the_prompt_waits_for_it() {
    let (status, stdout, stderr) = chat("ws", None, &["--resume", "s"], async |mut connections| {
        let mut agent: Agent = connections.recv().await.unwrap();
        agent.initialize().await;
        let load = agent.expect("session/load").await;
        agent.mark(json!({"state": "started"})).await;
        agent.say("agent", "history").await;
        agent.send(json!({"id": load, "result": {}})).await;
        agent.say("agent", "theirs").await;
        agent
            .mark(json!({"state": "ended", "stopReason": "end_turn"}))
            .await;
        let prompt = agent.expect("session/prompt").await;
        agent.say("agent", "mine").await;
        agent
            .send(json!({"id": prompt, "result": {"stopReason": "end_turn"}}))
            .await;
        agent
    })
    .await;
    assert_eq!((status, &*stdout), (Some(0), "mine"), "{stderr}");
    assert!(
        stderr.contains("theirs") && !stderr.contains("history"),
        "{stderr}"
    );
}

#[tokio::test]
async fn a_refused_token_is_an_error_that_does_not_repeat_it() {
    let wrong = "not-the-token-of-this-listener-at-all";
    for scheme in ["ws", "http"] {
        let (status, _, stderr) = chat(scheme, Some(wrong), &[], async |_| ()).await;
        assert_eq!(status, Some(1), "{stderr}");
        assert!(
            stderr.contains("token") && !stderr.contains(wrong),
            "{stderr}"
        );
    }
}
