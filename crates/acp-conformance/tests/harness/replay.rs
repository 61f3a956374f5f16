//! `replay`, driven by a client that writes raw lines.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const RECORDING: &str = r#"{"from":"client","message":{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":1}}}
{"from":"agent","message":{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}}
{"from":"client","message":{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"/old/project","mcpServers":[]}}}
{"from":"agent","message":{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}}
{"from":"client","message":{"jsonrpc":"2.0","id":2,"method":"session/prompt","params":{"sessionId":"s","prompt":[{"type":"text","text":"hi"}]}}}
{"from":"agent","message":{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"content":{"text":"In /old/project","type":"text"},"sessionUpdate":"agent_message_chunk"}}}}
{"from":"agent","message":{"jsonrpc":"2.0","id":2,"method":"terminal/create","params":{"sessionId":"s","command":"ls","args":["/old/project/a","/old/project-2"],"cwd":"/old/project"}}}
{"from":"client","message":{"jsonrpc":"2.0","id":2,"result":{"terminalId":"recorded"}}}
{"from":"agent","message":{"jsonrpc":"2.0","id":3,"method":"terminal/release","params":{"sessionId":"s","terminalId":"recorded"}}}
{"from":"client","message":{"jsonrpc":"2.0","id":3,"result":{}}}
{"from":"agent","message":{"jsonrpc":"2.0","id":2,"result":{"stopReason":"end_turn"}}}
"#;

const CANCELLED_ENDING: &str = r#"{"from":"client","message":{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":"s"}}}
{"from":"agent","message":{"jsonrpc":"2.0","id":2,"result":{"stopReason":"cancelled"}}}
"#;

fn first_lines(count: usize) -> String {
    RECORDING.split_inclusive('\n').take(count).collect()
}

struct Replay {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    _folder: TempDir,
}

impl Replay {
    fn start(recording: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("talk.jsonl"), recording).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_acp-conformance"));
        command
            .current_dir(&folder)
            .args(["replay", "talk.jsonl"])
            .args(flags);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            lines: BufReader::new(process.stdout.take().unwrap()).lines(),
            process,
            _folder: folder,
        }
    }

    /// Starts, opens a session and prompts, all with other ids and another folder.
    fn prompted(recording: &str, flags: &[&str], text: &str) -> Self {
        let mut replay = Self::start(recording, flags);
        replay.send(json!({"id": "a", "method": "initialize", "params": {"protocolVersion": 1}}));
        assert_eq!(replay.next()["id"], "a");
        replay.send(json!({"id": "b", "method": "session/new", "params": {"cwd": "/new \"place\"", "mcpServers": []}}));
        assert_eq!(replay.next()["id"], "b");
        replay.send(json!({"id": "c", "method": "session/prompt", "params": {"sessionId": "s", "prompt": [{"type": "text", "text": text}]}}));
        replay
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.process.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn next(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }

    /// The exit status and the departures.
    fn end(self) -> (Option<i32>, String) {
        let output = self.process.wait_with_output().unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr)
                .unwrap()
                .replace("acp-conformance replay: ", ""),
        )
    }
}

#[test]
fn ids_and_folders_become_the_live_clients() {
    for recording in [
        RECORDING.into(),
        format!("\u{feff}{}", RECORDING.replace('\n', "\r\n\r\n")),
    ] {
        let mut replay = Replay::prompted(&recording, &[], "hi");
        let chunk = replay.lines.next().unwrap().unwrap();
        assert!(
            RECORDING.contains(&chunk),
            "the agent's words and the order of its keys stay: {chunk}"
        );
        let create = replay.next();
        assert_eq!(create["params"]["cwd"], "/new \"place\"");
        assert_eq!(
            create["params"]["args"],
            json!(["/new \"place\"/a", "/old/project-2"])
        );
        replay.send(json!({"id": 2, "result": {"terminalId": "live"}}));
        assert_eq!(replay.next()["params"]["terminalId"], "live");
        replay.send(json!({"id": 3, "result": {}}));
        assert_eq!(
            replay.next(),
            json!({"jsonrpc": "2.0", "id": "c", "result": {"stopReason": "end_turn"}})
        );
        assert_eq!(replay.end(), (Some(0), String::new()));
    }
}

#[test]
fn each_departure_is_named_with_its_line_and_the_replay_goes_on() {
    let mut replay = Replay::prompted(RECORDING, &[], "bye");
    let _ = [replay.next(), replay.next()];
    replay.send(json!({"id": "d", "method": "session/list", "params": {}}));
    assert_eq!(replay.next()["error"]["code"], -32601);
    replay.send(json!({"id": 2, "error": {"code": -32601, "message": "No"}}));
    assert_eq!(replay.next()["method"], "terminal/release");
    let expected = r#"talk.jsonl:5: session/prompt: the client's params.prompt is [{"text":"bye","type":"text"}], and the recording has [{"text":"hi","type":"text"}]
talk.jsonl:7: the client sent session/list, which the recording does not have
talk.jsonl:8: terminal/create: the client's error.code is -32601, and the recording has none
talk.jsonl:10: the client left without answering terminal/release
"#;
    assert_eq!(replay.end(), (Some(1), expected.into()));
}

#[test]
fn a_strict_replay_fails_the_request_that_departs() {
    let mut replay = Replay::prompted(RECORDING, &["--strict"], "bye");
    let answer = replay.next();
    assert!(
        answer["id"] == "c"
            && answer["error"]["message"]
                .as_str()
                .unwrap()
                .contains("line 5")
    );
    assert!(replay.lines.next().is_none());
    assert_eq!(replay.end().0, Some(1));
}

#[test]
fn a_call_that_the_client_skips_does_not_hold_up_the_rest() {
    let mut replay = Replay::start(&first_lines(4), &[]);
    replay
        .send(json!({"id": 7, "method": "session/new", "params": {"cwd": "/", "mcpServers": []}}));
    assert_eq!(replay.next()["result"]["sessionId"], "s");
    assert_eq!(
        replay.end(),
        (
            Some(1),
            "talk.jsonl:1: the client never sent this initialize\n".into()
        )
    );
}

#[test]
fn a_recorded_cancel_is_waited_for_but_not_for_ever() {
    for (cancels, timeout, status) in [(true, "600", 0), (false, "0", 1)] {
        let mut replay = Replay::prompted(
            &(first_lines(6) + CANCELLED_ENDING),
            &["--cancel-timeout", timeout],
            "hi",
        );
        replay.next();
        if cancels {
            replay.send(json!({"method": "session/cancel", "params": {"sessionId": "s"}}));
        }
        assert_eq!(replay.next()["result"]["stopReason"], "cancelled");
        assert_eq!(replay.end().0, Some(status));
    }
}

#[test]
fn a_cancel_that_was_not_recorded_still_ends_the_turn() {
    let mut replay = Replay::prompted(RECORDING, &[], "hi");
    let _ = [replay.next(), replay.next()];
    replay.send(json!({"method": "session/cancel", "params": {"sessionId": "s"}}));
    assert_eq!(replay.next()["result"]["stopReason"], "cancelled");
    assert_eq!(
        replay.end(),
        (
            Some(1),
            "talk.jsonl:8: the client cancelled here, and the recorded one did not\n".into()
        )
    );
}

#[test]
fn a_request_that_the_recording_leaves_open_gets_an_error() {
    let mut replay = Replay::prompted(&first_lines(6), &[], "hi");
    replay.next();
    assert!(
        replay.next()["error"]["message"]
            .as_str()
            .unwrap()
            .contains("the recording ends at line 6")
    );
    assert_eq!(replay.end().0, Some(0));
}

#[test]
fn a_file_that_is_no_transcript_is_refused() {
    for (recording, cause) in [
        (String::new(), "holds no call"),
        (first_lines(2) + "hello\n", "talk.jsonl:3"),
    ] {
        let (status, message) = Replay::start(&recording, &[]).end();
        assert!(status == Some(2) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_variable_that_was_not_recorded_is_not_sent() {
    let env = r#""env":[{"name":"PATH","value":"[redacted]"},{"name":"CI","value":"1"}],"command""#;
    let mut replay = Replay::prompted(&RECORDING.replace(r#""command""#, env), &[], "hi");
    replay.next();
    assert_eq!(
        replay.next()["params"]["env"],
        json!([{"name": "CI", "value": "1"}])
    );
}

/// A version 2 turn that asks a question, with what the client did next and all that followed.
fn version_2(rest: &[(&str, Value)]) -> String {
    let asked = [
        ("agent", json!({"id": 2, "result": {"messageId": "m"}})),
        (
            "agent",
            json!({"id": 7, "method": "session/request_permission", "params": {"sessionId": "s"}}),
        ),
    ];
    let entry = |(from, message): &(&str, Value)| {
        format!("{}\n", json!({"from": from, "message": message}))
    };
    first_lines(5).replace(
        r#""protocolVersion":1}}}
{"from":"client","message":{"jsonrpc":"2.0","id":1"#,
        r#""protocolVersion":2}}}
{"from":"client","message":{"jsonrpc":"2.0","id":1"#,
    ) + &asked.iter().chain(rest).map(entry).collect::<String>()
}

#[test]
fn a_version_2_turn_outlasts_its_response_and_a_cancel_ends_it_in_idle() {
    let cancel = json!({"method": "session/cancel", "params": {"sessionId": "s"}});
    let idle = |reason| {
        let update =
            json!({"sessionUpdate": "state_update", "state": "idle", "stopReason": reason});
        (
            "agent",
            json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}),
        )
    };
    let answer = |outcome| {
        (
            "client",
            json!({"id": 7, "result": {"outcome": {"outcome": outcome}}}),
        )
    };
    let withdrawal = (
        "agent",
        json!({"method": "$/cancel_request", "params": {"requestId": 7}}),
    );
    for (recording, status) in [
        (
            version_2(&[
                ("client", cancel.clone()),
                withdrawal,
                answer("cancelled"),
                idle("cancelled"),
            ]),
            0,
        ),
        (version_2(&[answer("selected"), idle("end_turn")]), 1),
    ] {
        let mut replay = Replay::prompted(&recording, &[], "hi");
        assert_eq!(replay.next()["result"]["messageId"], "m");
        assert_eq!(replay.next()["id"], 7);
        replay.send(cancel.clone());
        assert_eq!(replay.next()["params"]["requestId"], 7);
        assert_eq!(replay.next()["params"]["update"]["stopReason"], "cancelled");
        assert_eq!(replay.end().0, Some(status));
    }

    let recording = version_2(&[("client", cancel), idle("cancelled")]);
    let replay = Replay::prompted(&recording, &[], "hi");
    assert!(replay.end().1.contains("left without cancelling"));
}
