use acp_types::v1::*;
use acp_types::{RpcError, UnknownVariant};
use serde_json::json;

use crate::{keep, write};

#[test]
fn unknown_kinds_values_and_fields_are_written_back() {
    let note: SessionNotification =
        keep(r#"{"sessionId":"s","update":{"a":[null],"sessionUpdate":"next","_meta":7},"b":1.5}"#);
    assert_eq!(note.update.tag(), "next");
    assert_eq!(note.unknown.get("b"), Some(&json!(1.5)));

    let update: ToolCallUpdate =
        keep(r#"{"toolCallId":"t","kind":"fly","content":[{"type":"3d"}]}"#);
    assert_eq!(update.kind.unwrap().as_str(), "fly");
    assert_eq!(
        keep::<PromptResponse>(r#"{"stopReason":"tired"}"#).stop_reason,
        "tired"
    );

    let error: RpcError = keep(r#"{"code":400,"message":"m","data":[1],"stack":"s"}"#);
    assert_eq!(error.unknown().get("stack"), Some(&json!("s")));
}

#[test]
fn unknown_fields_beside_an_inline_union_belong_to_the_outer_struct() {
    let option: SessionConfigOption =
        keep(r#"{"id":"i","name":"n","type":"boolean","currentValue":true,"icon":"x"}"#);
    assert_eq!(option.unknown.get("icon"), Some(&json!("x")));
    let request: CreateElicitationRequest =
        keep(r#"{"message":"m","mode":"url","requestId":1,"elicitationId":"e","url":"u","ttl":5}"#);
    assert_eq!(
        request.unknown.iter().collect::<Vec<_>>(),
        [("ttl", &json!(5))]
    );
    let set: SetSessionConfigOptionRequest =
        keep(r#"{"sessionId":"s","configId":"c","type":"select","value":"v"}"#);
    assert_eq!(set.value, "v".into());
}

#[test]
fn an_unknown_kind_is_not_taken_for_the_default_one() {
    let server: McpServer = keep(r#"{"type":"ws","name":"n","command":"/c","args":[],"env":[]}"#);
    assert!(matches!(server, McpServer::Unknown(_)));
    assert_eq!(server.name(), "n");
    let method: AuthMethod = keep(r#"{"type":"env_var","id":"i","name":"n"}"#);
    assert_eq!((method.tag(), method.id()), ("env_var", "i"));
}

#[test]
fn nothing_unknown_is_approval() {
    let request = RequestPermissionRequest::new(
        "s",
        ToolCallUpdate::new("t"),
        [
            PermissionOption::new("yes", "Yes", PermissionOptionKind::AllowOnce),
            PermissionOption::new("odd", "Odd", "allow_sometimes"),
            PermissionOption::new("both", "Yes", PermissionOptionKind::AllowOnce),
            PermissionOption::new("both", "No", PermissionOptionKind::RejectOnce),
        ],
    );
    assert!(request.is_allowed_by(&RequestPermissionResponse::selected("yes")));
    assert!(!request.is_allowed_by(&keep(r#"{"outcome":{"outcome":"ok","optionId":"yes"}}"#)));
    for id in ["odd", "both", "never offered"] {
        assert!(!request.is_allowed_by(&RequestPermissionResponse::selected(id)));
    }
}

#[test]
fn an_unknown_field_never_repeats_or_impersonates_a_key() {
    let mut text = TextContent::new("real");
    for key in ["text", "type", "annotations", "_meta", "new"] {
        text.unknown.insert(key, 1);
    }
    assert_eq!(
        write(&ContentBlock::from(text)),
        r#"{"type":"text","text":"real","new":1}"#
    );

    let kind = UnknownVariant::new("dial")
        .field("type", 1)
        .field("id", 1)
        .field("max", 1);
    let mut option = SessionConfigOption::new("i", "n", SessionConfigKind::Unknown(kind));
    option.unknown.insert("max", 2);
    assert_eq!(
        write(&option),
        r#"{"id":"i","name":"n","type":"dial","max":1}"#
    );
}

#[test]
fn a_known_value_is_never_unknown() {
    assert_eq!(ToolKind::from("read"), ToolKind::Read);
    let mut response = PromptResponse::end_turn();
    response.unknown.insert("a", 1);
    response.unknown.remove("a");
    assert_eq!(response, PromptResponse::end_turn());
}

#[test]
fn an_unknown_method_keeps_its_name_and_params() {
    let request = AgentRequest::decode("_x/y", json!([1])).unwrap();
    assert_eq!((request.method(), json!(request)), ("_x/y", json!([1])));
}
