//! What a load or a resume brings back.

use std::fs;

use acp_agent::{Error, v1};
use serde_json::json;
use tempfile::tempdir;

use super::{connect, files, store, stored};
use crate::options::{mode, offer, set, values};
use crate::scripted::{echo, on_prompt};
use crate::subagents::delegating;
use crate::wire::*;

#[tokio::test]
async fn a_load_replays_the_conversation_and_restores_the_agents_state() {
    let folder = tempdir().unwrap();
    let session = stored(&folder, &["a", "reset", "b"]).await;
    let mut wire = connect(&folder).await;
    let (_, replay) = wire.call("session/load", reopen(&session)).await;
    assert_eq!(said(&replay), "a[a]reset[reset]b[reset,b]");
    assert_eq!(
        kinds(&replay),
        ["user_message_chunk", "agent_message_chunk"].repeat(3)
    );
    assert_eq!(said(&wire.turn(&session, "c").await.1), "[reset,b,c]");

    // Loading it again, while it is open, neither doubles the history nor meets its own lock.
    assert_eq!(wire.call("session/load", reopen(&session)).await.1.len(), 8);
    assert!(
        wire.call("session/resume", reopen(&session))
            .await
            .1
            .is_empty()
    );
    assert_eq!(said(&wire.turn(&session, "d").await.1), "[reset,b,c,d]");
}

#[tokio::test]
async fn a_truncated_list_comes_back_truncated() {
    let folder = tempdir().unwrap();
    let session = stored(&folder, &["a", "b", "undo"]).await;
    let mut wire = connect(&folder).await;
    wire.ok("session/resume", reopen(&session)).await;
    assert_eq!(said(&wire.turn(&session, "c").await.1), "[a,c]");
}

#[tokio::test]
async fn the_mode_and_options_come_back_through_the_agents_hook() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    let session = wire.new_session().await;
    wire.ok("session/set_mode", mode(&session, "read")).await;
    wire.ok("session/set_config_option", set(&session, "model", "b"))
        .await;
    wire.hang_up().await;

    // An agent that cannot go back to the mode fails the load, and loses nothing by it.
    let refusing = echo()
        .on_setup(offer)
        .on_change(|_| async { Err(Error::failed("No")) });
    let mut wire = Wire::initialized(refusing.server().store(store(&folder)), json!({})).await;
    assert_eq!(wire.code("session/resume", reopen(&session)).await, -32603);

    let result = connect(&folder)
        .await
        .ok("session/resume", reopen(&session))
        .await;
    assert_eq!(values(&result), "read b false");
    assert_eq!(result["modes"]["currentModeId"], "read");
}

#[tokio::test]
async fn subagents_replay_as_they_ran_to_a_client_that_has_them() {
    let folder = tempdir().unwrap();
    let server = || delegating().store(store(&folder));
    let (mut wire, parent) = Wire::open(server()).await;
    let (_, mut live) = wire.turn(&parent, "talk").await;
    live.retain(|it| it["params"]["update"]["sessionUpdate"] != "config_option_update");
    wire.hang_up().await;

    let mut wire = Wire::initialized(server(), everything()).await;
    assert_eq!(
        wire.call("session/load", reopen(&parent)).await.1[1..],
        live
    );
    wire.ok("session/resume", reopen(&parent)).await;
    assert_eq!(
        wire.code("session/delete", about(&json!("child"))).await,
        -32602
    );
    assert_eq!(stop(&wire.turn(&parent, "talk").await.0), "end_turn");
    wire.hang_up().await;

    let mut wire = Wire::initialized(server(), json!({})).await;
    let (_, replay) = wire.call("session/load", reopen(&parent)).await;
    assert_eq!(
        (said(&replay), replay.len()),
        ("talkOk(EndTurn)".repeat(2), 4)
    );
}

#[tokio::test]
async fn what_a_killed_turn_left_under_way_is_replayed_as_ended() {
    let agent = on_prompt(|turn, _| async move {
        let call = |id: &str| v1::ToolCall::new(id, "T");
        turn.tool_call(call("done")).await?.complete().await?;
        let _pending = turn.tool_call(call("pending")).await?;
        let _compaction = turn.compaction().await?;
        let child = v1::SubagentUpdate::new("child");
        let child = turn.session().subagent(child).await?;
        let work = turn.delegate(&child, "Go", |turn| async move {
            let mut running = turn.tool_call(call("running")).await?;
            running.start().await?;
            // An update through the session puts all that came before it in the file.
            let last = v1::SessionUpdate::agent_message("last");
            turn.session().update(last).await?;
            turn.until_cancelled(std::future::pending()).await
        });
        work.await.map(drop)
    });
    let (folder, after_kill) = (tempdir().unwrap(), tempdir().unwrap());
    let (mut wire, session) = Wire::open(agent.server().store(store(&folder))).await;
    wire.start(&session, "").await;
    while said(&[wire.next().await]) != "last" {}

    let server = echo().server().store(store(&after_kill));
    let file = &files(&folder)[0];
    let copy = after_kill
        .path()
        .join(file.strip_prefix(folder.path()).unwrap());
    fs::copy(file, copy).unwrap();
    let mut wire = Wire::initialized(server, everything()).await;
    for _ in 0..2 {
        let (_, replay) = wire.call("session/load", reopen(&session)).await;
        let (history, endings) = replay.split_at(replay.len() - 4);
        assert_eq!(said(&history[history.len() - 1..]), "last");
        assert_eq!(endings[0]["params"]["sessionId"], "child");
        assert_eq!(each(endings, "/toolCallId"), ["running", "pending"]);
        assert_eq!(each(endings, "/status"), ["failed"; 3]);
        assert_eq!(each(endings, "/state/state"), ["idle"]);
    }
}
