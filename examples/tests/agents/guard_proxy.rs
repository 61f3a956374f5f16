//! `guard-proxy`, in front of other agents.

use std::process::{Command, Stdio};
use std::time::Duration;

use acp_conformance::{AgentSuite, Outcome, Report};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const PROXY: &str = env!("CARGO_BIN_EXE_guard-proxy");
const AGENT: &str = env!("CARGO_BIN_EXE_stream-agent");

fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    command
}

fn spawn(words: &[&str]) -> tokio::process::Child {
    let mut command = tokio::process::Command::from(command(words));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.kill_on_drop(true).spawn().unwrap()
}

/// Judges `stream-agent` without the proxy and with it, and compares every rule.
async fn assert_same_verdict(suite: fn(&'static [&str]) -> AgentSuite) {
    let judge = async |words| {
        let suite = suite(words).busy_prompt("/wait").tool_prompt("/ask 1");
        suite.run().await.unwrap()
    };
    let (alone, guarded) = tokio::join!(
        judge(&[AGENT]),
        judge(&[PROXY, "--deny", "rm -rf", "--", AGENT])
    );
    let outcomes =
        |report: &Report| -> Vec<_> { report.rules().iter().map(|rule| rule.outcome()).collect() };
    assert_eq!(alone.verdict(), guarded.verdict(), "{guarded}");
    assert_eq!(outcomes(&alone), outcomes(&guarded), "{alone}\n{guarded}");
    assert_eq!(
        guarded.rule("cancel.updates-first").unwrap().outcome(),
        Outcome::Pass
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_harness_gives_the_same_verdict_with_and_without_it() {
    assert_same_verdict(|words| AgentSuite::command(move || command(words))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_verdict_is_the_same_for_a_slow_reader() {
    assert_same_verdict(|words| {
        AgentSuite::streams(move || {
            let mut child = spawn(words);
            let (input, mut output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
            let (near, mut far) = tokio::io::duplex(256);
            tokio::spawn(async move {
                let (_child, mut bytes) = (child, [0; 2048]);
                while let Ok(count @ 1..) = output.read(&mut bytes).await
                    && far.write_all(&bytes[..count]).await.is_ok()
                {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            });
            (near, input)
        })
    })
    .await;
}

/// `cat` sends back whatever the test writes, as if it were the agent's own, and so also the
/// answers that the proxy gives it.
#[cfg(unix)]
#[tokio::test]
async fn what_matches_is_rejected_and_never_reaches_the_editor_and_all_is_logged() {
    use serde_json::{Value, json};
    use tokio::io::{AsyncBufReadExt, BufReader};

    let log = tempfile::NamedTempFile::new().unwrap();
    let path = log.path().to_str().unwrap();
    let mut proxy = spawn(&[
        PROXY, "--deny", "^rm -rf", "--deny", r"\.env$", "--log", path, "--", "cat",
    ]);
    let mut input = proxy.stdin.take().unwrap();
    let mut output = BufReader::new(proxy.stdout.take().unwrap()).lines();
    let mut pass = async |id: Option<u8>, method: &str, mut params: Value| -> Value {
        params["sessionId"] = "s".into();
        let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        id.inspect(|id| message["id"] = json!(id));
        input
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
        serde_json::from_str(&output.next_line().await.unwrap().unwrap()).unwrap()
    };
    let options = json!([
        {"optionId": "y", "name": "Yes", "kind": "allow_once"},
        {"optionId": "n", "name": "No", "kind": "reject_once"},
    ]);
    for (call, line, answer) in [("a", "rm -rf /", json!("n")), ("b", "ls", Value::Null)] {
        let update = json!({"sessionUpdate": "tool_call", "toolCallId": call, "title": "Run\n",
            "rawInput": {"command": line}});
        assert_eq!(
            pass(None, "session/update", json!({"update": update})).await["params"]["update"],
            update
        );
        let ask = json!({"toolCall": {"toolCallId": call}, "options": options});
        let seen = pass(Some(1), "session/request_permission", ask).await;
        assert_eq!(seen["result"]["outcome"]["optionId"], answer);
    }
    for (method, params, is_denied) in [
        (
            "terminal/create",
            json!({"command": "rm", "args": ["-rf", "a"]}),
            true,
        ),
        ("fs/read_text_file", json!({"path": "/p/.env"}), true),
        (
            "fs/write_text_file",
            json!({"path": "/p/a", "content": "rm -rf"}),
            false,
        ),
    ] {
        assert_eq!(
            pass(Some(2), method, params).await["error"].is_object(),
            is_denied,
            "{method}"
        );
    }
    let entries = std::fs::read_to_string(log.path()).unwrap();
    let denied = entries
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["denied"] == true);
    assert_eq!(
        Vec::from_iter(denied),
        [true, true, false, false, true, true, false]
    );
}
