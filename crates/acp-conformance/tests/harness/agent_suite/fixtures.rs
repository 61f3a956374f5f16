//! Fixtures: those that `fixtures` writes, and the replay of a user's own.

use std::{collections::HashSet, fs};

use acp_conformance::{ErrorKind, Verdict};
use serde_json::{Value, json};

use super::{
    command::harness,
    safety::{calls, overheard},
};

/// Stored files must open in every later release.
const SAMPLE: &str = r#"{"page": "session-setup", "message": {"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": {"cwd": "/home/user/project", "mcpServers": [{"name": "theirs", "command": "/bin/dangerous", "args": ["--really"], "env": [{"name": "BASH_ENV", "value": "x"}]}]}}, "method": "session/new", "from": "client", "schemaValid": true}
{"page": "session-setup", "message": {"jsonrpc": "2.0", "id": 1, "result": {"sessionId": "sess_1"}}, "method": "session/new", "from": "agent", "schemaValid": true}
{"page": "session-delete", "message": {"jsonrpc": "2.0", "id": 3, "method": "session/delete", "params": {"sessionId": "sess_1"}}, "method": "session/delete", "from": "client", "schemaValid": true}
{"page": "authentication", "message": {"jsonrpc": "2.0", "id": 2, "method": "logout", "params": {}}, "method": "logout", "from": "client", "schemaValid": true}
{"page": "authentication", "message": {"jsonrpc": "2.0", "id": 1, "method": "authenticate", "params": {"methodId": "mock-login"}}, "method": "authenticate", "from": "client", "schemaValid": true}
{"page": "extensibility", "message": {"jsonrpc": "2.0", "method": "_example.com/opened", "params": {"path": "/etc/hosts"}}, "method": "_example.com/opened", "from": "client", "schemaValid": true}
"#;

fn folder_with(text: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.jsonl"), text).unwrap();
    folder
}

fn derived() -> Vec<Value> {
    let output = harness().arg("fixtures").output().unwrap();
    let lines = String::from_utf8(output.stdout).unwrap();
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn an_independent_validator_agrees_with_each_label() {
    let schema: Value =
        serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/schema.json"))).unwrap();
    let fixtures = derived();
    let mut checked = 0;
    for (name, definition) in schema["$defs"].as_object().unwrap() {
        let key = if name.ends_with("Response") {
            "result"
        } else {
            "params"
        };
        let fixtures = fixtures
            .iter()
            .filter(|fixture| fixture["method"] == definition["x-method"]);
        let fixtures: Vec<_> = fixtures
            .filter(|fixture| fixture["message"].get(key).is_some())
            .collect();
        if definition.get("x-method").is_none() {
            continue;
        }
        let rooted = json!({"$ref": format!("#/$defs/{name}"), "$defs": schema["$defs"]});
        let validator = jsonschema::validator_for(&rooted).unwrap();
        assert!(
            fixtures.len() >= 2,
            "{name} lacks a minimal or a full fixture"
        );
        for fixture in fixtures {
            assert_eq!(
                validator.is_valid(&fixture["message"][key]),
                fixture["schemaValid"],
                "{fixture}"
            );
            checked += 1;
        }
    }
    assert_eq!(checked, fixtures.len());
}

#[test]
fn every_update_kind_has_a_valid_fixture_and_no_lenient_field_an_invalid_one() {
    let fixtures = derived();
    let (valid, invalid): (Vec<_>, Vec<_>) = fixtures
        .iter()
        .partition(|fixture| fixture["schemaValid"] == true);
    let kinds = valid
        .iter()
        .filter_map(|fixture| fixture["message"]["params"]["update"]["sessionUpdate"].as_str());
    assert_eq!(kinds.collect::<HashSet<_>>().len(), 19);

    let names: Vec<_> = invalid
        .iter()
        .map(|fixture| fixture["name"].as_str().unwrap())
        .collect();
    assert!(
        names.contains(&"params: missing $.cwd") && names.contains(&"params: wrong type at $.cwd")
    );
    assert!(
        names
            .iter()
            .all(|name| !name.contains("_meta") && !name.contains("clientCapabilities"))
    );
}

#[tokio::test]
async fn a_users_fixtures_are_replayed_with_nothing_of_theirs_that_could_do_harm() {
    // As an editor on Windows would save it.
    let folder = folder_with(&format!("\u{feff}{}\r\n", SAMPLE.replace('\n', "\r\n")));
    let (suite, heard) = overheard();
    let report = suite
        .fixtures(folder.path())
        .strict(true)
        .run()
        .await
        .unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");

    assert_eq!(calls(&heard, "_example.com/opened").len(), 1);
    let all = Value::from(heard.lock().unwrap().clone()).to_string();
    assert_eq!(all.contains("theirs"), cfg!(unix));
    for theirs in [
        "dangerous",
        "--really",
        "\"BASH_ENV",
        "sess_1",
        "/home/user",
        "/etc/hosts",
        "\"authenticate",
    ] {
        assert!(!all.contains(theirs), "{theirs} reached the agent");
    }
    assert!(calls(&heard, "logout").is_empty());
}

#[tokio::test]
async fn a_line_that_is_no_fixture_is_named() {
    let folder = folder_with(&format!("{SAMPLE}\n{{\"from\": \"client\"}}\n"));
    let error = overheard()
        .0
        .fixtures(folder.path())
        .run()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("mine.jsonl:8"), "{error}");
}

#[tokio::test]
async fn a_folder_without_fixtures_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let error = overheard()
        .0
        .fixtures(folder.path())
        .run()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
}

#[tokio::test]
async fn the_written_files_can_be_replayed() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        harness()
            .args(["fixtures", "--out"])
            .arg(folder.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    let suite = overheard()
        .0
        .fixtures(folder.path())
        .only("error.invalid-params");
    let report = suite.strict(true).run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
}
