//! Turns that the agent starts itself.

use acp_agent::{Result, SessionHandle, Turn, v1};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;

use crate::scripted::{Scripted, on_prompt, tell};
use crate::sharing::{Stage, act, pick, story};
use crate::wire::*;

/// An agent that hands out the handle of each session.
pub(crate) fn handing_out() -> (Scripted, UnboundedReceiver<SessionHandle>) {
    let (handles, received) = unbounded_channel();
    let agent = on_prompt(act).on_setup(move |setup| {
        handles.send(setup.session().clone()).unwrap();
        async { Ok(()) }
    });
    (agent, received)
}

pub(crate) fn start(session: &SessionHandle, script: &str) -> JoinHandle<Result<v1::StopReason>> {
    let (session, script) = (session.clone(), script.to_owned());
    let work = |turn: Turn| async { act(turn, script).await.map(|()| v1::StopReason::EndTurn) };
    tokio::spawn(async move { session.start_turn(work).await })
}

#[tokio::test(start_paused = true)]
async fn it_waits_in_the_queue_is_marked_and_can_ask() {
    let (agent, mut handles) = handing_out();
    let (mut wire, session) = Wire::open(agent.server()).await;
    wire.start(&session, "first nap").await;
    wire.next().await;
    let own = start(&handles.recv().await.unwrap(), "built ask");
    let mut seen = wire.rest().await;
    let question = seen.pop().unwrap();
    assert_eq!(story(&seen), ["response", "started", "built", "tool_call"]);

    let later = wire.start(&session, "later").await;
    wire.answer(&question, pick("allow")).await;
    let (_, rest) = wire.until(later).await;
    assert_eq!(
        story(&rest),
        ["in_progress", "Ok", "completed", "ended end_turn", "later"]
    );
    assert_ne!(each(&seen, "/messageId"), each(&rest, "/messageId"));
    assert_eq!(own.await.unwrap().unwrap(), v1::StopReason::EndTurn);
}

#[tokio::test(start_paused = true)]
async fn its_text_is_one_message_by_say_and_by_update() {
    let (agent, mut handles) = handing_out();
    let (mut wire, _) = Wire::open(agent.server()).await;
    let work = |turn: Turn| async move {
        turn.update(v1::SessionUpdate::agent_message("The "))
            .await?;
        turn.say("build is done").await?;
        Ok(v1::StopReason::EndTurn)
    };
    handles
        .recv()
        .await
        .unwrap()
        .start_turn(work)
        .await
        .unwrap();
    let seen = wire.rest().await;
    let ids = seen.iter().map(|it| &it["params"]["update"]["messageId"]);
    let ids = Vec::from_iter(ids.filter(|id| id.is_string()));
    assert!(
        matches!(ids[..], [first, second] if first == second),
        "{seen:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_a_drop_and_a_close_each_end_it() {
    let (agent, mut handles) = handing_out();
    let (mut wire, session) = Wire::open(agent.server().close_session()).await;
    let handle = handles.recv().await.unwrap();
    let own = start(&handle, "wait");
    wire.rest().await;
    wire.cancel(&session).await;
    assert_eq!(own.await.unwrap().unwrap(), v1::StopReason::Cancelled);
    assert_eq!(story(&wire.rest().await), ["ended cancelled"]);

    let own = start(&handle, "ask");
    wire.rest().await;
    own.abort();
    assert_eq!(
        story(&wire.rest().await),
        ["$/cancel_request", "failed", "ended cancelled"]
    );

    start(&handle, "wait");
    wire.rest().await;
    assert_eq!(
        story(&wire.call("session/close", about(&session)).await.1),
        ["ended cancelled"]
    );
    let error = start(&handle, "late").await.unwrap().unwrap_err();
    assert_eq!(error.kind(), acp_agent::ErrorKind::Closed);
}

#[tokio::test(start_paused = true)]
async fn it_takes_the_link_that_attached_last_and_is_stored() {
    let (agent, mut handles) = handing_out();
    let stage = Stage::of(agent, Default::default());
    let (mut editor, session) = stage.open().await;
    let (mut phone, _) = stage.load(&session).await;
    start(&handles.recv().await.unwrap(), "read");
    let read = phone.expect("fs/read_text_file").await;
    phone
        .answer(&read, serde_json::json!({"content": ""}))
        .await;
    assert_eq!(
        story(&editor.rest().await),
        ["started", "Ok", "ended end_turn"]
    );
    assert_eq!(story(&stage.load(&session).await.1), ["Ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_would_wait_for_itself_is_told() {
    let agent = on_prompt(|turn, _| async move {
        let own = turn
            .session()
            .start_turn(|_| async { Ok(v1::StopReason::EndTurn) })
            .await;
        tell(&turn, own).await
    });
    let (mut wire, session): (Wire, Value) = Wire::open(agent.server()).await;
    assert_eq!(said(&wire.turn(&session, "go").await.1), "Misuse ");
}
