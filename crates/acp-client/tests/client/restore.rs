//! Sessions that outlive the agent.

use std::time::Duration;

use acp_client::{ErrorKind, Session, v1};
use serde_json::{Value, json};

use crate::script::{Stage, kind, setup, stopped};
use crate::sessions::{modes, select};

fn resumes() -> Value {
    json!({ "loadSession": true, "sessionCapabilities": { "resume": {}, "systemPrompt": {} } })
}

/// A read-only session whose agent has crashed.
async fn lost() -> (Stage, Session) {
    let mut stage = Stage::new(resumes()).await;
    let (session, _) = stage
        .open(setup(), json!({ "sessionId": "s", "modes": modes("read") }))
        .await;
    stage.crash().await;
    (stage, session)
}

#[tokio::test(start_paused = true)]
async fn the_next_prompt_resumes_with_the_same_setup_mode_and_options() {
    let options = |model, level: Option<&str>| {
        let level = level.map(|level| select("thought_level", level, &["low", "high"]));
        Vec::from_iter(
            level
                .into_iter()
                .chain([select("model", model, &["slow", "fast"])]),
        )
    };
    let mut stage = Stage::new(resumes()).await;
    let request = setup()
        .mcp_servers([v1::McpServerStdio::new("tools", "/bin/tools")])
        .system_prompt(v1::SystemPrompt::new(
            v1::SystemPromptMode::Append,
            ["Be brief."],
        ))
        .meta(v1::Meta::from_iter([("a".into(), json!(1))]));
    let answer = json!({ "sessionId": "s", "modes": modes("read"), "configOptions": options("fast", Some("high")) });
    let (session, mut first_setup) = stage.open(request, answer).await;
    let (interrupted, behind) = (session.prompt("one"), session.prompt("two"));
    stage.script.expect("session/prompt").await;
    assert_eq!(stage.crash().await, ["Closed", "Closed", "disconnected"]);
    assert!(interrupted.await.is_err() && behind.await.is_err());

    let turn = session.prompt("three");
    stage.restart(resumes()).await;
    let script = &mut stage.script;
    let reset = json!({ "modes": modes("edit"), "configOptions": options("slow", None) });
    first_setup["sessionId"] = "s".into();
    assert_eq!(script.serve("session/resume", reset).await, first_setup);
    let set = "session/set_config_option";
    assert_eq!(
        script
            .serve(
                set,
                json!({ "configOptions": options("fast", Some("low")) })
            )
            .await["value"],
        "fast"
    );
    assert_eq!(
        session.modes().unwrap().current_mode_id,
        "read",
        "the UI never sees the reset"
    );
    assert_eq!(
        script.serve("session/set_mode", json!({})).await["modeId"],
        "read"
    );
    // This option exists only with the model that was just put back.
    assert_eq!(
        script
            .serve(
                set,
                json!({ "configOptions": options("fast", Some("high")) })
            )
            .await["value"],
        "high"
    );
    assert_eq!(
        script.serve("session/prompt", stopped("end_turn")).await["prompt"][0]["text"],
        "three"
    );
    turn.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_load_restores_with_its_replay_marked_and_one_restart_serves_all_sessions() {
    let loads = || json!({ "loadSession": true });
    let mut stage = Stage::new(loads()).await;
    let (a, b) = (stage.session("a").await, stage.session("b").await);
    stage.crash().await;
    for session in [a, b] {
        let (id, turn) = (session.id().as_str(), session.prompt("hi"));
        if id == "a" {
            stage.restart(loads()).await;
        }
        let load = stage.script.expect("session/load").await;
        stage.script.say(id, "old");
        stage.script.reply(&load, json!({}));
        let prompt = stage.script.expect("session/prompt").await;
        stage.script.say(id, "new");
        stage.script.reply(&prompt, stopped("end_turn"));
        turn.await.unwrap();
        let expected = [
            &*format!("{id}: old (repeat)"),
            "loadEnded",
            &format!("{id}: new"),
            "end_turn",
        ];
        assert_eq!(stage.seen(4).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_agent_says_to_a_mode_that_is_put_back_is_a_repeat() {
    let (mut stage, session) = lost().await;
    session.prompt("hi").detach().unwrap();
    stage.restart(resumes()).await;
    let script = &mut stage.script;
    script
        .serve("session/resume", json!({ "modes": modes("edit") }))
        .await;
    let set = script.expect("session/set_mode").await;
    script.say("s", "Read only.");
    script.update(
        "s",
        json!({ "sessionUpdate": "usage_update", "used": 1, "size": 2 }),
    );
    script.reply(&set, json!({}));
    assert_eq!(
        stage.seen(2).await,
        ["s: Read only. (repeat)", "s: usage_update"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_cannot_restore_says_so_and_still_starts_new_sessions() {
    let mut stage = Stage::new(json!({})).await;
    let session = stage.session("s").await;
    stage.crash().await;
    assert_eq!(kind(session.prompt("hi").await), ErrorKind::CannotRestore);
    assert!(stage.dialled.try_recv().is_err());

    let agent = stage.agent.clone();
    let play = async {
        stage.restart(json!({})).await;
        stage
            .script
            .serve("session/new", json!({ "sessionId": "s" }))
            .await;
    };
    assert!(
        tokio::join!(agent.new_session(setup()), play)
            .0
            .unwrap()
            .is_open()
    );
    assert_eq!(
        kind(session.prompt("hi").await),
        ErrorKind::Closed,
        "the id is a stranger's now"
    );
}

#[tokio::test(start_paused = true)]
async fn no_prompt_is_sent_until_a_read_only_mode_is_back() {
    let (mut stage, session) = lost().await;
    let turn = session.prompt("hi");
    stage.restart(resumes()).await;
    stage.script.refuse("session/resume", -32000).await;
    assert_eq!(kind(turn.await), ErrorKind::AuthRequired);

    let turn = session.prompt("hi");
    stage
        .script
        .serve("session/resume", json!({ "modes": modes("edit") }))
        .await;
    stage.script.refuse("session/set_mode", -32603).await;
    assert_eq!(kind(turn.await), ErrorKind::CannotRestore);

    let turn = session.prompt("hi");
    let only_edit =
        json!({ "currentModeId": "edit", "availableModes": [{ "id": "edit", "name": "Edit" }] });
    stage
        .script
        .serve("session/resume", json!({ "modes": only_edit }))
        .await;
    assert_eq!(kind(turn.await), ErrorKind::CannotRestore);

    // An agent that reports no mode is not taken to have kept it.
    let turn = session.prompt("hi");
    stage.script.serve("session/resume", json!({})).await;
    assert_eq!(
        stage.script.serve("session/set_mode", json!({})).await["modeId"],
        "read"
    );
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    turn.await.unwrap();
    assert_eq!(session.modes().unwrap().current_mode_id, "read");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_does_not_wait_for_a_restore_and_a_setter_does() {
    let (mut stage, session) = lost().await;
    let turn = session.prompt("never sent");
    stage.restart(resumes()).await;
    let resume = stage.script.expect("session/resume").await;
    drop(turn);
    assert_eq!(stage.seen(1).await, ["cancelled"]);

    let play = async {
        stage.script.sync().await;
        stage
            .script
            .reply(&resume, json!({ "modes": modes("read") }));
        stage.script.serve("session/set_mode", json!({})).await
    };
    let (set, params) = tokio::join!(session.set_mode("edit"), play);
    set.unwrap();
    assert_eq!(params["modeId"], "edit");
}

#[tokio::test(start_paused = true)]
async fn restarts_are_bounded_within_a_window() {
    let (mut stage, session) = lost().await;
    for _ in 0..3 {
        let turn = session.prompt("hi");
        stage.restart(resumes()).await;
        stage.script.expect("session/resume").await;
        stage.crash().await;
        assert_eq!(kind(turn.await), ErrorKind::Closed);
    }
    assert_eq!(kind(session.prompt("hi").await), ErrorKind::RestartLimit);

    tokio::time::advance(Duration::from_secs(61)).await;
    let turn = session.prompt("hi");
    stage.restart(resumes()).await;
    stage
        .script
        .serve("session/resume", json!({ "modes": modes("read") }))
        .await;
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    turn.await.unwrap();
}
