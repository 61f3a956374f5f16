//! Questions follow the user.

use acp_agent::Elicitation;

use super::*;

const ASK: &str = "session/request_permission";

fn is_asked(messages: &[Value]) -> bool {
    messages.iter().any(|message| message["method"] == ASK)
}

#[tokio::test(start_paused = true)]
async fn the_first_decision_counts_and_the_other_links_are_told() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    let (mut idle, _) = stage.load(&session).await;
    let all = json!({"_meta": {"acp-rs/sharing": {"questions": "all"}}});
    let (mut window, _) = stage.load_with(&session, all).await;
    let prompt = editor.start(&session, "ask").await;
    let own = editor.expect(ASK).await;
    let shown = window.expect(ASK).await;
    let (mut phone, replay) = stage.load(&session).await;
    assert_eq!(story(&replay), ["started", "> ask", "tool_call"]);
    let question = phone.expect(ASK).await;

    // Only the prompting link's word counts when it decides nothing.
    window
        .answer(&shown, json!({"outcome": {"outcome": "cancelled"}}))
        .await;
    assert_eq!(editor.rest().await, [Value::Null; 0]);
    phone.answer(&question, pick("reject")).await;
    assert_eq!(
        editor.expect("$/cancel_request").await["params"]["requestId"],
        own["id"]
    );
    editor.answer(&own, pick("allow")).await;
    assert_eq!(said(&editor.until(prompt).await.1), "Rejected ");
    assert!(!is_asked(&idle.rest().await));
}

#[tokio::test(start_paused = true)]
async fn a_question_passes_to_an_idle_editor_and_then_waits_for_the_next_link() {
    let stage = Stage::new();
    let (mut editor, session) = stage.open().await;
    let (mut idle, _) = stage.load(&session).await;
    editor.start(&session, "ask").await;
    editor.expect(ASK).await;
    editor.hang_up().await;
    let question = idle.expect(ASK).await;
    idle.write(json!({"id": question["id"], "error": {"code": -32603, "message": "No"}}))
        .await;
    assert_eq!(idle.rest().await, [Value::Null; 0]);
    idle.hang_up().await;

    let (mut phone, replay) = stage.load(&session).await;
    assert!(!is_asked(&replay));
    let question = phone.expect(ASK).await;
    phone.answer(&question, pick("allow")).await;
    assert_eq!(
        story(&phone.rest().await),
        ["in_progress", "Ok", "completed", "ended end_turn"]
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_link_that_can_show_a_page_is_sent_to_it_and_hears_of_its_end() {
    let agent = on_prompt(|turn, _| async move {
        let page = Elicitation::url("Sign in", "https://example.com");
        turn.elicit(page).await?.complete().await
    });
    let stage = Stage::of(agent, Limits::default());
    let (mut editor, session) = stage.open().await;
    editor.start(&session, "go").await;
    editor.expect("elicitation/create").await;
    let (mut bare, _) = stage
        .load_with(&session, json!({"elicitation": {"form": {}}}))
        .await;
    let (mut phone, _) = stage.load(&session).await;
    let question = phone.expect("elicitation/create").await;
    phone.answer(&question, json!({"action": "accept"})).await;
    phone.expect("elicitation/complete").await;
    assert_eq!(story(&bare.rest().await), ["ended end_turn"]);
    assert_eq!(
        story(&editor.rest().await),
        ["$/cancel_request", "response"]
    );
}
