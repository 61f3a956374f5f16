//! Every way in which a permission can be given or refused.

use acp_agent::v1::{PermissionOption, PermissionOptionKind as Kind, ToolCall};
use acp_agent::{Server, unique_id};
use serde_json::{Value, json};

use crate::scripted::{Scripted, on_prompt, tell};
use crate::wire::*;

/// The ids say the opposite of the kinds.
fn asking() -> Server<Scripted> {
    on_prompt(|turn, _| async move {
        let call = ToolCall::new(unique_id(), "Wipe").locations(["a.txt"]);
        let mut tool = turn.tool_call(call).await?;
        let options = vec![
            PermissionOption::new("cancel", "Allow", Kind::AllowOnce),
            PermissionOption::new("deny", "Always allow", Kind::AllowAlways),
            PermissionOption::new("allow", "Reject", Kind::RejectOnce),
            PermissionOption::new("yes", "Always reject", Kind::RejectAlways),
            PermissionOption::new("ok", "Odd", "_allow"),
        ];
        tool.ask_with(options).await?;
        // Through the session, so that it would show after a cancel too.
        let ran = acp_agent::v1::SessionUpdate::agent_message("ran");
        turn.session().update(ran).await?;
        tool.complete().await
    })
    .server()
}

fn selected(option: &str) -> Value {
    json!({"result": {"outcome": {"outcome": "selected", "optionId": option}}})
}

async fn after(mut answer: Value, cancel_first: bool) -> (Value, Vec<Value>) {
    let (mut wire, session) = Wire::open(asking()).await;
    let id = wire.start(&session, "").await;
    let request = wire.expect("session/request_permission").await;
    let call = &request["params"]["toolCall"];
    assert_eq!(call["title"], "Wipe");
    assert_eq!(call["locations"][0]["path"], in_cwd("a.txt"));
    if cancel_first {
        wire.cancel(&session).await;
    }
    answer["id"] = request["id"].clone();
    wire.write(answer).await;
    wire.until(id).await
}

#[tokio::test(start_paused = true)]
async fn an_option_of_an_allowing_kind_runs_the_action() {
    for option in ["cancel", "deny"] {
        let (response, before) = after(selected(option), false).await;
        assert_eq!(said(&before), "ran");
        assert_eq!(each(&before, "/status"), ["in_progress", "completed"]);
        assert_eq!(stop(&response), "end_turn");
    }
}

#[tokio::test(start_paused = true)]
async fn no_other_answer_runs_the_action() {
    let outcome = |outcome| json!({"result": {"outcome": outcome}});
    let end_turn = json!("end_turn");
    for (answer, stop_reason) in [
        (selected("allow"), &end_turn),
        (selected("yes"), &end_turn),
        (selected("ok"), &end_turn),
        (selected("never offered"), &end_turn),
        (
            outcome(json!({"outcome": "approved", "optionId": "cancel"})),
            &end_turn,
        ),
        (
            outcome(json!({"outcome": "cancelled"})),
            &json!("cancelled"),
        ),
        (outcome(json!({"outcome": "selected"})), &Value::Null),
        (json!({"result": null}), &Value::Null),
        (
            json!({"error": {"code": -32603, "message": "No"}}),
            &Value::Null,
        ),
    ] {
        let (response, before) = after(answer.clone(), false).await;
        assert_eq!(said(&before), "", "{answer}");
        assert_eq!(each(&before, "/status"), ["failed"], "{answer}");
        assert_eq!(stop(&response), stop_reason, "{answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_behind_a_cancel_counts_for_nothing() {
    let (response, before) = after(selected("cancel"), true).await;
    assert_eq!(
        (said(&before), each(&before, "/status")),
        (String::new(), vec!["failed"])
    );
    assert_eq!(stop(&response), "cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_withdraws_the_question() {
    let (mut wire, session) = Wire::open(asking()).await;
    wire.start(&session, "").await;
    let request = wire.expect("session/request_permission").await;
    wire.cancel(&session).await;
    let withdrawal = wire.expect("$/cancel_request").await;
    assert_eq!(withdrawal["params"]["requestId"], request["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_hangs_up_has_not_approved() {
    let (mut wire, session) = Wire::open(asking()).await;
    wire.start(&session, "").await;
    wire.expect("session/request_permission").await;
    let last = wire.hang_up().await;
    assert_eq!(
        (said(&last), each(&last, "/status")),
        (String::new(), vec!["failed"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_cannot_be_asked_about_once_its_turn_is_over() {
    let kept = std::sync::Arc::new(tokio::sync::Mutex::new(None));
    let agent = on_prompt(move |turn, _| {
        let kept = kept.clone();
        async move {
            let tool = turn.tool_call(ToolCall::new(unique_id(), "Kept")).await?;
            match kept.lock().await.replace(tool) {
                Some(mut earlier) => tell(&turn, earlier.ask().await).await,
                None => Ok(()),
            }
        }
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    wire.turn(&session, "").await;
    let (_, before) = wire.turn(&session, "").await;
    assert_eq!(said(&before), "Cancelled ");
    assert_eq!(updates(&before).len(), before.len());
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_final_and_names_its_option() {
    let agent = on_prompt(|turn, _| async move {
        let mut tool = turn.tool_call(ToolCall::new(unique_id(), "Wipe")).await?;
        let refusal = tool.ask().await.unwrap_err();
        turn.say(refusal.rejection().unwrap().kind.as_str()).await?;
        tell(&turn, tool.ask().await).await?;
        tool.complete().await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let id = wire.start(&session, "").await;
    let request = wire.expect("session/request_permission").await;
    wire.answer(&request, selected("reject")["result"].take())
        .await;
    let (_, before) = wire.until(id).await;
    assert_eq!(said(&before), "reject_onceMisuse ");
    assert_eq!(each(&before, "/status"), ["failed"]);
}

#[tokio::test(start_paused = true)]
async fn options_that_share_an_id_are_never_offered() {
    let agent = on_prompt(|turn, _| async move {
        let mut tool = turn.tool_call(ToolCall::new(unique_id(), "Wipe")).await?;
        let options = [Kind::AllowOnce, Kind::RejectOnce];
        let options = options.map(|kind| PermissionOption::new("same", "Same", kind));
        tell(&turn, tool.ask_with(options.into()).await).await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    assert_eq!(said(&wire.turn(&session, "").await.1), "Misuse ");
}

#[tokio::test(start_paused = true)]
async fn a_second_approval_does_not_start_the_call_again() {
    let agent = on_prompt(|turn, _| async move {
        let mut tool = turn.tool_call(ToolCall::new(unique_id(), "Wipe")).await?;
        tool.ask().await?;
        tool.ask().await?;
        tool.complete().await
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let id = wire.start(&session, "").await;
    for _ in 0..2 {
        let mut answer = selected("allow");
        answer["id"] = wire.expect("session/request_permission").await["id"].clone();
        wire.write(answer).await;
    }
    let (_, before) = wire.until(id).await;
    assert_eq!(each(&before, "/status"), ["completed"]);
}
