//! What a finding about a message's shape tells its reader.

use super::judge;

#[track_caller]
fn assert_mismatch(step: &str, path: &str, expected: &str) {
    let report = judge(&format!(
        "init C.session.notices ; session ; prompt ; {step}"
    ));
    let findings = report.rule("shape.params").unwrap().findings();
    let found: Vec<_> = findings
        .iter()
        .map(|finding| (finding.json_path().unwrap(), finding.expectation().unwrap()))
        .collect();
    assert_eq!(found, [(path, expected)]);
}

#[test]
fn a_mismatch_inside_unions_names_the_field() {
    assert_mismatch(
        r#"update s agent_message_chunk {"content":{"type":"text","text":7}}"#,
        "$.params.update.content.text",
        "a string",
    );
    assert_mismatch(
        r#"update s tool_call {"toolCallId":"t","title":"T","content":[{"type":"content","content":{"type":"resource","resource":{"text":"x"}}}]}"#,
        "$.params.update.content[0].content.resource.uri",
        "a string",
    );
}

#[test]
fn an_unknown_tag_or_value_lists_the_known_ones() {
    assert_mismatch(
        r#"update s tool_call {"toolCallId":"t","title":"T","content":[{"type":"text","text":"x"}]}"#,
        "$.params.update.content[0].type",
        r#""content", "diff", "terminal" or "session""#,
    );
    assert_mismatch(
        r#"update s tool_call_update {"toolCallId":"t","status":"done"}"#,
        "$.params.update.status",
        r#""pending", "in_progress", "completed", "failed" or null"#,
    );
}

#[test]
fn bounds_are_spelled_out() {
    assert_mismatch(
        r#"update s usage_update {"used":-1,"size":1}"#,
        "$.params.update.used",
        "at least 0",
    );
    assert_mismatch(
        r#"update s notice {"severity":"info","title":""}"#,
        "$.params.update.title",
        "a string of length 1 or more",
    );
}

#[test]
fn a_bad_tagged_form_does_not_slip_through_the_untagged_one() {
    let report = judge(
        r#"init C.auth.terminal=true R.authMethods=[{"type":"terminal","id":"a","name":"A","args":7}]"#,
    );
    assert_eq!(
        report.rule("shape.result").unwrap().findings()[0].json_path(),
        Some("$.result.authMethods[0].args")
    );
}
