//! What a transcript leaves out.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use acp_conformance::{Check, Outcome};
use serde_json::{Value, json};

use super::{feed, start};

/// The transcript of exchanges, each a message of the client and what the agent then sends.
fn transcript(flags: &[&str], exchanges: &[(Value, Vec<Value>)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("talk.jsonl");
    let echo = |answer: &Value| {
        format!(
            "printf '%s\\n' {}; ",
            shlex::try_quote(&answer.to_string()).unwrap()
        )
    };
    let script: String = exchanges
        .iter()
        .map(|(_, answers)| {
            "read line; ".to_owned() + &answers.iter().map(echo).collect::<String>()
        })
        .collect();
    let mut recorder = start(&out, flags, &script);
    let mut output = BufReader::new(recorder.stdout.take().unwrap()).lines();
    for (message, answers) in exchanges {
        writeln!(recorder.stdin.as_mut().unwrap(), "{message}").unwrap();
        for answer in answers {
            assert_eq!(output.next().unwrap().unwrap(), answer.to_string());
        }
    }
    assert!(recorder.wait().unwrap().success());
    fs::read_to_string(out).unwrap()
}

fn call(id: u8, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn result(id: u8, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn update(update: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}})
}

fn conversation() -> Vec<(Value, Vec<Value>)> {
    let capabilities =
        json!({"mcpCapabilities": {"http": true}, "promptCapabilities": {"image": true}});
    let servers = json!([
        {"name": "a", "command": "/bin/a", "args": ["PRIVATE"], "env": [{"name": "KEY", "value": "SECRET-1234"}]},
        {"type": "http", "name": "b", "url": "https://b.invalid/?PRIVATE", "headers": [{"name": "Authorization", "value": "Bearer SECRET-5678"}]},
    ]);
    let diff =
        json!({"type": "diff", "path": "relative.txt", "oldText": "PRIVATE", "newText": "PRIVATE"});
    let prompt = json!([{"type": "text", "text": "PRIVATE"}, {"type": "image", "mimeType": "image/png", "data": "PRIVATE0"}]);
    vec![
        (
            call(
                0,
                "initialize",
                json!({"protocolVersion": 1, "clientCapabilities": {"fs": {"readTextFile": true}}}),
            ),
            vec![result(
                0,
                json!({"protocolVersion": 1, "agentCapabilities": capabilities, "authMethods": [{"id": "key", "name": "Key"}]}),
            )],
        ),
        (
            call(
                1,
                "authenticate",
                json!({"methodId": "key", "_meta": {"api-key": {"apiKey": "SECRET"}}}),
            ),
            vec![result(1, json!({"_meta": {"token": "SECRET"}}))],
        ),
        (
            call(
                2,
                "session/new",
                json!({"cwd": "/project", "mcpServers": servers}),
            ),
            vec![result(2, json!({"sessionId": "s"}))],
        ),
        (
            call(
                3,
                "session/prompt",
                json!({"sessionId": "s", "prompt": prompt}),
            ),
            vec![
                update(
                    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "PRIVATE: SECRET-5678 failed"}}),
                ),
                update(
                    json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "PRIVATE", "content": [diff], "rawInput": {"PRIVATE": 1}}),
                ),
                call(
                    0,
                    "fs/read_text_file",
                    json!({"sessionId": "s", "path": "/project/a"}),
                ),
            ],
        ),
        (
            result(0, json!({"content": "PRIVATE"})),
            vec![
                json!({"jsonrpc": "2.0", "id": 3, "error": {"code": -32603, "message": "PRIVATE", "data": {"path": "PRIVATE"}}}),
            ],
        ),
    ]
}

#[test]
fn secrets_are_redacted_wherever_they_come_back() {
    let text = transcript(&[], &conversation());
    assert!(!text.contains("SECRET"), "{text}");
    assert!(
        text.contains(r#"{"name":"KEY","value":"[redacted]"}"#)
            && text.contains("PRIVATE: [redacted] failed"),
        "{text}"
    );
    assert_eq!(
        transcript(&["--keep-secrets"], &conversation())
            .matches("SECRET")
            .count(),
        5
    );
}

#[test]
fn secrets_are_redacted_in_lines_that_are_no_plain_message() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("talk");
    let message = conversation().remove(2).0;
    let surrogate = message
        .to_string()
        .replace("/project", r"\ud800")
        .replace("\"env\"", r#""\u0065nv""#);
    let input = format!("{message:#}\n[{message}]\nnoise{message}\n{surrogate}\n");
    feed(start(&out, &[], "cat >/dev/null"), input.as_bytes());
    let text = fs::read_to_string(out).unwrap();
    assert!(
        !text.contains("SECRET") && text.contains(r#""\ud800""#),
        "{text}"
    );
}

#[test]
fn a_blanked_transcript_has_no_content_and_is_judged_the_same() {
    let [whole, blanked] = [&[][..], &["--blank"]].map(|flags| transcript(flags, &conversation()));
    assert!(
        !blanked.contains("PRIVATE") && !blanked.contains("SECRET"),
        "{blanked}"
    );
    let [whole, blanked] =
        [whole, blanked].map(|text| Check::new().read("talk", text.as_bytes()).unwrap().report());
    let broken = |report: &acp_conformance::Report| -> Vec<_> {
        let broken = report
            .rules()
            .iter()
            .filter(|result| matches!(result.outcome(), Outcome::Fail | Outcome::Warn));
        broken.map(|result| result.rule().id()).collect()
    };
    assert!(broken(&blanked).contains(&"shape.absolute-paths"));
    assert_eq!(broken(&blanked), broken(&whole));
}

#[test]
fn a_terminals_variables_and_a_version_2_sign_in_are_left_out() {
    let run = |id, env| {
        call(
            id,
            "terminal/create",
            json!({"sessionId": "s", "command": "gh", "env": env}),
        )
    };
    let exchanges = [(
        call(0, "auth/login", json!({"methodId": "key", "key": "SECRET"})),
        vec![
            run(1, json!([{"name": "TOKEN", "value": "SECRET-1234"}])),
            run(2, json!({"TOKEN": "SECRET"})),
            update(
                json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Using SECRET-1234"}}),
            ),
        ],
    )];
    let text = transcript(&[], &exchanges);
    assert!(
        !text.contains("SECRET") && text.contains("TOKEN") && text.contains("gh"),
        "{text}"
    );
    assert_eq!(
        transcript(&["--keep-secrets"], &exchanges)
            .matches("SECRET")
            .count(),
        4
    );
}
