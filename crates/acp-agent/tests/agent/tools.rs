//! The guards of tool calls and compactions.

use acp_agent::v1::{Diff, ToolCall, ToolCallLocation, ToolCallStatus};
use serde_json::json;

use crate::scripted::{on_prompt, tell};
use crate::wire::*;

#[tokio::test(start_paused = true)]
async fn a_call_streams_diffs_locations_and_progress() {
    let agent = on_prompt(|turn, _| async move {
        let mut tool = turn.tool_call(ToolCall::new("t", "Edit")).await?;
        tool.add(Diff::new("a.txt", "new")).await?;
        tool.locate(ToolCallLocation::new("b.txt").line(0)).await?;
        tool.progress("1 of 2").await?;
        tool.progress("2 of 2").await?;
        tool.complete().await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let (_, before) = wire.turn(&session, "").await;
    let sent = updates(&before);
    let diff = json!({"type": "diff", "path": in_cwd("a.txt"), "newText": "new"});
    let locations = json!([{"path": in_cwd("a.txt")}, {"path": in_cwd("b.txt"), "line": 1}]);
    assert_eq!(sent[2]["locations"], locations);
    let progress = json!({"type": "content", "content": {"type": "text", "text": "2 of 2"}});
    assert_eq!(sent[4]["content"], json!([diff, progress]));
    assert_eq!(
        (&sent[5]["status"], &sent[5]["content"]),
        (&json!("completed"), &json!([diff]))
    );
    assert_eq!(sent.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_call_fails_once_before_the_response() {
    let agent = on_prompt(|turn, text| async move {
        let tool = turn.tool_call(ToolCall::new(&*text, "Work")).await?;
        match text.as_str() {
            "panic" => panic!("in a tool"),
            "leak" => std::mem::forget(tool),
            "outlive" => drop(tokio::spawn(async move {
                turn.cancelled().await;
                tool.complete().await
            })),
            _ => {}
        }
        Ok(())
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    for text in ["drop", "panic", "leak", "outlive"] {
        let (_, before) = wire.turn(&session, text).await;
        assert_eq!(each(&before[1..], "/status"), ["failed"], "{text}");
        assert!(wire.rest().await.is_empty(), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_announced_as_finished_stays_so() {
    let agent = on_prompt(|turn, _| async move {
        let call = ToolCall::new("t", "Done").status(ToolCallStatus::Completed);
        turn.tool_call(call).await.map(drop)
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    assert_eq!(
        each(&wire.turn(&session, "").await.1, "/status"),
        ["completed"]
    );
}

#[tokio::test(start_paused = true)]
async fn two_open_calls_cannot_share_an_id() {
    let agent = on_prompt(|turn, _| async move {
        let first = turn.tool_call(ToolCall::new("t", "First")).await?;
        tell(&turn, turn.tool_call(ToolCall::new("t", "Second")).await).await?;
        first.complete().await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let (_, before) = wire.turn(&session, "").await;
    assert_eq!(
        (said(&before).as_str(), each(&before, "/title")),
        ("Misuse ", vec!["First"])
    );
}

#[tokio::test(start_paused = true)]
async fn after_a_cancel_a_call_can_end_and_none_can_begin() {
    let agent = on_prompt(|turn, _| async move {
        let tool = turn.tool_call(ToolCall::new("t", "Work")).await?;
        turn.cancelled().await;
        let another = turn.tool_call(ToolCall::new("u", "More")).await;
        tool.fail(format!("{:?}", another.unwrap_err().kind()))
            .await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let id = wire.start(&session, "").await;
    wire.next().await;
    wire.cancel(&session).await;
    let (_, before) = wire.until(id).await;
    assert_eq!(each(&before, "/content/0/content/text"), ["Cancelled"]);
    assert_eq!(before.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_compaction_always_gets_a_final_status() {
    let agent = on_prompt(|turn, text| async move {
        let compaction = turn.compaction().await?;
        match text.as_str() {
            "complete" => return compaction.complete().await,
            "cancel" => turn.cancelled().await,
            _ => {}
        }
        Ok(())
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    for (text, last) in [
        ("complete", "completed"),
        ("drop", "failed"),
        ("cancel", "cancelled"),
    ] {
        let id = wire.start(&session, text).await;
        assert_eq!(each(&[wire.next().await], "/status"), ["in_progress"]);
        if text == "cancel" {
            wire.cancel(&session).await;
        }
        assert_eq!(each(&wire.until(id).await.1, "/status"), [last]);
    }
}
