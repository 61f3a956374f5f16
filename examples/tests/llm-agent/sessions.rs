//! Sessions that outlive the process.

use acp_client::v1::*;

use crate::editor::{Editor, User, ask};
use crate::server::says;

#[tokio::test]
async fn list_load_and_resume_work_after_a_restart() {
    let editor = Editor::new(User::Allows, [says("First."), says("Second.")]).await;
    let session = editor.session().await;
    let id = session.id().clone();
    session.set_config_option("model", "large").await.unwrap();
    ask(&session, "one").await;
    session.agent().close().await;

    editor.clear();
    let agent = editor.start(&[]).await;
    let listed = agent.list_sessions(ListSessionsRequest::new()).await;
    let listed = Vec::from_iter(
        listed
            .unwrap()
            .into_iter()
            .map(|it| (it.session_id, it.title)),
    );
    assert_eq!(listed, [(id.clone(), Some("one".to_owned()))]);
    let load = LoadSessionRequest::new(id.clone(), editor.project());
    let session = agent.load_session(load).await.unwrap();
    assert_eq!(editor.texts("user_message_chunk"), ["one"]);
    assert_eq!(editor.texts("agent_message_chunk"), ["First."]);
    ask(&session, "two").await;
    agent.close().await;

    editor.clear();
    let agent = editor.start(&[]).await;
    let resume = ResumeSessionRequest::new(id, editor.project());
    ask(&agent.resume_session(resume).await.unwrap(), "three").await;
    assert_eq!(editor.texts("agent_message_chunk"), ["Done."]);
    let conversation = editor.server.conversation();
    assert_eq!(conversation, ["one", "First.", "two", "Second.", "three"]);
    assert_eq!(editor.server.requests()[2]["model"], "large");
}
