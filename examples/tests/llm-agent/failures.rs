//! Bad settings and a failing endpoint: what the user reads, and that it never holds the key.

use acp_client::{ErrorCode, v1::*};
use serde_json::json;

use crate::editor::{Editor, User, ask, refusal};
use crate::server::{KEY, Reply, Server, delta, says};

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

#[tokio::test]
async fn a_busy_endpoint_is_tried_again_whatever_its_body() {
    let numeric = json!({"error": {"code": 429, "message": "Rate limited"}}).to_string();
    let busy = || {
        [
            Reply::Status(429, numeric.clone()),
            Reply::Status(503, "<html>".into()),
            Reply::RetryAfter("0"),
        ]
    };
    let replies = busy()
        .into_iter()
        .chain([says("At last")])
        .chain(busy())
        .chain([Reply::RetryAfter("0")]);
    let editor = Editor::new(User::Allows, replies).await;
    let session = editor.session().await;
    ask(&session, "one").await;
    assert_eq!(editor.texts("agent_message_chunk"), ["At last"]);
    assert!(
        editor
            .notices()
            .contains("429 Too Many Requests: Rate limited. Trying again in")
    );
    assert_eq!(
        refusal(&session, "two").await,
        "The endpoint answered 429 Too Many Requests: Slow down"
    );
    assert_eq!(editor.server.requests().len(), 8);
}

#[tokio::test]
async fn a_long_wait_is_not_sat_through() {
    let replies = [
        Reply::RetryAfter("86400"),
        Reply::RetryAfter("Fri, 01 Jan 2100 00:00:00 GMT"),
    ];
    let editor = Editor::new(User::Allows, replies).await;
    let session = editor.session().await;
    assert!(
        refusal(&session, "one")
            .await
            .starts_with("Try again in 24 hours.")
    );
    assert!(refusal(&session, "two").await.starts_with("Try again in"));
    assert_eq!(editor.server.requests().len(), 2);
}

#[tokio::test]
async fn a_403_gives_the_servers_reason_and_its_prompt_is_forgotten() {
    let flagged = json!({"error": {"code": 403, "message": "Input was flagged"}});
    let editor = Editor::new(User::Allows, [Reply::Status(403, flagged.to_string())]).await;
    let session = editor.session().await;
    assert_eq!(
        refusal(&session, "bad").await,
        "The endpoint answered 403 Forbidden: Input was flagged"
    );
    ask(&session, "good").await;
    assert_eq!(editor.server.conversation(), ["good"]);
}

#[tokio::test]
async fn only_the_start_of_an_errors_body_is_read() {
    let editor = Editor::new(User::Allows, [Reply::EndlessError]).await;
    assert_eq!(refusal(&editor.session().await, "hi").await.len(), 300);
}

#[tokio::test]
async fn a_query_stays_behind_the_route_and_out_of_errors() {
    let editor = Editor::new(User::Allows, []).await;
    let url = format!("{}/v1?token=secret-in-url", editor.server.url);
    ask(
        &editor
            .session_with(&[("OPENAI_BASE_URL", &url)], Vec::new())
            .await,
        "hi",
    )
    .await;
    let target = editor.server.targets.lock().unwrap().pop().unwrap();
    assert_eq!(target, "/v1/chat/completions?token=secret-in-url");

    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!(
        "http://{}/v1?token=secret-in-url",
        socket.local_addr().unwrap()
    );
    refusal(
        &editor
            .session_with(&[("OPENAI_BASE_URL", &url)], Vec::new())
            .await,
        "hi",
    )
    .await;
    assert!(editor.output().contains("Cannot reach") && !editor.output().contains("secret-in-url"));
}

#[tokio::test]
async fn loopback_is_reached_without_the_proxy() {
    let (editor, proxy) = (Editor::new(User::Allows, []).await, Server::start([]).await);
    let socks = proxy.url.replace("http", "socks5h");
    for proxy in [("HTTP_PROXY", &*proxy.url), ("ALL_PROXY", &*socks)] {
        let env = [proxy, ("NO_PROXY", ""), ("no_proxy", "")];
        let servers = vec![crate::mcp::http_server(&editor, "web")];
        ask(&editor.session_with(&env, servers).await, "hi").await;
        assert!(editor.server.offered_tools().contains(&"web__greet".into()));
    }
    assert!(proxy.targets.lock().unwrap().is_empty());
}
