//! Attaching, watching, leaving, and turns that outlive their link.

use std::sync::{Arc, Mutex};

use super::*;
use crate::options::offer;

#[tokio::test(start_paused = true)]
async fn only_a_server_that_shares_says_so() {
    let initialize = json!({"protocolVersion": 1});
    let result = Wire::connect(Stage::new().server)
        .ok("initialize", initialize.clone())
        .await;
    assert_eq!(
        result["agentCapabilities"]["_meta"],
        json!({"acp-rs/sharing": {"version": 1}})
    );
    let result = Wire::connect(on_prompt(act).server())
        .ok("initialize", initialize)
        .await;
    assert!(result["agentCapabilities"]["_meta"].is_null());
}

#[tokio::test(start_paused = true)]
async fn a_load_in_mid_turn_replays_it_so_far_and_goes_on_live() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    editor.turn(&session, "old").await;
    let prompt = editor.start(&session, "before nap after").await;
    editor.next().await;

    let (mut phone, replay) = stage.load(&session).await;
    assert_eq!(
        story(&replay),
        ["> old", "old", "started", "> before nap after", "before"]
    );
    assert_eq!(story(&phone.rest().await), ["after", "ended end_turn"]);
    assert_eq!(story(&editor.until(prompt).await.1), ["after"]);
}

#[tokio::test(start_paused = true)]
async fn prompts_share_one_queue_and_a_cancel_spares_the_waiting_prompts_of_others() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    let (mut phone, _) = stage.load(&session).await;
    let first = editor.start(&session, "wait").await;
    let second = editor.start(&session, "spared").await;
    editor.rest().await;
    let own = phone.start(&session, "dropped").await;
    phone.cancel(&session).await;

    assert_eq!(stop(&phone.until(own).await.0), "cancelled");
    let (response, before) = editor.until(first).await;
    assert_eq!(
        (stop(&response).as_str(), story(&before)),
        (Some("cancelled"), vec!["cancelled".into()])
    );
    assert_eq!(said(&editor.until(second).await.1), "spared");
    let (_, replay) = stage.load(&session).await;
    assert_eq!(story(&replay), ["> wait", "> spared", "spared"]);
}

#[tokio::test(start_paused = true)]
async fn a_link_that_has_not_attached_can_do_nothing_to_the_session() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    let prompt = editor.start(&session, "nap done").await;
    let mut other = Wire::initialized(stage.server.clone(), everything()).await;
    other.cancel(&session).await;
    other.ok("session/close", about(&session)).await;
    assert_eq!(other.turn(&session, "hi").await.0["error"]["code"], -32002);
    let set = json!({"sessionId": session, "modeId": "read"});
    assert_eq!(other.code("session/set_mode", set).await, -32002);
    let mut elsewhere = reopen(&session);
    elsewhere["cwd"] = in_cwd("other");
    assert_eq!(other.code("session/resume", elsewhere).await, -32602);
    assert_eq!(stop(&editor.until(prompt).await.0), "end_turn");
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_gets_the_latest_commands_options_and_live_subagents() {
    let agent = on_prompt(|turn, _| async move {
        let session = turn.session();
        drop(session.subagent(v1::SubagentUpdate::new("gone")).await?);
        let child = session
            .subagent(v1::SubagentUpdate::new("live").title("Helper"))
            .await?;
        let commands = [v1::AvailableCommand::new("plan", "Plans")];
        turn.update(v1::AvailableCommandsUpdate::new(commands))
            .await?;
        let work = |turn: Turn| async move {
            turn.cancelled().await;
            Ok(v1::StopReason::Cancelled)
        };
        turn.delegate(&child, "Look", work).await.map(drop)
    });
    let stage = Stage::of(agent.on_setup(offer), Limits::default());
    let (mut editor, session) = stage.open().await;
    editor
        .ok(
            "session/set_mode",
            json!({"sessionId": session, "modeId": "read"}),
        )
        .await;
    editor.start(&session, "go").await;
    editor.rest().await;

    let mut phone = Wire::initialized(stage.server.clone(), everything()).await;
    let (response, before) = phone.call("session/resume", reopen(&session)).await;
    assert_eq!(story(&before), ["started"]);
    assert_eq!(response["result"]["modes"]["currentModeId"], "read");
    let after = phone.rest().await;
    assert_eq!(
        kinds(&after),
        ["subagent_update", "available_commands_update"]
    );
    let child = updates(&after)[0];
    assert_eq!(
        (&child["title"], &child["state"]["state"]),
        (&json!("Helper"), &json!("running"))
    );

    phone
        .ok(
            "session/set_mode",
            json!({"sessionId": session, "modeId": "write"}),
        )
        .await;
    assert_eq!(
        kinds(&editor.rest().await),
        ["config_option_update", "current_mode_update"]
    );
}

#[tokio::test(start_paused = true)]
async fn each_viewer_is_shown_what_it_supports_and_only_its_own_terminals() {
    let agent = on_prompt(|turn, _| async move {
        turn.update(v1::Notice::new("info", "Hi")).await?;
        turn.update(v1::Plan::new([v1::PlanEntry::new(
            "Step", "high", "pending",
        )]))
        .await?;
        let mut tool = turn.tool_call(v1::ToolCall::new("run", "Run")).await?;
        tool.add(v1::TerminalId::from("term")).await?;
        tool.complete().await
    });
    let stage = Stage::of(agent, Limits::default());
    let (mut editor, session) = stage.open().await;
    let (mut bare, _) = stage.load_with(&session, json!({"terminal": true})).await;
    let (_, own) = editor.turn(&session, "go").await;
    assert_eq!(kinds(&own)[..2], ["notice", "plan_update"]);
    assert_eq!(each(&own, "/content/0/terminalId"), ["term"]);

    let seen = bare.rest().await;
    assert_eq!(story(&seen)[2..4], ["plan", "tool_call"]);
    assert_eq!(each(&seen, "/content/0/terminalId"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_link_cancels_nothing_and_its_files_are_closed() {
    let stage = Stage::new();
    let mut editor = Wire::initialized(stage.server.clone(), json!({})).await;
    let session = editor.new_session().await;
    editor.start(&session, "notice nap notice read").await;
    editor.start(&session, "queued").await;
    editor.next().await;
    editor.hang_up().await;
    tokio::time::sleep(Duration::from_secs(60)).await;

    let (_, replay) = stage.load(&session).await;
    let expected = [
        "> notice nap notice read",
        "Unsupported Ok Closed",
        "> queued",
        "queued",
    ];
    assert_eq!(
        said(&replay).replace(' ', ""),
        expected.concat().replace(['>', ' '], "")
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_nobody_watches_is_cancelled_in_the_end_with_a_note() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    editor.start(&session, "begun wait").await;
    editor.next().await;
    editor.hang_up().await;
    tokio::time::sleep(Duration::from_secs(3500)).await;
    let (phone, replay) = stage.load(&session).await;
    assert_eq!(story(&replay)[0], "started");
    phone.hang_up().await;

    tokio::time::sleep(Duration::from_secs(3700)).await;
    let (_, replay) = stage.load(&session).await;
    assert_eq!(story(&replay)[..2], ["> begun wait", "begun"]);
    assert!(story(&replay)[2].contains("nobody watching"), "{replay:?}");
}

#[tokio::test(start_paused = true)]
async fn a_close_detaches_one_link_and_a_delete_ends_the_session_for_all() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    let (mut phone, _) = stage.load(&session).await;
    let prompt = editor.start(&session, "wait").await;
    phone.rest().await;
    let queued = phone.start(&session, "never").await;
    let (_, before) = phone.call("session/close", about(&session)).await;
    assert_eq!(
        (&before[0]["id"], stop(&before[0])),
        (&json!(queued), &json!("cancelled"))
    );
    assert_eq!(editor.rest().await, [Value::Null; 0]);

    phone.ok("session/delete", about(&session)).await;
    assert_eq!(stop(&editor.until(prompt).await.0), "cancelled");
    assert_eq!(editor.turn(&session, "hi").await.0["error"]["code"], -32002);
    assert_eq!(phone.rest().await, [Value::Null; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_next_prompt_sets_the_session_up_again_once_its_opener_has_gone() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let agent = on_prompt(act).on_setup({
        let log = log.clone();
        move |setup| {
            let (log, session) = (log.clone(), setup.session().clone());
            log.lock()
                .unwrap()
                .push(format!("open {}", session.additional_directories().len()));
            tokio::spawn(async move {
                session.closed().await;
                log.lock().unwrap().push("closed".to_owned());
            });
            offer(setup)
        }
    });
    let mut stage = Stage::of(agent, Limits::default());
    stage.server = stage.server.accept_additional_directories();
    let (mut editor, session) = stage.open().await;
    editor
        .ok(
            "session/set_mode",
            json!({"sessionId": session, "modeId": "read"}),
        )
        .await;
    let (mut watcher, _) = stage.load(&session).await;
    let mut phone = Wire::initialized(stage.server.clone(), everything()).await;
    let mut params = reopen(&session);
    params["additionalDirectories"] = json!([in_cwd("more")]);
    phone.ok("session/resume", params).await;
    phone.turn(&session, "one").await;
    assert_eq!(*log.lock().unwrap(), ["open 0"]);

    editor.hang_up().await;
    assert_eq!(story(&phone.turn(&session, "two").await.1), ["two"]);
    assert_eq!(*log.lock().unwrap(), ["open 0", "closed", "open 1"]);
    assert_eq!(said(&watcher.rest().await), "oneonetwotwo");
    watcher.hang_up().await;
    phone.hang_up().await;
    assert_eq!(log.lock().unwrap().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_fork_has_the_history_so_far_and_then_goes_its_own_way() {
    let mut stage = Stage::new();
    stage.server = stage.server.fork_sessions();
    let (mut wire, session) = stage.open().await;
    wire.turn(&session, "both").await;
    let fork = wire.ok("session/fork", reopen(&session)).await["sessionId"].take();
    wire.turn(&session, "old").await;
    wire.turn(&fork, "new").await;
    wire.hang_up().await;
    assert_eq!(said(&stage.load(&session).await.1), "bothbotholdold");
    assert_eq!(said(&stage.load(&fork).await.1), "bothbothnewnew");
}

#[tokio::test(start_paused = true)]
async fn the_setup_of_a_fork_holds_up_no_prompt_and_leaves_no_copy_if_it_fails() {
    let agent = on_prompt(act).on_setup(|setup| async move {
        if setup.is_restored() {
            tokio::time::sleep(Duration::from_secs(10)).await;
            return Err(acp_agent::Error::failed("No runtime"));
        }
        Ok(())
    });
    let mut stage = Stage::of(agent, Limits::default());
    stage.server = stage.server.fork_sessions();
    let (mut wire, session) = stage.open().await;
    let fork = wire.send("session/fork", reopen(&session)).await;
    assert_eq!(story(&wire.turn(&session, "on").await.1), ["on"]);

    assert_eq!(wire.until(fork).await.0["error"]["message"], "No runtime");
    let listed = wire.ok("session/list", json!({})).await;
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 1);
    assert_eq!(listed["sessions"][0]["sessionId"], session);
}
