//! What a peer that is slightly off sends, beside what it meant.

use std::fmt::Debug;

use acp_types::RpcError;
use acp_types::v1::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::read;

/// `sent` reads as `meant` does.
#[track_caller]
fn means<T: Serialize + DeserializeOwned + PartialEq + Debug>(sent: Value, meant: Value) {
    assert_eq!(
        read::<T>(&sent.to_string()),
        read::<T>(&meant.to_string()),
        "{sent}"
    );
}

#[track_caller]
fn refused<T: DeserializeOwned + Debug>(sent: Value) {
    let read = serde_json::from_str::<T>(&sent.to_string());
    assert!(read.is_err(), "{sent} became {read:?}");
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[test]
fn a_version_may_be_a_string() {
    for (sent, meant) in [
        ("1", 1),
        ("1.0", 1),
        ("v1", 1),
        ("2024-11-05", 1),
        ("2.0.1", 2),
    ] {
        means::<ProtocolVersion>(sent.into(), meant.into());
    }
    for sent in ["", "one", "1.x", "1-2-3", "-1"] {
        refused::<ProtocolVersion>(sent.into());
    }
}

#[test]
fn a_server_may_be_written_as_in_a_settings_file() {
    let setup = |servers| json!({"cwd": "/", "mcpServers": servers});
    let env = json!([{"name": "K", "value": "1"}]);
    let meant = setup(json!([{"name": "n", "command": "/c", "args": ["80"], "env": env}]));
    for env in [json!({"K": "1"}), json!({"K": 1}), json!(["K=1"])] {
        let server = json!({"name": "n", "command": "/c", "args": [80], "env": env});
        means::<NewSessionRequest>(setup(json!([server])), meant.clone());
        let unnamed = json!({"command": "/c", "args": ["80"], "env": env});
        means::<NewSessionRequest>(setup(json!({"n": unnamed})), meant.clone());
    }
    means::<NewSessionRequest>(json!({"cwd": "/"}), setup(json!([])));
    means::<McpServer>(
        json!({"name": "n", "command": "/c", "env": {}}),
        json!({"name": "n", "command": "/c", "args": [], "env": []}),
    );
    let http = json!({"type": "http", "name": "n", "url": "u", "headers": env});
    means::<McpServer>(
        json!({"name": "n", "url": "u", "headers": {"K": "1"}}),
        http.clone(),
    );
    means::<McpServer>(
        json!({"type": "streamable-http", "name": "n", "url": "u", "headers": env}),
        http,
    );
}

#[test]
fn what_a_command_or_a_write_is_to_do_is_never_guessed() {
    let terminal = |key: &str, value| json!({"sessionId": "s", "command": "rm", key: value});
    refused::<CreateTerminalRequest>(terminal("args", json!("-r a b")));
    refused::<CreateTerminalRequest>(terminal("env", json!({"name": "K", "value": "v"})));
    refused::<WriteTextFileRequest>(json!({"sessionId": "s", "path": "/a"}));
    refused::<WriteTextFileRequest>(json!({"sessionId": "s", "path": "/a", "content": null}));
    refused::<ReadTextFileResponse>(json!({}));
    refused::<NewSessionRequest>(json!({"cwd": 42}));
}

#[test]
fn a_flat_outcome_counts_and_doubt_is_no_approval() {
    let options = [
        PermissionOption::new("allow", "Yes", PermissionOptionKind::AllowOnce),
        PermissionOption::new("deny", "No", PermissionOptionKind::RejectOnce),
    ];
    let request = RequestPermissionRequest::new("s", ToolCallUpdate::new("t"), options);
    let allows = |answer: &Value| {
        serde_json::from_str(&answer.to_string()).is_ok_and(|answer| request.is_allowed_by(&answer))
    };
    for answer in [
        json!({"outcome": "selected", "optionId": "allow"}),
        json!({"outcome": {"type": "selected", "option_id": "allow"}}),
    ] {
        assert!(allows(&answer), "{answer}");
    }
    for answer in [
        json!({"outcome": "selected", "optionId": "deny"}),
        json!({"outcome": "selected", "optionId": "other"}),
        json!({"outcome": "selected"}),
        json!({"outcome": "cancelled", "optionId": "allow"}),
        json!({"outcome": {"outcome": "cancelled"}, "optionId": "allow"}),
        json!({"outcome": {"optionId": "allow"}}),
        json!({"outcome": "allow"}),
        json!({"outcome": null, "optionId": "allow"}),
        json!({"optionId": "allow"}),
        json!("allow"),
        json!(true),
    ] {
        assert!(!allows(&answer), "{answer}");
    }
    refused::<PermissionOption>(json!({"optionId": "allow", "name": "Allow"}));
    refused::<CreateElicitationResponse>(json!({"content": {"name": "Al"}}));
}

#[test]
fn content_may_be_a_string_a_list_or_untagged() {
    let chunk = |content| json!({"sessionUpdate": "agent_message_chunk", "content": content});
    for sent in [
        json!("hi"),
        json!({"text": "hi"}),
        json!([text("hi")]),
        json!([text("h"), "i"]),
    ] {
        means::<SessionUpdate>(chunk(sent.clone()), chunk(text("hi")));
        let prompt = |blocks| json!({"sessionId": "s", "prompt": blocks});
        means::<PromptRequest>(prompt(json!([sent])), prompt(json!([text("hi")])));
    }
    means::<PromptRequest>(
        json!({"session_id": 7, "prompt": "hi"}),
        json!({"sessionId": "7", "prompt": [text("hi")]}),
    );
    refused::<SessionUpdate>(chunk(json!([text("hi"), 5])));

    let meant = json!({"sessionId": "s", "update": chunk(text("hi"))});
    for sent in [
        json!({"sessionId": "s", "sessionUpdate": "agent_message_chunk", "content": text("hi")}),
        json!({"sessionId": "s", "sessionUpdate": chunk(text("hi"))}),
        json!({"sessionId": "s", "update": {"type": "agentMessageChunk", "text": "hi"}}),
    ] {
        means::<SessionNotification>(sent, meant.clone());
    }
}

#[test]
fn a_mixed_list_loses_no_block() {
    let image = ContentBlock::from(ImageContent::new("AA", "image/png"));
    let mut chunk: ContentChunk = read(&json!({"content": ["a", image, "b"]}).to_string());
    assert_eq!(chunk.take_attached(), [image]);
    assert_eq!(chunk, ContentChunk::new("ab"));
}

#[test]
fn a_tool_call_keeps_its_text_in_any_wrapping() {
    let wrapped = json!([{"type": "content", "content": text("out")}]);
    let meant = json!({"toolCallId": "1", "title": "ls", "name": "ls", "status": "in_progress",
        "content": wrapped, "locations": [{"path": "/a"}]});
    for content in [
        json!("out"),
        json!(["out"]),
        text("out"),
        json!([text("out")]),
        json!([{"text": "out"}]),
        json!([{"content": "out"}]),
        json!([{"type": "content", "content": [text("out")]}]),
    ] {
        let sent = json!({"id": 1, "name": "ls", "status": "inProgress", "content": content,
            "locations": ["/a"]});
        means::<ToolCall>(sent, meant.clone());
    }
    means::<ToolCallContent>(
        json!({"type": "diff", "path": "/a", "old_text": "x", "new_text": "y"}),
        json!({"type": "diff", "path": "/a", "oldText": "x", "newText": "y"}),
    );
}

#[test]
fn a_list_entry_that_lacks_a_label_or_a_default_is_kept() {
    let step = json!({"content": "Go", "priority": "medium", "status": "pending"});
    for sent in [
        json!("Go"),
        json!({"title": "Go"}),
        json!({"content": text("Go")}),
    ] {
        means::<Plan>(json!({"entries": [sent]}), json!({"entries": [step]}));
    }
    means::<AvailableCommandsUpdate>(
        json!({"commands": [{"name": "go", "description": null, "input": "where"}]}),
        json!({"availableCommands": [{"name": "go", "description": "", "input": {"hint": "where"}}]}),
    );
    means::<SessionConfigOption>(
        json!({"id": "m", "currentValue": "a", "options": ["a"]}),
        json!({"id": "m", "name": "m", "type": "select", "currentValue": "a",
            "options": [{"value": "a", "name": "a"}]}),
    );
    means::<CurrentModeUpdate>(json!({"modeId": "m"}), json!({"currentModeId": "m"}));
    means::<Implementation>(json!({"name": "n"}), json!({"name": "n", "version": ""}));
}

#[test]
fn a_turn_ends_in_any_spelling_but_a_hidden_reason_is_no_plain_end() {
    for (sent, meant) in [
        (json!({"stopReason": "endTurn"}), "end_turn"),
        (json!({"stop_reason": "MAX_TOKENS"}), "max_tokens"),
        (json!("canceled"), "cancelled"),
        (json!({}), "end_turn"),
    ] {
        means::<PromptResponse>(sent, json!({"stopReason": meant}));
    }
    refused::<PromptResponse>(json!({"error": "quota"}));
    assert_eq!(read::<StopReason>(r#""_end_turn""#), "_end_turn");
}

#[test]
fn an_exit_status_is_found_at_either_depth() {
    let status = |sent: Value| read::<WaitForTerminalExitResponse>(&sent.to_string()).exit_code;
    assert_eq!(status(json!({"exitStatus": {"exitCode": 3}})), Some(3));
    assert_eq!(status(json!({"exitCode": "3"})), Some(3));
    assert_eq!(status(json!({"exitCode": -1})), Some(u32::MAX));
    means::<TerminalOutputResponse>(
        json!({"output": "", "exitCode": 3}),
        json!({"output": "", "truncated": false, "exitStatus": {"exitCode": 3}}),
    );
    let running: TerminalOutputResponse = read(r#"{"output":"","exitCode":null}"#);
    assert_eq!(running.exit_status, None);
}

#[test]
fn a_form_is_asked_and_answered_as_in_the_draft() {
    means::<CreateElicitationRequest>(
        json!({"sessionId": "s", "message": "?", "requestedSchema": {}}),
        json!({"sessionId": "s", "message": "?", "requestedSchema": {}, "mode": "form"}),
    );
    means::<CreateElicitationResponse>(
        json!({"action": {"action": "accept", "content": {"a": "5", "b": null}}}),
        json!({"action": "accept", "content": {"a": "5"}}),
    );
    let form = ElicitationSchema::new().required_property("a", IntegerPropertySchema::new());
    let mut content = ElicitationContent::from([("a".into(), "5".into()), ("b".into(), 1.into())]);
    assert_eq!(form.misfit(Some(&content)), Some(Misfit::Invalid("a")));
    form.tidy(&mut content);
    assert_eq!(content, ElicitationContent::from([("a".into(), 5.into())]));
    assert_eq!(form.misfit(Some(&content)), None);
    assert_eq!(form.misfit(None), Some(Misfit::Missing("a")));
}

#[test]
fn an_error_shows_its_reason_wherever_that_is() {
    let shown = |error: Value| read::<RpcError>(&error.to_string()).to_string();
    for data in [
        json!("Out of quota"),
        json!({"details": "Out of quota"}),
        json!({"error": {"message": "Out of quota"}}),
    ] {
        let error = json!({"code": -32603, "message": "Internal error", "data": data});
        assert_eq!(shown(error), "Internal error: Out of quota (code -32603)");
    }
    for error in [
        json!("Out of quota"),
        json!({"message": "Out of quota"}),
        json!({"code": "EQUOTA", "message": "Out of quota", "data": {"retry": 1}}),
        json!({"code": "-32603", "message": "Out of quota", "data": "quota"}),
    ] {
        assert_eq!(shown(error), "Out of quota (code -32603)");
    }
    let long = json!({"code": 1, "message": "No", "data": "é".repeat(5000)});
    assert!(shown(long).chars().count() < 1100);
}

#[test]
fn a_payload_may_be_nested_or_renamed_and_an_empty_one_left_out() {
    means::<SessionUpdate>(
        json!({"sessionUpdate": "tool_call", "toolCall": {"toolCallId": "t", "title": "T"}}),
        json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "T"}),
    );
    means::<Plan>(
        json!({"plan": {"entries": ["Go"]}}),
        json!({"entries": ["Go"]}),
    );
    means::<PromptRequest>(
        json!({"sessionId": "s", "content": [{"type": "text", "content": "hi"}]}),
        json!({"sessionId": "s", "prompt": [text("hi")]}),
    );
    means::<ListSessionsResponse>(json!({}), json!({"sessions": []}));
    means::<TerminalOutputResponse>(json!({}), json!({"output": "", "truncated": false}));
    refused::<ListSessionsResponse>(json!({"items": []}));
    refused::<TerminalOutputResponse>(json!({"stdout": "text"}));
}
