//! Updates: their order, their gates, and snapshots.

use acp_agent::{Elicitation, unique_id, v1};
use serde_json::json;

use crate::scripted::{echo, on_prompt, tell};
use crate::wire::*;

#[tokio::test(start_paused = true)]
async fn updates_sent_during_setup_follow_the_response_in_order() {
    let agent = echo().on_setup(|setup| async move {
        setup.set_id("mine")?;
        setup.set_meta(v1::Meta::from_iter([("k".into(), 1.into())]));
        for text in ["a", "b"] {
            let update = v1::SessionUpdate::agent_message(text);
            setup.session().update(update).await?;
        }
        Ok(())
    });
    let mut wire = Wire::initialized(agent.server(), json!({})).await;
    let (response, before) = wire.call("session/new", setup()).await;
    assert_eq!(
        response["result"],
        json!({"sessionId": "mine", "_meta": {"k": 1}})
    );
    assert!(before.is_empty());
    let after = wire.rest().await;
    assert_eq!(
        (said(&after).as_str(), &after[0]["params"]["sessionId"]),
        ("ab", &json!("mine"))
    );

    // The same id again is refused, and what was held for it is never sent.
    assert_eq!(wire.code("session/new", setup()).await, -32603);
    assert!(wire.rest().await.is_empty());
    assert_eq!(stop(&wire.turn(&json!("mine"), "hi").await.0), "end_turn");
}

#[tokio::test(start_paused = true)]
async fn the_session_sends_updates_between_turns_until_it_closes() {
    let (handles, mut handle) = tokio::sync::mpsc::unbounded_channel();
    let agent = on_prompt(move |turn, _| {
        handles.send(turn.session().clone()).unwrap();
        async { Ok(()) }
    });
    let (mut wire, session) = Wire::open(agent.server().close_session()).await;
    wire.turn(&session, "").await;
    let handle = handle.recv().await.unwrap();
    let title = || v1::SessionInfoUpdate::new().title("Later");
    handle.update(title()).await.unwrap();
    assert_eq!(each(&[wire.next().await], "/title"), ["Later"]);

    wire.ok("session/close", about(&session)).await;
    handle.closed().await;
    let error = handle.update(title()).await.unwrap_err();
    assert_eq!(error.kind(), acp_agent::ErrorKind::Closed);
}

#[tokio::test(start_paused = true)]
async fn what_the_client_did_not_advertise_never_reaches_the_wire() {
    let agent = on_prompt(|turn, _| async move {
        let with = |content: v1::ToolCallContent| v1::ToolCall::new("t", "T").content([content]);
        let updates: [v1::SessionUpdate; 8] = [
            v1::Notice::new("info", "Hi").into(),
            v1::PlanUpdate::new(v1::PlanMarkdown::new("p", "# Plan")).into(),
            v1::PlanRemoved::new("p").into(),
            v1::CompactionSummaryChunk::new("c", "x").into(),
            v1::SessionMessage::new("m").into(),
            v1::SessionMessageChunk::new("m", "x").into(),
            with(v1::Terminal::new("t").into()).into(),
            with(v1::SessionReference::new("s").into()).into(),
        ];
        for update in updates {
            tell(&turn, turn.update(update).await).await?;
        }
        tell(&turn, turn.compaction().await).await?;
        tell(&turn, turn.read_text_file("a").await).await?;
        tell(&turn, turn.write_text_file("a", "b").await).await?;
        tell(&turn, turn.terminal("ls", ["."]).await).await?;
        let form = Elicitation::form("?", v1::ElicitationSchema::new());
        tell(&turn, turn.elicit(form).await).await?;
        let page = Elicitation::url("?", "https://example.com");
        tell(&turn, turn.elicit(page).await).await?;
        let child = turn
            .session()
            .subagent(v1::SubagentUpdate::new(unique_id()));
        tell(&turn, child.await).await
    });
    let mut wire = Wire::initialized(agent.server(), json!({"elicitation": {}})).await;
    let session = wire.new_session().await;
    let (_, before) = wire.turn(&session, "").await;
    assert_eq!(
        (said(&before), before.len()),
        ("Unsupported ".repeat(15), 15)
    );
}

#[tokio::test(start_paused = true)]
async fn a_checklist_goes_out_in_the_form_that_the_client_knows() {
    for (offer, kind, entry) in [
        (json!({}), "plan", "/entries/0/content"),
        (
            json!({"plan": {}}),
            "plan_update",
            "/plan/entries/0/content",
        ),
    ] {
        let agent = on_prompt(|turn, _| async move {
            let entries = [v1::PlanEntry::new("Step", "high", "pending")];
            turn.update(v1::Plan::new(entries.clone())).await?;
            let items = v1::PlanItems::new("mine", entries);
            turn.update(v1::PlanUpdate::new(items)).await
        });
        let mut wire = Wire::initialized(agent.server(), offer).await;
        let session = wire.new_session().await;
        let (_, before) = wire.turn(&session, "").await;
        assert_eq!(
            (kinds(&before), each(&before, entry)),
            (vec![kind; 2], vec!["Step"; 2])
        );
    }
}

/// The prompt is `key:text` snapshots between bars. Gives each chunk with its message's number.
async fn deltas(snapshots: &str) -> Vec<String> {
    let agent = on_prompt(|turn, text| async move {
        for (key, text) in text.split('|').filter_map(|it| it.split_once(':')) {
            match key {
                "thought" => turn.think_snapshot("a", text).await?,
                key => turn.say_snapshot(key, text).await?,
            }
        }
        Ok(())
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let (_, before) = wire.turn(&session, snapshots).await;
    let mut ids = Vec::new();
    let chunks = each(&before, "/messageId").into_iter();
    let numbered = chunks
        .zip(each(&before, "/content/text"))
        .map(|(id, text)| {
            if !ids.contains(&id) {
                ids.push(id);
            }
            format!("{}:{text}", ids.iter().position(|it| *it == id).unwrap())
        });
    numbered.collect()
}

#[tokio::test(start_paused = true)]
async fn snapshots_become_increments() {
    for (snapshots, expected) in [
        ("a:o|a:ok", &["0:o", "0:k"][..]),
        ("a:|a:ok|a:ok|a:o|a:oka", &["0:ok", "0:a"]),
        ("a:x|b:x|a:xy|thought:xyz", &["0:x", "1:x", "0:y", "2:xyz"]),
        ("a:é|a:è|a:èa", &["0:é", "1:\n\nè", "1:a"]),
        ("a:go \u{fffd}|a:go 🚀", &["0:go ", "0:🚀"]),
    ] {
        assert_eq!(deltas(snapshots).await, expected, "{snapshots}");
    }
}
