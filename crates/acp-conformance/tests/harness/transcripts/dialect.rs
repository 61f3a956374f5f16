//! Puts a message that a script gives in the words of version 1 into those of version 2.

use serde_json::{Value, json};

pub(super) fn capability(path: &str) -> String {
    let groups = [
        ("sessionCapabilities", "session"),
        ("promptCapabilities", "session.prompt"),
        ("mcpCapabilities", "session.mcp"),
    ];
    groups
        .into_iter()
        .fold(path.to_owned(), |path, (old, new)| path.replace(old, new))
}

/// `turn` tells one turn's messages from another's.
pub(super) fn translate(message: &mut Value, turn: usize) {
    match message["method"].as_str() {
        Some("authenticate") => message["method"] = "auth/login".into(),
        Some("logout") => message["method"] = "auth/logout".into(),
        Some("session/set_config_option") if message["params"]["type"].is_null() => {
            message["params"]["type"] = "id".into()
        }
        Some("session/request_permission") => {
            let params = &mut message["params"];
            let call = params.as_object_mut().unwrap().remove("toolCall");
            params["subject"] = json!({"type": "tool_call", "toolCall": call});
            params["title"] = "May I?".into();
        }
        _ => {}
    }
    visit("", message, turn);
}

/// `holder` is the key of the value, or of its list.
fn visit(holder: &str, value: &mut Value, turn: usize) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(holder, item, turn)),
        Value::Object(fields) => {
            fields
                .iter_mut()
                .for_each(|(key, field)| visit(key, field, turn));
            let (id_key, kind) = match holder {
                "authMethods" => ("methodId", Some("agent")),
                "configOptions" => ("configId", None),
                "mcpServers" => ("id", Some("stdio")),
                "requestedSchema" => ("id", Some("object")),
                _ => ("id", None),
            };
            if let Some(id) = fields.remove("id") {
                fields.insert(id_key.to_owned(), id);
            }
            if let Some(kind) = kind {
                fields.entry("type").or_insert(kind.into());
            }
            match fields.get("sessionUpdate").and_then(Value::as_str) {
                Some("tool_call") => fields["sessionUpdate"] = "tool_call_update".into(),
                Some("agent_message_chunk" | "user_message_chunk") => {
                    fields
                        .entry("messageId")
                        .or_insert(format!("m{turn}").into());
                }
                _ => {}
            }
        }
        _ => {}
    }
}
