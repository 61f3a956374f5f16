//! Past each limit comes a refusal, and the connection goes on.

use acp_agent::{ErrorKind, Limits, v1};
use serde_json::{Value, json};

use crate::scripted::echo;
use crate::subagents::delegating;
use crate::wire::*;

fn message(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_default()
}

#[tokio::test(flavor = "multi_thread")]
async fn one_session_too_many_is_refused_until_another_closes() {
    let mut limits = Limits::default();
    limits.sessions = 2;
    let (mut wire, _) = Wire::open(echo().server().close_session().limits(limits)).await;
    for _ in 0..100 {
        let second = wire.new_session().await;
        let (refusal, _) = wire.call("session/new", setup()).await;
        assert!(
            message(&refusal).contains("limit of 2 open sessions"),
            "{refusal}"
        );
        wire.ok("session/close", about(&second)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn sessions_being_opened_and_subagents_count_too() {
    let mut limits = Limits::default();
    limits.sessions = 1;
    let slow = echo().on_setup(|_| std::future::pending());
    let mut wire = Wire::initialized(slow.server().limits(limits.clone()), json!({})).await;
    wire.send("session/new", setup()).await;
    assert!(message(&wire.call("session/new", setup()).await.0).contains("limit of 1"));

    let (mut wire, session) = Wire::open(delegating().limits(limits)).await;
    assert!(message(&wire.turn(&session, "talk").await.0).contains("limit of 1"));
}

#[tokio::test(start_paused = true)]
async fn one_prompt_too_many_is_refused_and_the_queued_ones_run() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    let running = wire.start(&session, "wait").await;
    for _ in 0..Limits::default().queued_prompts {
        wire.start(&session, "x").await;
    }
    let (refusal, _) = wire.turn(&session, "refused").await;
    assert!(
        message(&refusal).contains("16 prompts are already waiting"),
        "{refusal}"
    );
    wire.rest().await;
    wire.notify("$/cancel_request", json!({"requestId": running}))
        .await;
    assert_eq!(said(&wire.rest().await), "x".repeat(16));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_queue_a_prompt_right_after_a_response_is_taken() {
    let mut limits = Limits::default();
    limits.queued_prompts = 0;
    let (mut wire, session) = Wire::open(echo().server().limits(limits)).await;
    for _ in 0..300 {
        assert_eq!(stop(&wire.turn(&session, "hi").await.0), "end_turn");
    }
}

#[tokio::test(start_paused = true)]
async fn an_early_update_past_the_hold_is_refused_and_the_held_ones_arrive() {
    let agent = echo().on_setup(|setup| async move {
        let update = || v1::SessionUpdate::agent_message("x".repeat(1 << 20));
        loop {
            if let Err(error) = setup.session().update(update()).await {
                assert_eq!(error.kind(), ErrorKind::Overloaded);
                return Ok(());
            }
        }
    });
    let (mut wire, _) = Wire::open(agent.server()).await;
    assert_eq!(said(&wire.rest().await).len(), 3 << 20);
}
