use std::fmt::Debug;

use acp_types::v1::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The path and the message, without serde_json's position.
fn failure<T: DeserializeOwned + Debug>(text: &str) -> String {
    let mut source = serde_json::Deserializer::from_str(text);
    let error = serde_path_to_error::deserialize::<_, T>(&mut source).unwrap_err();
    error.to_string().split(" at line ").next().unwrap().into()
}

#[test]
fn an_error_has_its_path_and_not_the_value() {
    let prompt = |block| format!(r#"{{"sessionId":"s","prompt":[{block}]}}"#);
    for (block, expected) in [
        (
            r#"{"type":"text","text":42}"#,
            "prompt[0].text: expected a string, found a number",
        ),
        (
            r#"{"text":42,"type":"text"}"#,
            "prompt[0]: expected a string, found a number in `text`",
        ),
        (r#"{"type":"text"}"#, "prompt[0]: missing field `text`"),
        (r#"{"x":"s3cret"}"#, "prompt[0]: missing field `type`"),
        ("42", "prompt[0]: expected an object, found a number"),
    ] {
        assert_eq!(failure::<PromptRequest>(&prompt(block)), expected);
    }
    let server = r#"{"name":"n","command":"/c","args":[],"env":[{"name":"K","value":[]}]}"#;
    assert_eq!(
        failure::<NewSessionRequest>(&format!(r#"{{"cwd":"/","mcpServers":[{server}]}}"#)),
        "mcpServers[0]: expected a string, found an array in `env[0].value`"
    );
}

#[test]
fn a_forgiven_fault_does_not_steal_the_path_of_a_later_one() {
    let text = r#"{"locations":[{"path":1}],"kind":{},"toolCallId":"t","title":false}"#;
    assert_eq!(
        failure::<ToolCall>(text),
        "title: expected a string, found a boolean"
    );
}

#[test]
fn a_known_tag_with_a_bad_payload_is_not_unknown() {
    let text = r#"{"message":"m","mode":"form","sessionId":"s","requestedSchema":null}"#;
    assert_eq!(
        failure::<CreateElicitationRequest>(text),
        "expected an object, found null in `requestedSchema`"
    );
}

#[test]
fn a_repeated_tag_is_refused() {
    let text = r#"{"outcome":"selected","optionId":"yes","outcome":"cancelled"}"#;
    assert_eq!(
        failure::<RequestPermissionOutcome>(text),
        "duplicate field `outcome`"
    );
}

#[test]
fn broken_json_in_a_lenient_field_is_still_an_error() {
    let text = r#"{"toolCallId":"t","locations":[{"path":1,"x":tru}]}"#;
    assert!(
        serde_json::from_str::<ToolCallUpdate>(text)
            .unwrap_err()
            .is_syntax()
    );
}

#[test]
fn deep_nesting_is_an_error_from_text_and_from_a_value() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for key in ["rawInput", "other"] {
        let text = format!(r#"{{"toolCallId":"t","{key}":{deep}}}"#);
        assert!(failure::<ToolCallUpdate>(&text).ends_with("recursion limit exceeded"));
    }
    let decode = |depth| {
        let mut update = json!({"toolCallId": "t"});
        update["rawInput"] = (0..depth).fold(Value::Null, |inner, _| vec![inner].into());
        serde_json::from_value::<ToolCallUpdate>(update)
    };
    assert!(decode(127).is_ok());
    assert!(
        decode(128)
            .unwrap_err()
            .to_string()
            .contains("nested over 128 deep")
    );
}

#[test]
fn a_number_that_json_lacks_is_not_written_as_null() {
    let error = serde_json::to_string(&Cost::new(f64::NAN, "EUR")).unwrap_err();
    assert!(error.to_string().contains("NaN"));
}
