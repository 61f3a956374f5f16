//! What is read although the schema forbids it, because real peers send it and its meaning is plain.
//!
//! Three things are never guessed: an approval, a capability, and what a command or a write is to
//! do. Numbers in quotes, numeric ids and other spellings of keys and values are forgiven
//! everywhere, in `wire`.

use serde_json::{Map, Value, json};

use super::*;
use crate::RpcError;
use crate::wire::Slip::{self, *};
use crate::wire::type_of;

type Object = Map<String, Value>;

/// Where a block that was read from a list keeps the blocks of that list that are no text.
pub(super) const ATTACHED: &str = "acp-rs/attached";

macro_rules! forgive {
    ($($($type:ty),+ => $slips:tt;)*) => {$($(
        impl $type {
            pub(crate) const FORGIVEN: &[Slip] = &$slips;
        }
    )+)*};
}

forgive! {
    // Setting up.
    Implementation => [Reshaped("version", spelled), Assumed("version", r#""""#)];
    AuthMethodAgent => [From("name", "label"), From("name", "id")];
    AuthMethodTerminal => [From("name", "id"), Reshaped("args", words), Reshaped("env", pairs_as_map)];
    NewSessionRequest, LoadSessionRequest => [Assumed("mcpServers", "[]")];
    NewSessionResponse => [Whole(|id| text_under("sessionId", id)), From("sessionId", "id")];
    ListSessionsResponse => [Whole(|list| list_under("sessions", list)), Derived("sessions", |rest| rest.is_empty().then(|| json!([])))];
    SessionInfo => [From("sessionId", "id")];
    McpServer => [List(servers_by_name), Untagged(tag_server)];
    McpServerStdio => [Reshaped("args", words), Assumed("args", "[]"), Assumed("env", "[]")];
    McpServerHttp, McpServerSse => [Assumed("headers", "[]")];
    EnvVariable => [List(map_as_pairs), Whole(assignment), Reshaped("value", spelled)];
    HttpHeader => [List(map_as_pairs), Reshaped("value", spelled)];

    // Content.
    ContentBlock => [Whole(block), List(one), Untagged(tag_block)];
    TextContent => [From("text", "content")];
    PromptRequest => [From("prompt", "content")];
    ResourceLink => [From("name", "title"), From("name", "uri")];
    EmbeddedResource => [Flat("resource", "uri")];
    PromptResponse => [Whole(|why| text_under("stopReason", why)), Derived("stopReason", plain_end)];

    // Updates.
    SessionNotification => [Derived("update", misnamed_update), Flat("update", "sessionUpdate")];
    SessionUpdate => [Untagged(|update| retag(update, "sessionUpdate", &["session_update", "type"]))];
    ContentChunk, Content => [From("content", "text")];
    ToolCall => [Nested("toolCall"), From("toolCallId", "id"), From("title", "name"), From("title", "toolCallId")];
    ToolCallUpdate => [Nested("toolCall"), From("toolCallId", "id")];
    ToolCallContent => [Whole(|text| text_under("content", text)), List(one), Untagged(tag_tool_content)];
    ToolCallLocation => [Whole(|path| text_under("path", path)), List(one)];
    Plan => [Nested("plan")];
    PlanEntry => [
        Whole(|step| text_under("content", step)),
        Reshaped("content", text_of_block),
        From("content", "title"),
        From("content", "text"),
        Assumed("priority", r#""medium""#),
        Assumed("status", r#""pending""#),
    ];
    AvailableCommandsUpdate => [From("availableCommands", "commands")];
    AvailableCommand => [Whole(|name| text_under("name", name)), Assumed("description", r#""""#)];
    AvailableCommandInput => [Whole(|hint| text_under("hint", hint))];
    CurrentModeUpdate => [From("currentModeId", "modeId")];
    SetSessionModeRequest => [From("modeId", "mode")];
    SessionMode => [From("name", "id")];
    Notice => [From("title", "message"), Assumed("severity", r#""info""#)];

    // Options.
    SessionConfigOption => [From("name", "id")];
    SessionConfigKind => [Untagged(tag_option)];
    SessionConfigSelectOption => [Whole(|id| text_under("value", id)), From("value", "id"), From("name", "label"), From("name", "value")];
    SessionConfigSelectGroup => [From("name", "group")];

    // Questions.
    RequestPermissionRequest => [Flat("toolCall", "toolCallId")];
    PermissionOption => [From("optionId", "id"), From("name", "label"), From("name", "optionId")];
    RequestPermissionResponse => [Flat("outcome", "outcome")];
    RequestPermissionOutcome => [Untagged(|outcome| retag(outcome, "outcome", &["type"]))];
    ElicitationMode => [Untagged(tag_elicitation)];
    ElicitationAction => [Untagged(hoist_action)];
    ElicitationAcceptAction => [Reshaped("content", without_nulls)];
    EnumOption => [From("title", "const")];

    // Files and terminals.
    ReadTextFileResponse => [Whole(|text| text_under("content", text)), From("content", "text")];
    CreateTerminalRequest => [Reshaped("args", words)];
    CreateTerminalResponse => [Whole(|id| text_under("terminalId", id)), From("terminalId", "id")];
    TerminalOutputResponse => [
        Derived("output", |rest| rest.is_empty().then(|| "".into())),
        Assumed("truncated", "false"),
        Flat("exitStatus", "exitCode"),
        Flat("exitStatus", "signal"),
    ];
    TerminalExitStatus => [Reshaped("exitCode", unsigned), From("exitCode", "exit_code")];
    WaitForTerminalExitResponse => [
        Reshaped("exitCode", unsigned),
        From("exitCode", "exit_code"),
        Derived("exitCode", |rest| rest.get_mut("exitStatus")?.as_object_mut()?.remove("exitCode")),
        Derived("signal", |rest| rest.get_mut("exitStatus")?.as_object_mut()?.remove("signal")),
    ];

    RpcError => [
        Whole(|message| text_under("message", message)),
        Reshaped("code", numeric_code),
        Assumed("code", "-32603"),
        Assumed("message", r#""The other end gave no reason""#),
    ];
}

/// `json!` would copy the value.
fn under(key: &str, value: Value) -> Value {
    let mut object = Object::new();
    object.insert(key.to_owned(), value);
    object.into()
}

fn text_under(key: &str, value: Value) -> Option<Value> {
    value.is_string().then(|| under(key, value))
}

fn list_under(key: &str, value: Value) -> Option<Value> {
    value.is_array().then(|| under(key, value))
}

/// One item in place of a list.
fn one(item: Value) -> Option<Value> {
    (item.is_string() || item.is_object()).then(|| vec![item].into())
}

/// A number or a boolean, where a settings file would not have made its author quote it.
fn spelled(value: Value) -> Value {
    match value {
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        other => other,
    }
}

fn words(list: Value) -> Value {
    match list {
        Value::Array(words) => words.into_iter().map(spelled).collect(),
        other => other,
    }
}

fn map_as_pairs(map: Value) -> Option<Value> {
    let Value::Object(map) = map else { return None };
    // Both readings of this are likely: one pair, or the variables `name` and `value`.
    if map.len() == 2 && map.contains_key("name") && map.contains_key("value") {
        return None;
    }
    let pair = |(name, value)| json!({"name": name, "value": value});
    Some(map.into_iter().map(pair).collect())
}

fn pairs_as_map(list: Value) -> Value {
    let add = |mut map: Object, pair: &Value| {
        map.insert(pair["name"].as_str()?.into(), pair.get("value")?.clone());
        Some(map)
    };
    let pairs = list.as_array();
    let pairs = pairs.and_then(|list| list.iter().try_fold(Object::new(), add));
    pairs.map_or(list, Value::Object)
}

/// `NAME=value`.
fn assignment(text: Value) -> Option<Value> {
    let (name, value) = text.as_str()?.split_once('=')?;
    Some(json!({"name": name, "value": value}))
}

/// The form of MCP's own settings files.
fn servers_by_name(map: Value) -> Option<Value> {
    let Value::Object(map) = map else { return None };
    let named = |(name, mut server): (String, Value)| {
        server.as_object_mut()?.entry("name").or_insert(name.into());
        Some(server)
    };
    map.into_iter().map(named).collect()
}

/// Gives an object that has no tag the one of the first rule whose key it has.
fn tag_by_keys(object: &mut Object, tag: &str, rules: &[(&str, &str)]) {
    let rule = rules.iter().find(|(key, _)| object.contains_key(*key));
    if let Some((_, kind)) = rule {
        object.entry(tag).or_insert((*kind).into());
    }
}

/// Moves the tag from another key to its own.
fn retag(object: &mut Object, tag: &str, others: &[&str]) {
    if !object.contains_key(tag)
        && let Some(kind) = others.iter().find_map(|key| object.remove(*key))
    {
        object.insert(tag.into(), kind);
    }
}

fn tag_server(server: &mut Object) {
    if let Some("streamable-http" | "streamable_http" | "streamableHttp") = type_of(server) {
        server.insert("type".into(), "http".into());
    } else if !server.contains_key("command") {
        tag_by_keys(server, "type", &[("url", "http")]);
    }
}

fn tag_block(block: &mut Object) {
    let format = block.get("mimeType").and_then(Value::as_str).unwrap_or("");
    let rules: &[_] = match format.split('/').next() {
        Some("image") if block.contains_key("data") => &[("data", "image")],
        Some("audio") if block.contains_key("data") => &[("data", "audio")],
        _ => &[
            ("resource", "resource"),
            ("text", "text"),
            ("uri", "resource_link"),
        ],
    };
    tag_by_keys(block, "type", rules);
}

/// A string, or a list of blocks. A list's texts are joined, and its other blocks are attached.
fn block(value: Value) -> Option<Value> {
    let items = match value {
        Value::String(_) => return text_under("text", value),
        Value::Array(items) if items.len() == 1 => {
            return items.into_iter().next().and_then(|item| match item {
                Value::Object(_) => Some(item),
                _ => text_under("text", item),
            });
        }
        Value::Array(items) if items.len() > 1 => items,
        _ => return None,
    };
    let (mut text, mut attached) = (String::new(), Vec::new());
    for item in items {
        // A list within a list has no plain meaning.
        let item = Some(item).filter(|item| !item.is_array())?;
        match serde_json::from_value(item).ok()? {
            ContentBlock::Text(block) => text += &block.text,
            other => attached.push(serde_json::to_value(other).ok()?),
        }
    }
    let mut joined = under("text", text.into());
    if !attached.is_empty() {
        joined["_meta"] = under(ATTACHED, attached.into());
    }
    Some(joined)
}

/// The update under the key of its own tag.
fn misnamed_update(rest: &mut Object) -> Option<Value> {
    rest.get("sessionUpdate")?.as_object()?;
    rest.remove("sessionUpdate")
}

fn text_of_block(mut content: Value) -> Value {
    content.get_mut("text").map(Value::take).unwrap_or(content)
}

fn tag_tool_content(item: &mut Object) {
    let rules = [
        ("content", "content"),
        ("newText", "diff"),
        ("terminalId", "terminal"),
    ];
    tag_by_keys(item, "type", &rules);
    if let None | Some("text" | "image" | "audio" | "resource" | "resource_link") = type_of(item) {
        let block = std::mem::take(item);
        item.insert("type".into(), "content".into());
        item.insert("content".into(), block.into());
    }
}

/// A result that says nothing ends the turn. One with fields that might say why does not.
fn plain_end(rest: &mut Object) -> Option<Value> {
    let silent = rest.keys().all(|key| key == "usage");
    silent.then(|| StopReason::EndTurn.as_str().into())
}

fn tag_option(option: &mut Object) {
    match option.get("currentValue") {
        Some(Value::Bool(_)) => tag_by_keys(option, "type", &[("currentValue", "boolean")]),
        _ => tag_by_keys(option, "type", &[("options", "select")]),
    }
}

fn tag_elicitation(request: &mut Object) {
    tag_by_keys(
        request,
        "mode",
        &[("requestedSchema", "form"), ("url", "url")],
    );
}

/// The draft nested the action, as a permission's outcome still is.
fn hoist_action(answer: &mut Object) {
    if let Some(Value::Object(nested)) = answer.get_mut("action") {
        let nested = std::mem::take(nested);
        answer.extend(nested);
    }
}

/// A field that the user left empty.
fn without_nulls(mut content: Value) -> Value {
    if let Value::Object(fields) = &mut content {
        fields.retain(|_, value| !value.is_null());
    }
    content
}

/// A negative exit code would otherwise read as none, and hide the failure.
fn unsigned(code: Value) -> Value {
    match code.as_i64().map(i32::try_from) {
        Some(Ok(code)) => code.cast_unsigned().into(),
        _ => code,
    }
}

/// Node's errors have codes such as `"ENOENT"`. The message is worth more than the code.
fn numeric_code(code: Value) -> Value {
    match code.as_str() {
        Some(word) if word.parse::<i32>().is_err() => crate::ErrorCode::INTERNAL_ERROR.get().into(),
        _ => code,
    }
}
