//! Cancellation, and the order of a session's turns.

use std::time::Duration;

use acp_agent::{Error, v1};
use serde_json::json;
use tokio::time::Instant;

use crate::scripted::{echo, on_prompt};
use crate::wire::*;

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_is_answered_cancelled_whatever_its_handler_does() {
    let agent = on_prompt(|turn, text| async move {
        turn.say("begun").await?;
        turn.cancelled().await;
        match text.as_str() {
            "succeed" => Ok(()),
            "fail" => Err(Error::failed("Aborted")),
            "panic" => panic!("aborted"),
            "hang" => std::future::pending().await,
            _ => turn.say("too late").await,
        }
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    for text in ["succeed", "fail", "panic", "hang", "talk"] {
        let id = wire.start(&session, text).await;
        wire.next().await;
        let cancelled_at = Instant::now();
        wire.cancel(&session).await;
        let (response, before) = wire.until(id).await;
        assert_eq!(
            (stop(&response), before.len()),
            (&json!("cancelled"), 0),
            "{text}"
        );
        let grace = Duration::from_secs((text == "hang").into());
        assert_eq!(cancelled_at.elapsed(), grace, "{text}");
    }
}

#[tokio::test]
async fn a_loop_that_ignores_the_cancel_is_dropped_all_the_same() {
    let agent = on_prompt(|turn, _| async move {
        loop {
            let _ = turn.say("more").await;
        }
    });
    let mut limits = acp_agent::Limits::default();
    limits.cancel_grace = Duration::ZERO;
    let (mut wire, session) = Wire::open(agent.server().limits(limits)).await;
    let id = wire.start(&session, "").await;
    wire.next().await;
    wire.cancel(&session).await;
    assert_eq!(stop(&wire.until(id).await.0), "cancelled");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_right_behind_its_prompt_is_never_lost() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    for _ in 0..300 {
        let id = wire.start(&session, "wait").await;
        wire.cancel(&session).await;
        assert_eq!(stop(&wire.until(id).await.0), "cancelled");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_with_no_turn_is_forgotten() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    wire.cancel(&session).await;
    wire.cancel(&json!("nope")).await;
    assert_eq!(stop(&wire.turn(&session, "hi").await.0), "end_turn");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_the_prompts_before_it_in_order_and_no_other() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    let other = wire.new_session().await;
    wire.start(&other, "wait").await;
    wire.next().await;
    let running = wire.start(&session, "wait").await;
    wire.next().await;
    let queued = wire.start(&session, "never run").await;
    assert!(wire.rest().await.is_empty());

    wire.cancel(&session).await;
    let (later, before) = wire.turn(&session, "later").await;
    assert_eq!(
        (&before[0]["id"], &before[1]["id"]),
        (&json!(running), &json!(queued))
    );
    assert!(before[..2].iter().all(|it| stop(it) == "cancelled"));
    assert_eq!(
        (said(&before).as_str(), stop(&later)),
        ("later", &json!("end_turn"))
    );
    assert!(wire.rest().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn cancel_request_ends_one_prompt_alone() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    let running = wire.start(&session, "wait").await;
    wire.next().await;
    let queued = wire.start(&session, "never run").await;
    for id in [queued, running] {
        wire.notify("$/cancel_request", json!({"requestId": id}))
            .await;
        let (response, before) = wire.until(id).await;
        assert_eq!((stop(&response), before.len()), (&json!("cancelled"), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_end_of_input_cancels_a_turn() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    wire.start(&session, "wait").await;
    assert_eq!(stop(wire.hang_up().await.last().unwrap()), "cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_a_turn_that_waits_for_a_stalled_client() {
    let (stopped, mut has_stopped) = tokio::sync::mpsc::unbounded_channel();
    let agent = on_prompt(move |turn, _| {
        let stopped = stopped.clone();
        async move {
            while turn.say("x".repeat(1000)).await.is_ok() {}
            Ok(stopped.send(())?)
        }
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let id = wire.start(&session, "").await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    wire.cancel(&session).await;
    has_stopped.recv().await.unwrap();
    let (response, before) = wire.until(id).await;
    assert_eq!(stop(&response), "cancelled");
    assert!(before.len() < 300, "{} chunks were queued", before.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_sent_through_a_turn_follows_its_response() {
    let agent = on_prompt(|turn, text| async move {
        let straggler = turn.clone();
        let chunk = v1::SessionUpdate::agent_message(&text);
        tokio::spawn(async move { while straggler.update(chunk.clone()).await.is_ok() {} });
        let straggler = turn.clone();
        tokio::spawn(async move { while straggler.say(&text).await.is_ok() {} });
        tokio::task::yield_now().await;
        Ok(())
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    for number in 0..50 {
        let (_, before) = wire.turn(&session, &number.to_string()).await;
        let texts = each(&before, "/content/text");
        assert!(texts.iter().all(|text| *text == number.to_string()));
    }
}
