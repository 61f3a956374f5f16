//! The fold of updates.

use acp_client::v1::{self, SessionNotification, SessionUpdate, StopReason};
use acp_client::{Author, Conversation, ConversationItem, SubagentItem};
use serde_json::{Value, json};

fn note(session: &str, kind: &str, mut fields: Value) -> SessionNotification {
    fields["sessionUpdate"] = kind.into();
    serde_json::from_value(json!({"sessionId": session, "update": fields})).unwrap()
}

fn fold<const N: usize>(updates: [(&str, Value); N]) -> Conversation {
    let mut conversation = Conversation::new("s");
    for (kind, fields) in updates {
        conversation.apply(note("s", kind, fields));
    }
    conversation
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn first_subagent(conversation: &Conversation) -> &SubagentItem {
    match &conversation.items()[0] {
        ConversationItem::Subagent(subagent) => subagent,
        other => panic!("{other:?}"),
    }
}

#[test]
fn chunks_join_until_the_author_the_id_or_the_turn_changes() {
    let mut conversation = fold([
        (
            "agent_thought_chunk",
            json!({"content": text("hm"), "messageId": "1"}),
        ),
        (
            "agent_message_chunk",
            json!({"content": text("a"), "messageId": "1"}),
        ),
        ("notice", json!({"severity": "error", "title": "aside"})),
        (
            "agent_message_chunk",
            json!({"content": text("b"), "messageId": "1"}),
        ),
        (
            "agent_message_chunk",
            json!({"content": text("c"), "messageId": "2"}),
        ),
        ("agent_message_chunk", json!({"content": text("d")})),
    ]);
    conversation.end_turn(Some(StopReason::EndTurn));
    conversation.apply(note(
        "s",
        "agent_message_chunk",
        json!({"content": text("e")}),
    ));
    let other = note(
        "other",
        "agent_message_chunk",
        json!({"content": text("f")}),
    );
    assert_eq!(conversation.apply(other), None);

    let texts: Vec<_> = conversation.messages().map(|m| m.text()).collect();
    assert_eq!(texts, ["hm", "ab", "c", "d", "e"]);
    assert_eq!(
        conversation.messages().next().unwrap().author,
        Author::Thought
    );
    assert_eq!(conversation.notices.len(), 1);
}

#[test]
fn a_tool_update_keeps_absent_and_null_fields_and_swaps_whole_lists() {
    let conversation = fold([
        (
            "tool_call",
            json!({"toolCallId": "t", "title": "Edit", "kind": "edit", "rawInput": 1,
            "locations": [{"path": "/a"}, {"path": "/b"}], "content": [{"type": "content", "content": text("x")}]}),
        ),
        (
            "tool_call_update",
            json!({"toolCallId": "t", "title": null, "rawInput": null,
            "status": "completed", "locations": [{"path": "/c"}], "content": []}),
        ),
    ]);
    let expected = v1::ToolCall::new("t", "Edit")
        .kind(v1::ToolKind::Edit)
        .status(v1::ToolCallStatus::Completed)
        .locations(["/c"])
        .raw_input(1);
    assert_eq!(conversation.tool_call(&"t".into()).unwrap().call, expected);
    assert_eq!(conversation.items().len(), 1);
}

#[test]
fn a_tool_id_used_again_in_a_later_turn_is_a_new_call() {
    let mut conversation = fold([("tool_call", json!({"toolCallId": "t", "title": "first"}))]);
    conversation.add_prompt("again");
    let again = note(
        "s",
        "tool_call",
        json!({"toolCallId": "t", "title": "second"}),
    );
    assert_eq!(conversation.apply(again.clone()).unwrap().item, Some(2));
    assert_eq!(conversation.apply(again).unwrap().item, Some(2));
}

#[test]
fn a_cancel_marks_open_tool_calls_and_a_late_result_is_still_taken() {
    let mut conversation = fold([
        (
            "tool_call",
            json!({"toolCallId": "done", "title": "", "status": "completed"}),
        ),
        ("tool_call", json!({"toolCallId": "late", "title": ""})),
        ("tool_call_update", json!({"toolCallId": "unannounced"})),
    ]);
    conversation.mark_cancelled();
    conversation.apply(note(
        "s",
        "tool_call_update",
        json!({"toolCallId": "late", "status": "failed"}),
    ));
    let cancelled = ["done", "late", "unannounced"]
        .map(|id| conversation.tool_call(&id.into()).unwrap().cancelled);
    assert_eq!(cancelled, [false, false, true]);
}

#[test]
fn a_plan_is_replaced_and_removed_by_its_id_alone() {
    let markdown =
        |id, content| json!({"plan": {"type": "markdown", "planId": id, "content": content}});
    let conversation = fold([
        ("plan_update", markdown("a", "old")),
        ("plan_update", markdown("b", "gone")),
        ("plan_update", markdown("a", "new")),
        ("plan_removed", json!({"planId": "b"})),
        ("plan_removed", json!({"planId": "unknown"})),
    ]);
    assert_eq!(
        json!(conversation.plans),
        json!({"a": markdown("a", "new")["plan"]})
    );
}

#[test]
fn in_session_info_absent_keeps_and_null_erases() {
    let conversation = fold([
        (
            "session_info_update",
            json!({"title": "T", "updatedAt": "2030-01-01T00:00:00Z"}),
        ),
        ("session_info_update", json!({"updatedAt": null})),
    ]);
    assert_eq!(
        (conversation.title.as_deref(), conversation.updated_at),
        (Some("T"), None)
    );
}

#[test]
fn a_compaction_opens_where_it_is_first_seen_and_is_patched_in_place() {
    let mut conversation = fold([
        (
            "compaction_summary_chunk",
            json!({"compactionId": "c", "content": text("a")}),
        ),
        ("agent_message_chunk", json!({"content": text("later"), })),
        (
            "compaction_summary_chunk",
            json!({"compactionId": "c", "content": text("b")}),
        ),
    ]);
    assert_eq!(json!(conversation.items()[0])["status"], "in_progress");
    let mut patch = |fields| {
        assert_eq!(
            conversation
                .apply(note("s", "compaction_update", fields))
                .unwrap()
                .item,
            Some(0)
        );
        let item = json!(conversation.items()[0]);
        json!([item["summary"], item["error"]])
    };
    let failed = patch(json!({"compactionId": "c", "status": "failed", "error": "e"}));
    assert_eq!(failed, json!([[text("ab")], "e"]));
    let erased = patch(json!({"compactionId": "c", "status": "failed", "summary": null}));
    assert_eq!(erased, json!([[], "e"]));
}

#[test]
fn a_subagent_has_its_own_timeline_and_no_commands_or_share_in_the_cost() {
    let mut conversation = fold([(
        "subagent_update",
        json!({"sessionId": "c", "title": "Child"}),
    )]);
    for (kind, fields) in [
        (
            "session_message_chunk",
            json!({"messageId": "m", "content": text("task")}),
        ),
        (
            "session_message",
            json!({"messageId": "m", "senderSessionId": "s"}),
        ),
        ("tool_call", json!({"toolCallId": "t", "title": ""})),
        ("usage_update", json!({"used": 1, "size": 2})),
        (
            "available_commands_update",
            json!({"availableCommands": [{"name": "x", "description": ""}]}),
        ),
        ("subagent_update", json!({"sessionId": "grandchild"})),
        ("subagent_update", json!({"sessionId": "s"})),
        ("subagent_update", json!({"sessionId": "c"})),
    ] {
        let change = conversation.apply(note("c", kind, fields));
        assert!(change.is_none_or(|change| change.session_id == "c"));
    }
    let cancelled =
        json!({"sessionId": "c", "state": {"state": "idle", "stopReason": "cancelled"}});
    conversation.apply(note("s", "subagent_update", cancelled));

    let child = conversation.subagent(&"c".into()).unwrap();
    assert_eq!(
        child.items().len(),
        3,
        "no session becomes its own ancestor"
    );
    let message = json!(child.items()[0]);
    assert_eq!(
        json!([message["content"], message["senderSessionId"]]),
        json!([[text("task")], "s"])
    );
    assert!(child.tool_call(&"t".into()).unwrap().cancelled);
    assert!(child.commands.is_empty() && child.usage.is_some() && conversation.usage.is_none());
    assert!(conversation.subagent(&"grandchild".into()).is_some());
    assert_eq!(
        first_subagent(&conversation).title.as_deref(),
        Some("Child")
    );
}

#[test]
fn a_subagents_state_counts_only_when_it_came_live_from_the_running_agent() {
    let fields =
        json!({"sessionId": "c", "state": {"state": "running"}, "capabilities": {"cancel": {}}});
    let update = note("s", "subagent_update", fields);
    let confirmed = |conversation: &Conversation| {
        let child = first_subagent(conversation);
        (child.state_is_current, child.capabilities.is_some())
    };
    let mut conversation = Conversation::new("s");
    conversation.apply_replay(update.clone());
    assert_eq!(confirmed(&conversation), (false, false));
    conversation.apply(update);
    assert_eq!(confirmed(&conversation), (true, true));
    conversation.mark_disconnected();
    assert_eq!(confirmed(&conversation), (false, false));
}

#[test]
fn a_stored_conversation_opens_and_goes_on() {
    let stored = r#"{"sessionId": "s", "title": "T", "items": [
        {"type": "toolCall", "call": {"toolCallId": "t", "title": "Run"}, "cancelled": false},
        {"type": "compaction", "compactionId": "c", "status": "completed", "summary": []},
        {"type": "subagent", "sessionId": "child", "stateIsCurrent": false},
        {"type": "sessionMessage", "messageId": "m", "content": []},
        {"type": "message", "author": "agent", "content": [{"type": "text", "text": "a"}]}],
        "subagents": {"child": {"sessionId": "child"}}}"#;
    let mut conversation: Conversation = serde_json::from_str(stored).unwrap();
    let changed = [
        (
            "tool_call_update",
            json!({"toolCallId": "t", "status": "completed"}),
        ),
        ("agent_message_chunk", json!({"content": text("b")})),
        (
            "plan_update",
            json!({"plan": {"type": "items", "planId": "p", "entries": []}}),
        ),
        ("_private", json!({"payload": 1})),
    ]
    .map(|(kind, fields)| conversation.apply(note("s", kind, fields)).unwrap().item);
    assert_eq!(changed, [Some(0), Some(4), None, None]);
    assert_eq!(conversation.unknown_updates[0].tag(), "_private");

    let again = serde_json::to_string(&conversation).unwrap();
    assert_eq!(
        serde_json::from_str::<Conversation>(&again).unwrap(),
        conversation
    );
}

/// A fold that searched or copied for each update would not finish this.
#[test]
fn a_million_updates_fold() {
    let mut conversation = Conversation::new("s");
    let mut apply =
        |update: SessionUpdate| conversation.apply(SessionNotification::new("s", update));
    for number in 0..100_000 {
        apply(v1::ToolCall::new(number.to_string(), "call").into());
        let earlier = (number / 2).to_string();
        assert_eq!(
            apply(v1::ToolCallUpdate::new(earlier).into()).unwrap().item,
            Some(number / 2)
        );
    }
    for _ in 0..800_000 {
        apply(SessionUpdate::agent_message("ten bytes."));
    }
    assert_eq!(conversation.items().len(), 100_001);
    assert_eq!(
        conversation.messages().next().unwrap().text().len(),
        8_000_000
    );
}
