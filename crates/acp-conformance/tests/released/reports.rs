//! The released fields of what `acp-conformance` prints as JSON, and the released rule ids.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::command_line::{run, transcripts};
use crate::{assert_whole, json, text};

fn printed(args: &[&str]) -> String {
    String::from_utf8(run(transcripts().path(), args).stdout).unwrap()
}

/// Every field as its path and its JSON type, such as `.rules[].id: string`. A field that is `null`
/// shows only that it exists.
fn fields(path: &str, value: &Value, all: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => None,
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Array(items) => {
            let path = format!("{path}[]");
            items.iter().for_each(|item| fields(&path, item, all));
            Some("array")
        }
        Value::Object(object) => {
            for (key, value) in object {
                fields(&format!("{path}.{key}"), value, all);
            }
            Some("object")
        }
    };
    all.insert(path.to_owned());
    all.extend(kind.map(|kind| format!("{path}: {kind}")));
}

#[track_caller]
fn assert_same_fields(released: &Value, today: &Value) {
    let (mut then, mut now) = Default::default();
    fields("", released, &mut then);
    fields("", today, &mut now);
    let lost: Vec<_> = then.difference(&now).collect();
    assert!(lost.is_empty(), "these fields are gone: {lost:?}");
}

#[test]
fn the_report_has_every_field_and_says_the_same_of_a_released_transcript() {
    let released = json("report.json");
    let today = printed(&["check", "--json", "-", "faulty.jsonl"]);
    let today: Value = serde_json::from_str(&today).unwrap();
    assert_same_fields(&released, &today);
    for field in ["format", "subject", "strict", "verdict"] {
        assert_whole(&released[field], &today[field]);
    }
    let failures = |report: &Value| -> Value {
        let rules = report["rules"].as_array().unwrap().iter();
        let failed = rules.filter(|rule| rule["outcome"] == "fail");
        let evidence =
            |rule: &Value| [&rule["id"], &rule["findings"][0]["frames"][0]].map(Value::clone);
        failed.flat_map(evidence).collect()
    };
    assert_whole(&failures(&released), &failures(&today));
}

#[test]
fn every_rule_keeps_its_id_and_its_fields() {
    let today: Value = serde_json::from_str(&printed(&["rules", "--json"])).unwrap();
    assert_same_fields(&json("rule.json"), &today);
    let rules = today.as_array().unwrap();
    for id in text("rule-ids.txt").lines() {
        assert!(rules.iter().any(|rule| rule["id"] == id), "{id} is gone");
    }
}

#[test]
fn a_fixture_keeps_its_fields() {
    let today = printed(&["fixtures"]);
    let today = serde_json::from_str(today.lines().next().unwrap()).unwrap();
    assert_same_fields(&json("fixture.jsonl"), &today);
}
