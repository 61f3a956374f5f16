//! What a turn sends and keeps stays in proportion to what is new.

use std::time::Duration;

use acp_agent::{Limits, Result, Turn, unique_id, v1};
use serde_json::{Value, json};

use crate::scripted::{echo, on_prompt};
use crate::wire::*;

/// The tool call as a client shows it in the end, and the messages that it took.
async fn shown<F>(work: fn(acp_agent::ToolHandle) -> F) -> (v1::ToolCall, Vec<Value>)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let agent = on_prompt(move |turn, _| async move {
        work(turn.tool_call(v1::ToolCall::new("call", "Work")).await?).await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let (_, messages) = wire.turn(&session, "go").await;
    let mut call = v1::ToolCall::new("call", "");
    for update in updates(&messages) {
        call.apply(serde_json::from_value(update.clone()).unwrap());
    }
    (call, messages)
}

fn bytes(messages: &[Value]) -> usize {
    messages.iter().map(|it| it.to_string().len()).sum()
}

fn last_text(call: &v1::ToolCall) -> String {
    let text = json!(call.content.last())["content"]["text"].take();
    text.as_str().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn progress_beside_a_large_diff_does_not_send_it_again() {
    let (call, messages) = shown(|mut tool| async move {
        tool.add(v1::Diff::new("big", "x".repeat(1 << 20))).await?;
        for step in 0..50 {
            tool.progress(format!("step {step}")).await?;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        tool.complete().await
    })
    .await;
    assert!(bytes(&messages) < 1_100_000, "{}", bytes(&messages));
    assert_eq!(each(&messages, "/title")[50], "Work (step 49)");
    assert_eq!((&*call.title, call.content.len()), ("Work", 1));
}

#[tokio::test(start_paused = true)]
async fn many_additions_are_gathered_and_none_is_lost_when_the_call_is_dropped() {
    let (call, messages) = shown(|mut tool| async move {
        for number in 0..2000 {
            tool.add(format!("{number:040}")).await?;
            tool.locate(format!("file-{number}").as_str()).await?;
        }
        Ok(())
    })
    .await;
    assert!(bytes(&messages) < 1 << 20, "{}", bytes(&messages));
    assert_eq!((call.content.len(), call.locations.len()), (2000, 2000));
    assert_eq!(call.status, v1::ToolCallStatus::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_hundred_megabytes_of_output_show_as_a_tail_at_a_bounded_rate() {
    let (call, messages) = shown(|mut tool| async move {
        let piece = "é".repeat(5000);
        for _ in 0..10_000 {
            tool.output(&piece).await?;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        tool.output("\n```\nbuilt\n").await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        tool.complete().await
    })
    .await;
    assert!((50..130).contains(&messages.len()), "{}", messages.len());
    let text = last_text(&call);
    assert!(
        text.starts_with("99983") && text.ends_with("é\n```\nbuilt\n````"),
        "{text}"
    );
    assert!(text.len() < 17 << 10);
    // The timer had sent the last line before the call ended.
    assert!(updates(&messages).last().unwrap()["content"].is_null());
}

#[tokio::test(start_paused = true)]
async fn empty_text_sends_nothing() {
    let agent = on_prompt(|turn, _| async move {
        turn.say("").await?;
        turn.think("").await?;
        turn.say_snapshot("key", "").await?;
        turn.update(v1::SessionUpdate::user_message("")).await?;
        turn.session()
            .update(v1::SessionUpdate::agent_message(""))
            .await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let (response, messages) = wire.turn(&session, "go").await;
    assert_eq!((stop(&response), messages), (&json!("end_turn"), vec![]));
}

#[tokio::test(start_paused = true)]
async fn subagents_that_have_finished_hold_no_slot_even_after_a_restore() {
    let agent = on_prompt(|turn, _| async move {
        let mut kept = Vec::new();
        for _ in 0..5 {
            let child = turn
                .session()
                .subagent(v1::SubagentUpdate::new(unique_id()))
                .await?;
            turn.delegate(&child, "Look", |_: Turn| async {
                Ok(v1::StopReason::EndTurn)
            })
            .await?;
            kept.push(child);
        }
        Ok(())
    });
    let mut limits = Limits::default();
    limits.sessions = 2;
    let stage = crate::sharing::Stage::of(agent, limits);
    let (mut wire, session) = stage.open().await;
    for _ in 0..2 {
        assert_eq!(stop(&wire.turn(&session, "go").await.0), "end_turn");
        wire.ok("session/load", reopen(&session)).await;
    }
    wire.new_session().await;
}

#[tokio::test(start_paused = true)]
async fn what_a_session_would_keep_is_refused_past_its_limit() {
    let server = echo().server().accept_additional_directories();
    let mut wire = Wire::initialized(server, json!({})).await;
    for (field, value) in [
        ("cwd", in_cwd(&"x".repeat(100_000))),
        ("cwd", in_cwd("a\0b")),
        ("additionalDirectories", json!(vec![CWD; 1025])),
        (
            "additionalDirectories",
            json!(vec![in_cwd(&"x".repeat(30_000)); 40]),
        ),
    ] {
        let mut params = setup();
        params[field] = value;
        assert_eq!(wire.code("session/new", params).await, -32602);
    }
    let (refusal, _) = wire.turn(&json!("x".repeat(100_000)), "hi").await;
    assert!(refusal["error"]["code"] == -32602 && bytes(&[refusal]) < 200);
}
