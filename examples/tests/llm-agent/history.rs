//! A conversation that outgrows the model's context, and what the history costs to store.

use acp_client::v1::*;

use crate::editor::{Editor, User, ask, refusal};
use crate::server::{Reply, finish};

#[tokio::test]
async fn a_prompt_that_can_never_fit_costs_the_conversation_nothing() {
    let editor = Editor::new(User::HasNoTools, []).await;
    *editor.server.context.lock().unwrap() = Some(2000);
    let session = editor.session().await;
    ask(&session, "one").await;
    assert!(
        refusal(&session, &"x".repeat(4500))
            .await
            .contains("context size")
    );
    ask(&session, "Say hi").await;
    assert_eq!(editor.server.conversation(), ["one", "Done.", "Say hi"]);
    assert_eq!(editor.notices(), "");
}

#[tokio::test]
async fn the_oldest_turns_are_left_out_for_good_and_the_user_is_told() {
    let editor = Editor::new(User::HasNoTools, []).await;
    *editor.server.context.lock().unwrap() = Some(2500);
    let session = editor.session().await;
    let prompts = ["a", "b", "c", "d"].map(|letter| letter.repeat(600));
    for prompt in &prompts {
        assert_eq!(ask(&session, prompt).await, StopReason::EndTurn);
    }
    assert_eq!(
        editor.server.conversation(),
        [&*prompts[2], "Done.", &*prompts[3]]
    );
    assert!(editor.notices().contains("outgrew the model's context"));
    let id = session.id().clone();
    session.agent().close().await;

    let before = editor.server.requests().len();
    let agent = editor.start(&[]).await;
    let resumed = agent.resume_session(ResumeSessionRequest::new(id, editor.project()));
    ask(&resumed.await.unwrap(), "e").await;
    assert_eq!(editor.server.requests().len(), before + 1);
    assert_eq!(editor.server.conversation()[0], prompts[2]);
}

#[tokio::test]
async fn a_refused_turn_stores_only_the_cut() {
    let refused = (0..10).map(|_| Reply::Chunks(vec![finish("content_filter")]));
    let replies = [Reply::Chunks(vec![finish("stop")])]
        .into_iter()
        .chain(refused);
    let editor = Editor::new(User::HasNoTools, replies).await;
    let session = editor.session().await;
    ask(&session, &"x".repeat(500_000)).await;
    let before = editor.stored_bytes();
    for _ in 0..10 {
        assert_eq!(ask(&session, "bad").await, StopReason::Refusal);
    }
    assert!(editor.stored_bytes() - before < 20_000);
}
