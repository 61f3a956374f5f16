//! Child sessions: their order, their cancellation, and what they refuse.

use acp_agent::v1::{self, StopReason};
use acp_agent::{Error, Server, unique_id};
use serde_json::{Value, json};

use crate::options::select;
use crate::scripted::{Scripted, on_prompt, tell};
use crate::wire::*;

/// Delegates to the subagent "child", which does what the prompt says.
pub(crate) fn delegating() -> Server<Scripted> {
    let agent = on_prompt(|turn, text| async move {
        let mut capabilities = v1::SubagentSessionCapabilities::new();
        capabilities.cancel = (text != "ask, not cancellable").then(Default::default);
        let announcement = v1::SubagentUpdate::new("child").cwd("sub");
        let child = turn
            .session()
            .subagent(announcement.capabilities(capabilities))
            .await?;
        child
            .session()
            .set_config_options([select("model", "a", &["a", "b"])])
            .await?;
        let outcome = turn.delegate(&child, "Go", |turn| async move {
            if text.starts_with("ask") {
                let mut tool = turn.tool_call(v1::ToolCall::new(unique_id(), "T")).await?;
                tool.ask().await?;
                tool.complete().await?;
            } else if text == "fail" {
                return Err(Error::from("a secret"));
            }
            turn.say("child ").await?;
            Ok(StopReason::EndTurn)
        });
        let outcome = outcome.await.map_err(|error| error.kind());
        turn.say(format!("{outcome:?}")).await
    });
    agent.server().close_session()
}

fn states(messages: &[Value]) -> Vec<&str> {
    each(messages, "/state/state")
}

#[tokio::test(start_paused = true)]
async fn a_child_is_announced_given_its_task_and_reported_idle() {
    let (mut wire, parent) = Wire::open(delegating()).await;
    let (_, before) = wire.turn(&parent, "talk").await;
    let on_child: Vec<_> = before
        .iter()
        .map(|it| it["params"]["sessionId"] == "child")
        .collect();
    let order: Vec<_> = kinds(&before).into_iter().zip(on_child).collect();
    let expected = [
        ("subagent_update", false),
        ("config_option_update", true),
        ("session_message", false),
        ("session_message", true),
        ("subagent_update", false),
        ("agent_message_chunk", true),
        ("subagent_update", false),
        ("agent_message_chunk", false),
    ];
    assert_eq!(order, expected);
    let sent = updates(&before);
    assert_eq!(sent[0]["cwd"], in_cwd("sub"));
    assert_eq!(
        sent[1]["configOptions"][0]["options"],
        json!([{"value": "a", "name": "a"}])
    );
    assert_eq!(sent[2]["recipientMessageId"], sent[3]["messageId"]);
    assert_eq!(sent[3]["senderMessageId"], sent[2]["messageId"]);
    assert_eq!(
        sent[6]["state"],
        json!({"state": "idle", "stopReason": "end_turn"})
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_child_reports_an_error_that_leaks_nothing() {
    let (mut wire, parent) = Wire::open(delegating()).await;
    let (_, before) = wire.turn(&parent, "fail").await;
    assert_eq!(each(&before, "/state/stopReason"), ["error"]);
    assert_eq!(
        each(&before, "/state/error/message"),
        ["The agent hit an internal error"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_a_child_and_spares_its_parent() {
    for (target, text, stop_reason) in [
        ("child", "Ok(Cancelled)", "end_turn"),
        ("parent", "", "cancelled"),
    ] {
        let (mut wire, parent) = Wire::open(delegating()).await;
        let id = wire.start(&parent, "ask").await;
        let request = wire.expect("session/request_permission").await;
        assert_eq!(request["params"]["sessionId"], "child");
        let target = if target == "child" {
            json!("child")
        } else {
            parent
        };
        wire.cancel(&target).await;
        let (response, before) = wire.until(id).await;
        assert_eq!(each(&before, "/status"), ["failed"]);
        assert_eq!(each(&before, "/state/stopReason"), ["cancelled"]);
        assert_eq!(
            (said(&before).as_str(), stop(&response)),
            (text, &json!(stop_reason))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_without_the_capability_ignores_a_cancel() {
    let (mut wire, parent) = Wire::open(delegating()).await;
    let id = wire.start(&parent, "ask, not cancellable").await;
    let request = wire.expect("session/request_permission").await;
    wire.cancel(&json!("child")).await;
    let allow = json!({"outcome": {"outcome": "selected", "optionId": "allow"}});
    wire.answer(&request, allow).await;
    let (_, before) = wire.until(id).await;
    assert_eq!(states(&before), ["requires_action", "running", "idle"]);
    assert_eq!(said(&before), "child Ok(EndTurn)");
}

#[tokio::test(start_paused = true)]
async fn a_child_takes_no_requests_and_goes_with_its_parent() {
    let (mut wire, parent) = Wire::open(delegating()).await;
    wire.turn(&parent, "talk").await;
    let child = json!("child");
    assert_eq!(
        wire.code("session/prompt", prompt(&child, "hi")).await,
        -32602
    );
    assert_eq!(wire.code("session/close", about(&child)).await, -32602);

    let other = wire.new_session().await;
    assert_eq!(wire.turn(&other, "talk").await.0["error"]["code"], -32603);
    wire.ok("session/close", about(&parent)).await;
    assert_eq!(
        wire.code("session/prompt", prompt(&child, "hi")).await,
        -32002
    );
}

#[tokio::test(start_paused = true)]
async fn a_child_must_be_announced_and_cannot_be_its_own_parent() {
    let agent = on_prompt(|turn, _| async move {
        tell(
            &turn,
            turn.update(v1::SubagentUpdate::new("stranger")).await,
        )
        .await?;
        let session = turn.session();
        let itself = v1::SubagentUpdate::new(session.id());
        tell(&turn, session.subagent(itself.clone()).await).await?;
        let child = session.subagent(v1::SubagentUpdate::new("child")).await?;
        tell(&turn, child.session().subagent(itself).await).await
    });
    let (mut wire, parent) = Wire::open(agent.server()).await;
    assert_eq!(said(&wire.turn(&parent, "").await.1), "Misuse ".repeat(3));
}

#[tokio::test(start_paused = true)]
async fn a_background_child_outlives_the_turn_until_its_parent_closes() {
    let (tasks, mut task) = tokio::sync::mpsc::unbounded_channel();
    let agent = on_prompt(move |turn, _| {
        let tasks = tasks.clone();
        async move {
            let child = turn
                .session()
                .subagent(v1::SubagentUpdate::new("child"))
                .await?;
            let work = |turn: acp_agent::Turn| async move {
                turn.cancelled().await;
                Ok(StopReason::EndTurn)
            };
            Ok(tasks.send(tokio::spawn(async move { child.run("Watch", work).await }))?)
        }
    });
    let (mut wire, parent) = Wire::open(agent.server().close_session()).await;
    wire.turn(&parent, "").await;
    wire.rest().await;
    let task = task.recv().await.unwrap();
    assert!(!task.is_finished());
    wire.ok("session/close", about(&parent)).await;
    assert_eq!(task.await.unwrap().unwrap(), StopReason::Cancelled);
}
