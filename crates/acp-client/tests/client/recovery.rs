//! After a call fails, times out or is dropped, a session works or says that it is closed.

use std::time::Duration;

use acp_client::{ErrorKind, Limits, Session, v1};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::script::{Stage, kind, setup, stopped};
use crate::sessions::modes;

fn stores() -> Value {
    json!({ "loadSession": true, "sessionCapabilities": { "resume": {} } })
}

fn load() -> v1::LoadSessionRequest {
    v1::LoadSessionRequest::new("s", "/work")
}

/// A read-only session on an agent that has five seconds to answer.
async fn open() -> (Stage, Session) {
    let mut limits = Limits::default();
    limits.request_timeout = Some(Duration::from_secs(5));
    let mut stage = Stage::with(stores(), |connector, _| connector.limits(limits)).await;
    let answer = json!({ "sessionId": "s", "modes": modes("read") });
    let (session, _) = stage.open(setup(), answer).await;
    (stage, session)
}

impl Stage {
    async fn refuse_load(&mut self, code: i32) {
        let refusal = self.script.refuse("session/load", code);
        assert!(
            tokio::join!(self.agent.load_session(load()), refusal)
                .0
                .is_err()
        );
    }

    async fn restore_and_run(&mut self) {
        let script = &mut self.script;
        script
            .serve("session/resume", json!({ "modes": modes("edit") }))
            .await;
        assert_eq!(
            script.serve("session/set_mode", json!({})).await["modeId"],
            "read"
        );
        script.serve("session/prompt", stopped("end_turn")).await;
    }

    async fn disown(&mut self) {
        let prompt = self.script.expect("session/prompt").await;
        let error = json!({ "code": -32002, "message": "No.", "data": { "sessionId": "s" } });
        self.script
            .send(json!({ "id": prompt["id"], "error": error }));
    }
}

#[tokio::test(start_paused = true)]
async fn the_prompt_after_a_failed_load_restores_the_session() {
    let (mut stage, session) = open().await;
    stage.refuse_load(-32603).await;
    tokio::join!(session.prompt("hi"), stage.restore_and_run())
        .0
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_session_that_the_agent_kept_works_although_it_cannot_be_restored() {
    let (mut stage, session) = open().await;
    stage.refuse_load(-32603).await;
    let turn = session.prompt("hi");
    stage.script.refuse("session/resume", -32603).await;
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    turn.await.unwrap();
    assert_eq!(session.modes().unwrap().current_mode_id, "read");
}

#[tokio::test(start_paused = true)]
async fn a_prompt_goes_again_if_a_rejected_load_has_cost_the_agent_the_session() {
    let (mut stage, session) = open().await;
    stage.refuse_load(-32002).await;
    let turn = session.prompt("hi");
    stage.script.refuse("session/prompt", -32002).await;
    stage.restore_and_run().await;
    turn.await.unwrap();
    assert_eq!(stage.seen(2).await, ["loadEnded", "end_turn"]);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_has_had_an_effect_is_never_sent_again() {
    let (mut stage, session) = open().await;
    stage.refuse_load(-32002).await;
    let turn = session.prompt("hi");
    let prompt = stage.script.expect("session/prompt").await;
    stage.script.say("s", "working");
    stage.script.fail(&prompt, -32002);
    assert_eq!(kind(turn.await), ErrorKind::Remote);
    stage.script.sync().await;
}

#[tokio::test(start_paused = true)]
async fn a_session_that_the_agent_forgets_is_restored_or_closed() {
    let (mut stage, session) = open().await;
    let turn = session.prompt("hi");
    stage.disown().await;
    stage.restore_and_run().await;
    turn.await.unwrap();

    let turn = session.prompt("hi");
    stage.disown().await;
    stage.script.refuse("session/resume", -32002).await;
    stage.disown().await;
    assert!(turn.await.is_err() && !session.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_session_that_is_not_stored_is_closed_after_a_crash() {
    let (mut stage, session) = open().await;
    stage.crash().await;
    let turn = session.prompt("hi");
    stage.restart(stores()).await;
    stage.script.refuse("session/resume", -32002).await;
    assert_eq!(kind(turn.await), ErrorKind::CannotRestore);
    assert!(!session.is_open());
}

#[tokio::test(start_paused = true)]
async fn nothing_waits_for_a_load_that_timed_out_or_was_dropped() {
    for (drops, loads_again) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut stage, session) = open().await;
        let call = stage.agent.load_session(load());
        match drops {
            true => assert!(call.now_or_never().is_none()),
            false => assert_eq!(kind(call.await), ErrorKind::Timeout),
        }
        let first = stage.script.expect("session/load").await;
        stage.script.expect("$/cancel_request").await;
        stage.script.say("s", "late");
        assert_eq!(stage.seen(2).await, ["loadEnded", "s: late (repeat)"]);

        if loads_again {
            let answer = stage
                .script
                .serve("session/load", json!({ "modes": modes("read") }));
            tokio::join!(stage.agent.load_session(load()), answer)
                .0
                .unwrap();
        } else {
            tokio::join!(session.prompt("hi"), stage.restore_and_run())
                .0
                .unwrap();
        }
        // The first load's answer no longer counts.
        stage.script.fail(&first, -32603);
        stage.script.sync().await;
        let answer = stage.script.serve("session/prompt", stopped("end_turn"));
        tokio::join!(session.prompt("hi"), answer).0.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_load_that_is_given_up_leaves_no_open_session() {
    let mut stage = Stage::new(stores()).await;
    assert!(stage.agent.load_session(load()).now_or_never().is_none());
    assert!(stage.agent.session(&"s".into()).is_none());
    stage.script.expect("session/load").await;
    stage.script.expect("$/cancel_request").await;
    let answer = stage.script.serve("session/load", json!({}));
    assert!(
        tokio::join!(stage.agent.load_session(load()), answer)
            .0
            .unwrap()
            .is_open()
    );
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_nobody_waits_for_gives_way_to_a_load() {
    let mut stage = Stage::new(stores()).await;
    let session = stage.session("s").await;
    stage.crash().await;
    let turn = session.prompt("hi");
    stage.restart(stores()).await;
    stage.script.expect("session/resume").await;
    assert_eq!(
        kind(stage.agent.load_session(load()).await),
        ErrorKind::Misuse
    );
    drop(turn);
    let answer = stage.script.serve("session/load", json!({}));
    tokio::join!(stage.agent.load_session(load()), answer)
        .0
        .unwrap();
    let answer = stage.script.serve("session/prompt", stopped("end_turn"));
    tokio::join!(session.prompt("hi"), answer).0.unwrap();
}
