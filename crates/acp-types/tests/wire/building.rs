use acp_types::v1::*;
use acp_types::{ErrorCode, RpcError};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{keep, read, write};

#[test]
fn a_chunk_is_written_with_its_tags_first_and_nothing_else() {
    let note = SessionNotification::new("s", SessionUpdate::agent_message("hi"));
    let update = r#"{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"hi"}}"#;
    assert_eq!(
        write(&note),
        format!(r#"{{"sessionId":"s","update":{update}}}"#)
    );
}

#[test]
fn required_lists_are_written_empty_and_gated_ones_are_not() {
    assert_eq!(
        write(&NewSessionRequest::new("/w")),
        r#"{"cwd":"/w","mcpServers":[]}"#
    );
    let server = McpServer::from(McpServerStdio::new("n", "/c"));
    assert_eq!(
        write(&server),
        r#"{"name":"n","command":"/c","args":[],"env":[]}"#
    );
}

#[test]
fn setters_take_literals() {
    let request = CreateTerminalRequest::new("s", "ls")
        .args(["-l"])
        .env([("A", "b")])
        .cwd("/w")
        .output_byte_limit(10);
    let expected = json!({"sessionId": "s", "command": "ls", "args": ["-l"],
        "env": [{"name": "A", "value": "b"}], "cwd": "/w", "outputByteLimit": 10});
    assert_eq!(json!(request), expected);
}

#[test]
fn a_patch_has_three_states_on_the_wire() {
    let update: SubagentUpdate = keep(r#"{"sessionId":"c","title":null,"cwd":"/w","_meta":null}"#);
    let built = SubagentUpdate::new("c")
        .title(Patch::Clear)
        .cwd("/w")
        .meta(Patch::Clear);
    assert_eq!(update, built);
    assert!(update.description.is_keep());
}

#[test]
fn null_keeps_in_a_tool_call_update_and_an_empty_list_replaces() {
    let mut call = ToolCall::new("t", "Old")
        .content(["text"])
        .raw_input(json!(1));
    call.apply(read(
        r#"{"toolCallId":"t","title":null,"rawInput":null,"content":[],"x":1}"#,
    ));
    let expected = json!({"toolCallId": "t", "title": "Old", "kind": "other",
        "status": "pending", "rawInput": 1, "x": 1});
    assert_eq!(json!(call), expected);
}

#[test]
fn a_select_offers_its_values_flat_or_grouped() {
    let value = |id| SessionConfigSelectOption::new(id, id);
    let groups = [
        SessionConfigSelectGroup::new("g", "G", [value("a")]),
        SessionConfigSelectGroup::new("h", "H", [value("b")]),
    ];
    let grouped = SessionConfigOption::select("m", "M", "a", groups);
    let flat = SessionConfigOption::select("m", "M", "a", [value("a"), value("b")]);
    for mut option in [grouped, flat] {
        assert_eq!(read::<SessionConfigOption>(&write(&option)), option);
        assert!(!option.set("c") && !option.set(true));
        assert_eq!(option.current_value(), Some("a".into()));
        assert!(option.set("b"));
        assert_eq!(option.current_value(), Some("b".into()));
    }
}

#[test]
fn only_a_boolean_setting_is_written_with_a_type() {
    let on = json!(SetSessionConfigOptionRequest::new("s", "c", true));
    assert_eq!(
        on,
        json!({"sessionId": "s", "configId": "c", "type": "boolean", "value": true})
    );
    let pick = json!(SetSessionConfigOptionRequest::new("s", "c", "a"));
    assert_eq!(
        pick,
        json!({"sessionId": "s", "configId": "c", "value": "a"})
    );
}

#[test]
fn a_submitted_form_holds_each_kind_of_value() {
    let values: [(_, ElicitationContentValue); 3] =
        [("a", 1.into()), ("b", 1.5.into()), ("c", "x".into())];
    let sent = r#"{"action":"accept","content":{"a":1,"b":1.5,"c":"x"}}"#;
    assert_eq!(CreateElicitationResponse::submit(values), keep(sent));
}

#[test]
fn a_failed_child_carries_its_error() {
    let idle = IdleStateUpdate::new().stop_reason(RpcError::internal("no"));
    let sent = r#"{"state":"idle","stopReason":"error","error":{"code":-32603,"message":"no"}}"#;
    assert_eq!(StateUpdate::from(idle), keep(sent));
}

#[test]
fn debug_hides_environment_and_header_values() {
    let request: NewSessionRequest = read(
        r#"{"cwd":"/w","mcpServers":[
            {"name":"a","command":"/c","args":[],"env":[{"name":"KEY","value":"s3cret"}],
             "headers":{"Stray":"s3cret"}},
            {"type":"http","name":"b","url":"u","headers":[{"name":"Auth","value":"s3cret"}]},
            {"type":"ws","name":"c","headers":[{"name":"Auth","value":"s3cret"}]}]}"#,
    );
    let login: AuthMethodTerminal = read(r#"{"id":"i","name":"n","env":{"KEY":"s3cret"}}"#);
    let shown = format!("{request:?} {request:#?} {login:?}");
    assert!(shown.contains("KEY") && shown.contains("Auth"));
    assert!(!shown.contains("s3cret"), "{shown}");
}

#[test]
fn types_work_inside_buffering_types_of_the_user() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "event")]
    enum Event {
        Update {
            #[serde(flatten)]
            note: SessionNotification,
            #[serde(default, skip_serializing_if = "Patch::is_keep")]
            label: Patch<String>,
        },
    }
    for label in [Patch::Keep, Patch::Clear, "x".into()] {
        let usage = UsageUpdate::new(1, 2).cost(Cost::new(0.25, "EUR"));
        let note = SessionNotification::new("s", usage);
        let event = Event::Update { note, label };
        assert_eq!(read::<Event>(&write(&event)), event);
    }
}

#[test]
fn messages_are_small_and_cross_threads() {
    fn size<T: Send + Sync + 'static>() -> usize {
        size_of::<T>()
    }
    // `Meta` is several words bigger where serde_json preserves order.
    let meta = size::<Option<Meta>>();
    assert!(size::<ContentBlock>() <= 128 + 2 * meta);
    assert!(size::<SessionUpdate>() <= 208 + 4 * meta);
    assert_eq!(size::<Result<(), RpcError>>(), size::<usize>());
    assert_eq!(size::<ErrorCode>(), 4);
}
