//! Stored sessions and sign-in, across processes.

use acp_client::{Conversation, ErrorKind, v1};

use crate::app::{App, mock_agent};

#[tokio::test]
async fn a_live_turn_and_its_replay_fold_to_the_same_text() {
    let (state, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let text = |conversation: &mut Conversation| {
        let messages = conversation.messages();
        Vec::from_iter(messages.map(|message| (message.author, message.text())))
    };

    let (connector, live) = App::connector();
    let agent = connector.spawn(mock_agent(state.path())).await.unwrap();
    let session = agent
        .new_session(v1::NewSessionRequest::new(project.path()))
        .await
        .unwrap();
    for prompt in ["Hello.", "/tour", "/stream 100 3"] {
        live.chat(&session, prompt).await;
    }
    agent.close().await;

    let (connector, replayed) = App::connector();
    let agent = connector.spawn(mock_agent(state.path())).await.unwrap();
    agent
        .load_session(v1::LoadSessionRequest::new(session.id(), project.path()))
        .await
        .unwrap();
    let expected = live.with(session.id(), text);
    assert!(expected.len() > 6, "{expected:?}");
    assert_eq!(replayed.with(session.id(), text), expected);
    agent.close().await;
}

#[tokio::test]
async fn sessions_in_many_folders_are_listed_across_pages_and_deleted() {
    let state = tempfile::tempdir().unwrap();
    let (connector, app) = App::connector();
    let entry = mock_agent(state.path()).args(["--page-size", "2"]);
    let agent = connector.spawn(entry).await.unwrap();
    let projects = [(); 5].map(|()| tempfile::tempdir().unwrap());
    for project in &projects {
        let session = agent
            .new_session(v1::NewSessionRequest::new(project.path()))
            .await
            .unwrap();
        let setup = app.chat(&session, "/setup").await;
        assert!(setup.contains(project.path().to_str().unwrap()), "{setup}");
        session.close().await.unwrap();
    }
    let listed = agent.list_sessions(Default::default()).await.unwrap();
    assert_eq!(listed.len(), 5);
    agent.delete_session(&listed[0].session_id).await.unwrap();
    assert_eq!(
        agent.list_sessions(Default::default()).await.unwrap(),
        listed[1..]
    );
    agent.close().await;
}

#[tokio::test]
async fn a_terminal_sign_in_counts_only_on_success_and_then_reconnects() {
    let (state, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let entry = mock_agent(state.path()).args(["--require-auth"]);
    let setup = || v1::NewSessionRequest::new(project.path());
    let run = |extra: &'static [&str]| {
        move |mut command: std::process::Command| async move { Ok(command.args(extra).output()?.status) }
    };
    let mut limits = acp_client::Limits::default();
    limits.restarts = 0;
    let (connector, app) = App::connector();
    let connector = connector.limits(limits);

    let failing = connector.clone().terminal_auth(run(&["--no-such-flag"]));
    let agent = failing.spawn(&entry).await.unwrap();
    let error = agent.authenticate("mock-terminal").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AuthRequired);
    let error = agent.new_session(setup()).await.unwrap_err();
    assert!(error.to_string().contains("mock-terminal"), "{error}");
    agent.close().await;

    let agent = connector
        .terminal_auth(run(&[]))
        .spawn(&entry)
        .await
        .unwrap();
    for _ in 0..2 {
        let before = agent.process_id();
        agent.authenticate("mock-terminal").await.unwrap();
        assert_ne!(agent.process_id(), before);
        let session = agent.new_session(setup()).await.unwrap();
        assert_eq!(app.chat(&session, "/echo in").await, "in");
        agent.logout().await.unwrap();
        assert_eq!(
            session.prompt("out").await.unwrap_err().kind(),
            ErrorKind::AuthRequired
        );
    }
    agent.close().await;
}
