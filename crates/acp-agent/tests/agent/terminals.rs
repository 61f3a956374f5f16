//! A terminal is released on every path.

use std::time::Duration;

use acp_agent::Limits;
use serde_json::{Value, json};

use crate::scripted::on_prompt;
use crate::wire::*;

async fn start() -> (Wire, Value, u64, Value) {
    let agent = on_prompt(|turn, _| async move {
        let terminal = turn.terminal("make", ["all"]).await?;
        let outcome = terminal.run(Duration::from_secs(5)).await?;
        let (code, late) = (outcome.exit_code, outcome.timed_out);
        turn.say(format!("{} {code:?} {late}", outcome.output))
            .await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let id = wire.start(&session, "").await;
    let create = wire.expect("terminal/create").await;
    assert_eq!(
        (&create["params"]["cwd"], &create["params"]["args"]),
        (&json!(CWD), &json!(["all"]))
    );
    (wire, session, id, create)
}

async fn serve(wire: &mut Wire, method: &str, result: Value) {
    let request = wire.expect(method).await;
    assert_eq!(request["params"]["terminalId"], "t1");
    wire.answer(&request, result).await;
}

fn releases(messages: &[Value]) -> usize {
    let is_release = |message: &&Value| message["method"] == "terminal/release";
    messages.iter().filter(is_release).count()
}

#[tokio::test(start_paused = true)]
async fn a_run_collects_the_output_and_releases() {
    let (mut wire, _, id, create) = start().await;
    wire.answer(&create, json!({"terminalId": "t1"})).await;
    serve(&mut wire, "terminal/wait_for_exit", json!({"exitCode": 3})).await;
    serve(
        &mut wire,
        "terminal/output",
        json!({"output": "out", "truncated": false}),
    )
    .await;
    let (_, before) = wire.until(id).await;
    assert_eq!(
        (said(&before).as_str(), releases(&before)),
        ("out Some(3) false", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_past_its_time_is_killed_and_keeps_its_output() {
    let (mut wire, _, id, create) = start().await;
    wire.answer(&create, json!({"terminalId": "t1"})).await;
    wire.expect("terminal/wait_for_exit").await;
    wire.expect("$/cancel_request").await;
    serve(&mut wire, "terminal/kill", json!({})).await;
    serve(
        &mut wire,
        "terminal/output",
        json!({"output": "half", "truncated": false}),
    )
    .await;
    let (_, before) = wire.until(id).await;
    assert_eq!(
        (said(&before).as_str(), releases(&before)),
        ("half None true", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_or_an_error_releases_before_the_response() {
    for cancel in [true, false] {
        let (mut wire, session, id, create) = start().await;
        wire.answer(&create, json!({"terminalId": "t1"})).await;
        let wait = wire.expect("terminal/wait_for_exit").await;
        let error = json!({"id": wait["id"], "error": {"code": 1, "message": "No"}});
        match cancel {
            true => wire.cancel(&session).await,
            false => wire.write(error).await,
        }
        assert_eq!(releases(&wire.until(id).await.1), 1);
        assert!(wire.rest().await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_terminal_made_for_an_abandoned_call_is_released() {
    let (mut wire, session, id, create) = start().await;
    wire.cancel(&session).await;
    assert_eq!(stop(&wire.until(id).await.0), "cancelled");
    wire.answer(&create, json!({"terminalId": "t1"})).await;
    serve(&mut wire, "terminal/release", json!({})).await;
}

#[tokio::test(start_paused = true)]
async fn a_drop_releases_at_the_limit_on_open_requests() {
    let agent = on_prompt(|turn, _| async move {
        let terminal = turn.terminal("make", ["all"]).await?;
        tokio::select! {
            biased;
            read = turn.read_text_file("slow.txt") => read.map(drop),
            () = async { drop(terminal); std::future::pending().await } => Ok(()),
        }
    });
    let mut limits = Limits::default();
    limits.peer.open_requests = 1;
    let (mut wire, session) = Wire::open(agent.server().limits(limits)).await;
    wire.start(&session, "").await;
    let create = wire.expect("terminal/create").await;
    wire.answer(&create, json!({"terminalId": "t1"})).await;
    wire.expect("fs/read_text_file").await;
    serve(&mut wire, "terminal/release", json!({})).await;
}

#[tokio::test(start_paused = true)]
async fn a_release_is_not_withdrawn_when_its_caller_stops_waiting() {
    let agent = on_prompt(|turn, _| async move {
        let terminal = turn.terminal("make", ["all"]).await?;
        turn.until_cancelled(terminal.release()).await?
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    for cancel in [false, true] {
        let id = wire.start(&session, "").await;
        let create = wire.expect("terminal/create").await;
        wire.answer(&create, json!({"terminalId": "t1"})).await;
        let release = wire.expect("terminal/release").await;
        match cancel {
            true => wire.cancel(&session).await,
            false => wire.answer(&release, json!({})).await,
        }
        let (response, before) = wire.until(id).await;
        assert_eq!(
            stop(&response),
            if cancel { "cancelled" } else { "end_turn" }
        );
        assert!(before.is_empty(), "{before:?}");
    }
}
