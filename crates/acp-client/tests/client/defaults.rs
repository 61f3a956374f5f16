//! The mode and options that an entry gives each new session.

use acp_client::{AgentEntry, Connector, ErrorKind, Result, Session};
use serde_json::{Value, json};

use crate::script::{info, setup};

/// Answers `initialize` and `session/new`, and agrees to every setting, which it notes in `$LOG`.
const AGENT: &str = r#"while read -r line; do
  case $line in
    *'"initialize"'*) result='{"protocolVersion":1}' ;;
    *) result=$SESSION; printf '%s\n' "$line" >>"$LOG" ;;
  esac
  id=${line#*'"id":'}
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
done"#;

/// The new session, and what was set in it.
async fn open(mut entry: Value, mut offer: Value) -> (Result<Session>, Vec<String>) {
    let log = tempfile::NamedTempFile::new().unwrap();
    offer["sessionId"] = "s".into();
    entry["command"] = "sh".into();
    entry["args"] = json!(["-c", AGENT]);
    entry["env"] = json!({"SESSION": offer.to_string(), "LOG": log.path()});
    let entry: AgentEntry = serde_json::from_value(entry).unwrap();
    let connector = Connector::new(info(), acp_client::events().0).boolean_options();
    let session = connector
        .spawn(entry)
        .await
        .unwrap()
        .new_session(setup())
        .await;
    let log = std::fs::read_to_string(log).unwrap();
    let set = log.lines().skip(1).map(|line| {
        let params = &line.parse::<Value>().unwrap()["params"];
        match params["configId"].as_str() {
            Some(id) => format!("{id}={}", params["value"]),
            None => format!("mode {}", params["modeId"]),
        }
    });
    (session, set.collect())
}

fn select(id: &str, category: &str, values: [&str; 2]) -> Value {
    let options = values.map(|value| json!({"value": value, "name": value}));
    json!({"id": id, "name": id, "category": category, "type": "select", "currentValue": values[0], "options": options})
}

fn modes() -> Value {
    let listed = ["code", "plan"].map(|id| json!({"id": id, "name": id}));
    json!({"modes": {"currentModeId": "code", "availableModes": listed}})
}

#[tokio::test]
async fn a_new_session_gets_the_model_then_the_options_then_the_mode() {
    let options = json!({"configOptions": [
        select("approval", "mode", ["auto", "read-only"]),
        select("llm", "model", ["small", "big"]),
        {"id": "fast", "name": "Fast", "type": "boolean", "currentValue": false},
    ]});
    let entry = json!({
        "default_mode": "read-only",
        "default_model": "big",
        "default_config_options": {"fast": true, "retired": 0.5, "unset": null},
    });
    let (session, set) = open(entry, options).await;
    assert!(session.unwrap().is_open());
    assert_eq!(
        set,
        [r#"llm="big""#, "fast=true", r#"approval="read-only""#]
    );

    let (session, set) = open(json!({"default_mode": "plan"}), modes()).await;
    assert_eq!(
        session.unwrap().modes().unwrap().current_mode_id.as_str(),
        "plan"
    );
    assert_eq!(set, [r#"mode "plan""#]);
}

#[tokio::test]
async fn a_session_that_cannot_have_its_mode_is_not_handed_over() {
    for entry in [
        json!({"default_mode": "read-only"}),
        json!({"default_config_options": {"mode": "read-only"}}),
    ] {
        let error = open(entry, modes()).await.0.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("code, plan"), "{error}");
    }
}
