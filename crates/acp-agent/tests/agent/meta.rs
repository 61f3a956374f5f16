//! `_meta` on the messages that the library reads or writes for the agent.

use std::time::Duration;

use acp_agent::*;
use serde_json::{Value, json};

use crate::scripted::{on_prompt, serve};
use crate::wire::*;

fn trace() -> v1::Meta {
    v1::Meta::from_iter([("trace".into(), 7.into())])
}

fn is_traced(message: &Value) -> bool {
    message["params"]["_meta"] == json!(trace())
}

#[tokio::test(start_paused = true)]
async fn a_turn_and_its_subagent_read_the_meta_of_their_cancel() {
    async fn tell_meta(turn: &Turn) -> Result<()> {
        let meta = v1::SessionUpdate::agent_message(json!(turn.cancel_meta()).to_string());
        turn.session().update(meta).await
    }
    let agent = on_prompt(|turn, _| async move {
        let child = v1::SubagentUpdate::new(unique_id());
        let child = turn.session().subagent(child).await?;
        let work = turn.delegate(&child, "Go", |turn| async move {
            tell_meta(&turn).await?;
            turn.cancelled().await;
            tell_meta(&turn).await?;
            Ok(v1::StopReason::Cancelled)
        });
        work.await.unwrap_err();
        tell_meta(&turn).await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    for meta in [json!(trace()), Value::Null] {
        let id = wire.start(&session, "").await;
        while said(&[wire.next().await]) != "null" {}
        let cancel = json!({"sessionId": session, "_meta": meta});
        wire.notify("session/cancel", cancel).await;
        assert_eq!(said(&wire.until(id).await.1), meta.to_string().repeat(2));
    }
}

#[tokio::test(start_paused = true)]
async fn every_request_about_a_terminal_carries_its_meta() {
    let agent = on_prompt(|turn, _| async move {
        let mut terminal = turn.terminal("make", ["all"]).await?;
        terminal.set_meta(trace());
        terminal.kill().await?;
        terminal.run(Duration::from_secs(5)).await.map(drop)
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    wire.start(&session, "").await;
    let create = wire.expect("terminal/create").await;
    wire.answer(&create, json!({"terminalId": "t1"})).await;
    for method in ["kill", "wait_for_exit", "output", "release"] {
        let request = wire.expect(&format!("terminal/{method}")).await;
        assert!(is_traced(&request), "{request}");
        wire.answer(&request, json!({"output": "", "truncated": false}))
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_flow_on_a_page_carries_meta() {
    let agent = on_prompt(|turn, _| async move {
        let page = Elicitation::url("Sign in", "https://example.com");
        turn.elicit(page).await?.complete_with_meta(trace()).await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    wire.start(&session, "").await;
    let asked = wire.expect("elicitation/create").await;
    wire.answer(&asked, json!({"action": "accept"})).await;
    assert!(is_traced(&wire.expect("elicitation/complete").await));
}

struct Historian;

#[async_trait]
impl Agent for Historian {
    type Session = ();

    async fn new_session(&self, _: Setup, _: v1::NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, _: &(), _: Turn, _: v1::PromptRequest) -> Result<v1::PromptResponse> {
        Ok(v1::PromptResponse::end_turn())
    }
}

#[async_trait]
impl LoadSession for Historian {
    async fn load_session(&self, setup: Setup, request: v1::LoadSessionRequest) -> Result<()> {
        let update = v1::SessionUpdate::user_message("hi");
        let mut entry = v1::SessionNotification::new(request.session_id, update);
        entry.meta = Some(trace());
        setup.replay_with(entry).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_replayed_update_carries_meta() {
    let mut wire = Wire::initialized(serve(Historian).load_session(), json!({})).await;
    let (_, replay) = wire.call("session/load", reopen(&json!("old"))).await;
    assert_eq!(said(&replay), "hi");
    assert!(is_traced(&replay[0]));
}
