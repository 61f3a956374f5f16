//! Text, thoughts, stop reasons, usage, the model option and cancellation.

use acp_client::v1::*;
use serde_json::json;

use crate::editor::{Editor, User, ask};
use crate::server::{Reply, calls, delta, finish};

#[tokio::test]
async fn text_thoughts_and_usage_are_streamed() {
    let chunks = vec![
        delta(json!({"role": "assistant", "content": ""})),
        delta(json!({"reasoning_content": "Hm", "content": null})),
        delta(json!({"reasoning": "m."})),
        delta(json!({"content": "Caf"})),
        delta(json!({"content": "é"})),
        finish("stop"),
        json!({"choices": [], "usage": {"total_tokens": 42}}),
    ];
    let editor = Editor::new(User::Allows, [Reply::Chunks(chunks)]).await;
    let session = editor.session().await;
    assert_eq!(ask(&session, "one").await, StopReason::EndTurn);
    assert_eq!(editor.texts("agent_thought_chunk"), ["Hm", "m."]);
    assert_eq!(editor.texts("agent_message_chunk"), ["Caf", "é"]);
    let usage = json!({"sessionUpdate": "usage_update", "used": 42, "size": 128_000});
    assert_eq!(editor.updates("usage_update"), [usage]);

    ask(&session, "two").await;
    assert_eq!(editor.server.conversation(), ["one", "Café", "two"]);
}

#[tokio::test]
async fn finish_reasons_become_stop_reasons_and_refused_turns_are_forgotten() {
    let replies = [
        vec![delta(json!({"content": "Cut"})), finish("length")],
        vec![delta(json!({"content": "Bad"})), finish("content_filter")],
        vec![delta(json!({"refusal": "No."})), finish("stop")],
    ];
    let editor = Editor::new(User::Allows, replies.map(Reply::Chunks)).await;
    let session = editor.session().await;
    assert_eq!(ask(&session, "long").await, StopReason::MaxTokens);
    assert_eq!(ask(&session, "filtered").await, StopReason::Refusal);
    assert_eq!(ask(&session, "refused").await, StopReason::Refusal);
    assert_eq!(ask(&session, "fine").await, StopReason::EndTurn);
    assert_eq!(editor.server.conversation(), ["long", "Cut", "fine"]);
}

#[tokio::test]
async fn a_model_that_only_calls_tools_is_stopped() {
    let editor = Editor::new(User::Allows, (0..60).map(|_| calls("nothing", json!({})))).await;
    let reason = ask(&editor.session().await, "go").await;
    assert_eq!(reason, StopReason::MaxTurnRequests);
    assert_eq!(editor.server.requests().len(), 50);
}

#[tokio::test]
async fn mentioned_files_reach_the_model() {
    let editor = Editor::new(User::Allows, []).await;
    let contents = TextResourceContents::new("file:///b.rs", "fn b() {}");
    let blocks: Vec<ContentBlock> = vec![
        ResourceLink::new("a.rs", "file:///a.rs").into(),
        EmbeddedResource::new(contents).into(),
    ];
    editor.session().await.prompt(blocks).await.unwrap();
    let expected = "[a.rs](file:///a.rs)\n<file uri=\"file:///b.rs\">\nfn b() {}\n</file>";
    assert_eq!(editor.server.conversation(), [expected]);
}

#[tokio::test]
async fn the_model_is_an_option_among_those_that_the_endpoint_lists() {
    let editor = Editor::new(User::Allows, []).await;
    let env = [("OPENAI_MODEL", "unlisted")];
    let session = editor.session_with(&env, Vec::new()).await;
    let option = json!(session.config_option(SessionConfigOptionCategory::Model));
    let choices = ["large", "small", "unlisted"].map(|id| json!({"value": id, "name": id}));
    assert_eq!(option["options"], json!(choices));

    ask(&session, "one").await;
    session.set_config_option("model", "large").await.unwrap();
    ask(&session, "two").await;
    let requests = editor.server.requests();
    assert_eq!(requests[0]["model"], "unlisted");
    assert_eq!(requests[1]["model"], "large");
}

#[tokio::test]
async fn a_cancel_ends_the_http_request_before_and_during_the_answer() {
    let replies = [Reply::Stall(None), Reply::Stall(Some("Half"))];
    let editor = Editor::new(User::Allows, replies).await;
    let session = editor.session().await;
    for (prompt, started) in [("one", &editor.server.stalled), ("two", &editor.prompted)] {
        let turn = session.prompt(prompt);
        started.notified().await;
        session.cancel();
        assert_eq!(turn.await.unwrap().stop_reason, StopReason::Cancelled);
        editor.server.hung_up.notified().await;
    }
    assert_eq!(ask(&session, "three").await, StopReason::EndTurn);
    assert_eq!(
        editor.server.conversation(),
        ["one", "(I was interrupted.)", "two", "Half", "three"]
    );
}
