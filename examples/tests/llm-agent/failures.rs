//! Bad settings and a failing endpoint: what the user reads, and that it never holds the key.

use acp_client::{ErrorCode, v1::*};
use serde_json::json;

use crate::editor::{Editor, User, ask};
use crate::server::{KEY, Reply, delta};

#[tokio::test]
async fn a_rejected_key_asks_for_a_sign_in_with_guidance() {
    let wrong = "sk-wrong-0123456789";
    let editor = Editor::new(User::Allows, []).await;
    let env = [("OPENAI_API_KEY", wrong)];
    let session = editor.session_with(&env, Vec::new()).await;
    let at_prompt = session.prompt("hi").await.unwrap_err();
    let at_sign_in = session.agent().authenticate("api-key").await.unwrap_err();
    for error in [at_prompt, at_sign_in] {
        let error = error.remote().unwrap();
        assert_eq!(error.code(), ErrorCode::AUTH_REQUIRED);
        assert!(error.message().contains("Set OPENAI_API_KEY"), "{error}");
    }
    session.agent().close().await;
    assert!(!(editor.output() + &editor.traces()).contains(wrong));
}

#[tokio::test]
async fn an_unreachable_endpoint_is_named() {
    // Bound but not listening, so the port is ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    let editor = Editor::new(User::Allows, []).await;
    let env = [("OPENAI_BASE_URL", url.as_str())];
    let session = editor.session_with(&env, Vec::new()).await;
    let error = session.prompt("hi").await.unwrap_err();
    let message = error.remote().unwrap().message();
    assert!(
        message.starts_with(&format!("Cannot reach {url}")),
        "{message}"
    );
    assert!(message.ends_with("check OPENAI_BASE_URL"), "{message}");
}

#[tokio::test]
async fn the_endpoints_errors_are_passed_on_without_the_key() {
    let error = json!({"error": {"message": format!("No quota for {KEY}")}});
    let replies = [
        Reply::Status(400, error.to_string()),
        Reply::Status(404, format!("Nothing\nfor {KEY}")),
        Reply::Chunks(vec![error]),
        Reply::Chunks(vec![delta(json!({"content": "Half"}))]),
    ];
    let editor = Editor::new(User::Allows, replies).await;
    let session = editor.session().await;
    for expected in [
        "The endpoint answered 400 Bad Request: No quota for [hidden]",
        "The endpoint answered 404 Not Found: Nothing for [hidden]",
        "The endpoint failed: No quota for [hidden]",
        "The endpoint's answer broke off; send the prompt again",
    ] {
        let error = session.prompt("hi").await.unwrap_err();
        assert_eq!(error.remote().unwrap().message(), expected);
    }
    assert_eq!(ask(&session, "hi").await, StopReason::EndTurn);
    session.agent().close().await;
    assert!(!(editor.output() + &editor.traces()).contains(KEY));
}

#[tokio::test]
async fn settings_may_be_pasted_with_a_line_end_or_a_last_slash() {
    let editor = Editor::new(User::Allows, []).await;
    let (url, key) = (
        format!("{}/v1/\r", editor.server.url),
        format!(" {KEY}\r\n"),
    );
    let env = [("OPENAI_BASE_URL", &*url), ("OPENAI_API_KEY", &*key)];
    let session = editor.session_with(&env, Vec::new()).await;
    session.agent().authenticate("api-key").await.unwrap();
    assert_eq!(ask(&session, "hi").await, StopReason::EndTurn);
}

#[tokio::test]
async fn a_setting_that_cannot_work_is_named() {
    let editor = Editor::new(User::Allows, []).await;
    for (name, value) in [("OPENAI_BASE_URL", "127.0.0.1"), ("OPENAI_API_KEY", "a\nb")] {
        let output = editor.command().env(name, value).output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(name));
    }
    let agent = editor.start(&[("OPENAI_MODEL", "")]).await;
    let opened = agent
        .new_session(NewSessionRequest::new(editor.project()))
        .await;
    assert!(opened.unwrap_err().to_string().contains("Set OPENAI_MODEL"));
}
