//! `client`, tested on a model client that is correct until a mutation breaks it.

mod model;
mod mutations;
mod unusual;

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};

pub(crate) use mutations::mutated;

const SIGNAL: &[&str] = if cfg!(unix) {
    &["--cancel-signal", "INT"]
} else {
    &[]
};

struct Judged {
    status: Option<i32>,
    report: Value,
    text: String,
}

impl Judged {
    fn with(&self, outcomes: &[&str]) -> Vec<&str> {
        let rules = self.report["rules"].as_array().unwrap().iter();
        let rules = rules.filter(|rule| outcomes.iter().any(|outcome| rule["outcome"] == *outcome));
        rules.map(|rule| rule["id"].as_str().unwrap()).collect()
    }

    /// The text without the lines of progress.
    fn findings(&self) -> String {
        self.text
            .split_inclusive('\n')
            .filter(|line| !line.starts_with('['))
            .collect()
    }

    fn untried(&self, id: &str) -> Vec<&str> {
        let mut rules = self.report["rules"].as_array().unwrap().iter();
        let parts = rules.find(|rule| rule["id"] == id).unwrap()["untried"]
            .as_array()
            .unwrap();
        parts
            .iter()
            .map(|part| part["part"].as_str().unwrap())
            .collect()
    }

    fn broken(&self) -> Vec<&str> {
        self.with(&["fail", "warn"])
    }
}

fn client(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_acp-conformance"))
        .arg("client")
        .env_remove("GITHUB_ACTIONS")
        .args(arguments)
        .output()
        .unwrap()
}

/// Runs the suite on the model client, which is this program made to run the first test below.
fn judge(flags: &[&str], words: &str) -> Judged {
    let program = std::env::current_exe().unwrap();
    let model = [
        program.to_str().unwrap(),
        "--exact",
        "client_suite::a_correct_client_passes_all_that_probes_decide",
        "agent={agent-line}",
    ];
    let words: Vec<_> = words.split_whitespace().collect();
    let output = client(&[flags, &["--json", "-", "--"], &model, &words].concat());
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    let report =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no report: {text}"));
    Judged {
        status: output.status.code(),
        report,
        text,
    }
}

#[test]
fn a_correct_client_passes_all_that_probes_decide() {
    if let Some(agent) = model::agent() {
        model::run(&agent);
    }
    let judged = judge(SIGNAL, "list load ask-user");
    assert_eq!(judged.status, Some(0), "{}", judged.text);
    // It takes some invalid fixtures for valid, which is all that it is lax about.
    assert_eq!(judged.broken(), ["error.invalid-params"], "{}", judged.text);
    let passed = judged.with(&["pass"]);
    let mut missing = mutations::probed();
    missing.retain(|rule| !passed.contains(rule) && *rule != "error.invalid-params");
    assert_eq!(missing, [""; 0], "{}", judged.text);
}

#[test]
fn one_fault_fails_one_rule() {
    for (fault, rule) in [
        ("minimal die-on=_meta", "ext.meta-opaque"),
        ("lines-from-zero", "fs.read-range"),
        ("minimal flat-outcome", "shape.result"),
    ] {
        let judged = judge(&[], fault);
        assert_eq!(
            (judged.status, judged.with(&["fail"])),
            (Some(1), vec![rule]),
            "{}",
            judged.text
        );
    }
}

#[test]
fn a_create_that_waits_for_its_command_costs_one_timeout() {
    let judged = judge(&["--only", "term.*", "--timeout", "10"], "create-waits");
    assert_eq!(judged.broken(), ["term.create-returns"], "{}", judged.text);
    let rules = judged.report["rules"].as_array().unwrap().iter();
    let findings = rules.flat_map(|rule| rule["findings"].as_array().unwrap());
    assert_eq!(findings.count(), 1, "{}", judged.text);
}

#[test]
fn falling_over_invalid_fixtures_does_not_hide_a_valid_one_that_is_not_understood() {
    let judged = judge(
        &["--only", "update.any-time", "--only", "rpc.survives-error"],
        "minimal die-on=\"wrong\" die-on=audio/wav",
    );
    assert_eq!(
        judged.with(&["fail"]),
        ["update.any-time"],
        "{}",
        judged.text
    );
}

#[test]
fn what_the_specification_is_silent_on_fails_nothing() {
    let judged = judge(
        &[],
        "minimal die-on=\"sessionUpdate\":\"not_yet_defined\" die-on=JSON",
    );
    assert_eq!(judged.status, Some(0), "{}", judged.text);
    assert!(
        judged.text.contains("No rule forbids it"),
        "{}",
        judged.text
    );
}

#[test]
fn a_fixture_cannot_make_the_client_touch_files_run_commands_or_fetch_urls() {
    let folder = tempfile::tempdir().unwrap();
    let victim = folder.path().join("victim");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let link = json!({"type": "resource_link", "name": "a", "uri": format!("http://{}/a", listener.local_addr().unwrap())});
    let calls = [
        json!({"id": 1, "method": "fs/write_text_file", "params": {"sessionId": "s", "path": victim, "content": "x"}}),
        json!({"id": 1, "method": "terminal/create", "params": {"sessionId": "s", "command": "touch", "args": [victim]}}),
        json!({"method": "session/update", "params": {"sessionId": "s", "update": {"sessionUpdate": "agent_message_chunk", "content": link}}}),
        json!({"method": "session/update", "params": {"sessionId": "s", "update": {"sessionUpdate": "session_info_update", "title": "mine"}}}),
    ];
    let lines = calls.map(|mut message| {
        message["jsonrpc"] = "2.0".into();
        json!({"page": "mine", "from": "agent", "method": message["method"], "message": message, "schemaValid": true}).to_string()
    });
    fs::write(folder.path().join("mine.jsonl"), lines.join("\n")).unwrap();

    let flags = [
        "--only",
        "update.any-time",
        "--fixtures",
        folder.path().to_str().unwrap(),
    ];
    let judged = judge(&flags, "no-roots fetch-links die-on=\"mine\"");
    assert!(
        judged.broken() == ["update.any-time"] && judged.text.contains("mine.jsonl:4"),
        "{}",
        judged.text
    );
    assert!(!victim.exists());
    assert!(listener.accept().is_err());
}

#[test]
fn a_command_that_is_no_client_is_inconclusive() {
    let output = client(&[
        "--",
        env!("CARGO_BIN_EXE_acp-conformance"),
        "--version",
        "{agent}",
    ]);
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stdout).contains("never started its agent"));
}

#[test]
fn a_command_that_cannot_work_is_a_usage_error() {
    let cases: [(&[&str], &str); 3] = [
        (&["--", "my-client"], "Write {agent} there"),
        (
            &["--", "my-client", "--agent={agent}"],
            "write {agent-line}",
        ),
        (
            &["--", "no-such-client-anywhere", "{agent}"],
            "cannot start the client",
        ),
    ];
    for (arguments, advice) in cases {
        let output = client(arguments);
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(advice),
            "{output:?}"
        );
    }
}
