use acp_types::v1::*;

use crate::{read, write};

#[test]
fn null_is_an_empty_result_and_braces_are_written() {
    assert_eq!(write(&read::<LoadSessionResponse>("null")), "{}");
    assert_eq!(write(&read::<WriteTextFileResponse>("null")), "{}");
    assert!(serde_json::from_str::<PromptResponse>("null").is_err());
}

#[test]
fn a_garbled_capability_is_off_and_its_neighbours_stay() {
    let offer: AgentCapabilities = read(
        r#"{"loadSession":"yes","promptCapabilities":{"audio":[{}],"image":true},
            "mcpCapabilities":[1],"sessionCapabilities":{"list":true,"close":{}}}"#,
    );
    let expected = AgentCapabilities::new()
        .prompt_capabilities(PromptCapabilities::new().image(true))
        .session_capabilities(SessionCapabilities::new().close(SessionCloseCapabilities::new()));
    assert_eq!(offer, expected);
}

#[test]
fn bad_items_are_skipped_wherever_they_break_off() {
    let call: ToolCall = read(
        r#"{"content":[
            {"type":"content","content":{"type":"text","text":"a"}},
            {"type":"content","content":{"type":"text","text":[[{}]],"more":{"x":[1]}},"y":2},
            {"path":5,"newText":"","type":"diff","z":[]},
            {"type":7,"after":1}, {"no":"tag"}, null, [3],
            {"content":{"text":"b","type":"text"},"type":"content"}],
          "toolCallId":"t","title":"T"}"#,
    );
    assert_eq!(call, ToolCall::new("t", "T").content(["a", "b"]));
}

#[test]
fn a_garbled_patch_changes_nothing() {
    assert_eq!(
        read::<SessionInfoUpdate>(r#"{"title":5}"#).title,
        Patch::Keep
    );
}

#[test]
fn a_tag_may_come_anywhere_and_be_escaped() {
    let expected = ContentBlock::from(ImageContent::new("AA", "image/png"));
    for text in [
        r#"{"type":"image","data":"AA","mimeType":"image/png"}"#,
        r#"{"data":"AA","type":"image","mimeType":"image/png"}"#,
        r#"{"data":"AA","mimeType":"image\/png","\u0074ype":"\u0069mage"}"#,
    ] {
        assert_eq!(read::<ContentBlock>(text), expected);
    }
}

#[test]
fn the_last_of_a_repeated_key_counts() {
    let request: PromptRequest = read(
        r#"{"sessionId":"a","prompt":[{"type":"text","text":"x"}],
            "sessionId":"b","prompt":[{"text":"y","type":"text","text":"z"}]}"#,
    );
    assert_eq!(request, PromptRequest::new("b", ["z"]));
}

#[test]
fn a_whole_float_is_an_integer() {
    assert_eq!(
        read::<UsageUpdate>(r#"{"used":1.0,"size":2e3}"#),
        UsageUpdate::new(1, 2000)
    );
    assert!(serde_json::from_str::<UsageUpdate>(r#"{"used":1.5,"size":2}"#).is_err());
}

#[test]
fn a_default_kind_may_be_named() {
    let stdio = r#"{"type":"stdio","name":"n","command":"/c","args":null,"env":[]}"#;
    assert!(matches!(read(stdio), McpServer::Stdio(_)));
    assert!(matches!(
        read(r#"{"type":"agent","id":"i","name":"n"}"#),
        AuthMethod::Agent(_)
    ));
    let titled = r#"{"type":"string","anyOf":[{"const":"a","title":"A"}]}"#;
    assert!(matches!(read(titled), MultiSelectItems::Titled(_)));
}

#[test]
fn a_big_string_is_moved_through_a_buffered_union() {
    let text = "x".repeat(1 << 20);
    let address = text.as_ptr();
    let mut block = serde_json::json!({"resource": {"uri": "u"}, "type": "resource"});
    block["resource"]["text"] = text.into();
    let ContentBlock::Resource(block) = serde_json::from_value(block).unwrap() else {
        panic!("not a resource");
    };
    let EmbeddedResourceResource::Text(contents) = block.resource else {
        panic!("not text");
    };
    assert_eq!(contents.text.as_ptr(), address);
}
