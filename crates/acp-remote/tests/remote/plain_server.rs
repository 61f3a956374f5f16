//! What a client that does not resume sees of the server.

use std::time::Duration;

use acp_remote::Limits;
use futures_util::SinkExt;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use crate::raw::{self, BEARER, EVENTS, Http, JSON, Socket};
use crate::rig::*;

#[tokio::test]
async fn a_bad_request_gets_its_status_and_the_connection_lives() {
    let mut rig = Rig::new(Limits::default()).await;
    let (http, mut agent) = Http::open(&mut rig).await;
    let deep = "[".repeat(100_000);
    for (method, header, body, status) in [
        ("PUT", JSON, "{}", 405),
        ("POST", ("content-type", "text/plain"), "{}", 415),
        ("GET", ("accept", "application/json"), "", 406),
        ("POST", JSON, "[{}]", 501),
        ("POST", JSON, "{", 400),
        ("POST", JSON, "", 400),
        ("POST", JSON, &deep, 400),
    ] {
        assert_eq!(
            http.send(method, &[header], body).await.status(),
            status,
            "{method} {status}"
        );
    }
    for method in ["POST", "GET", "DELETE"] {
        let unnamed = raw::send(rig.address, method, &[BEARER, JSON, EVENTS], update("s", 1)).await;
        assert_eq!(unnamed.status(), 400);
    }
    let charset = ("content-type", "Application/JSON; charset=utf-8");
    assert_eq!(
        http.send("POST", &[charset], "{\r\n\"method\": \"_a\"\n}\n")
            .await
            .status(),
        202
    );
    assert_eq!(agent.next().await, json!({"method": "_a"}));

    let mut stream = http.stream(None).await;
    assert_eq!(http.send("DELETE", &[], "").await.status(), 202);
    assert_eq!(stream.next().await, None);
    assert_eq!(agent.line().await.unwrap(), "");
    assert_eq!(http.send("DELETE", &[], "").await.status(), 404);
}

#[tokio::test]
async fn a_session_shares_one_stream_with_its_subagents_and_it_waits_for_its_reader() {
    let mut rig = Rig::new(Limits::default()).await;
    let (http, mut agent) = Http::open(&mut rig).await;
    http.post(&mut agent, request(1, "session/new", json!({})))
        .await;
    agent.send(result(1, json!({"sessionId": "s"}))).await;
    assert_eq!(http.stream(None).await.next().await.unwrap()["id"], 1);

    http.post(&mut agent, about(2, "session/prompt", "s")).await;
    let announce = |child| json!({"sessionUpdate": "subagent_update", "sessionId": child});
    let turn = [
        update("s", announce("child")),
        update("child", announce("grandchild")),
        about(7, "session/request_permission", "grandchild"),
        json!({"method": "$/cancel_request", "params": {"requestId": 7}}),
        result(2, json!({})),
    ];
    for message in &turn {
        agent.send(message.clone()).await;
    }
    let mut stream = http.stream(Some("s")).await;
    for message in turn {
        assert_eq!(stream.next().await, Some(message));
    }
}

#[tokio::test]
async fn a_load_and_its_replay_or_its_error_go_to_a_stream_that_is_read() {
    let error = json!({"id": 1, "error": {"code": -32002, "message": "no such session"}});
    for (opens_first, answer) in [true, false]
        .into_iter()
        .flat_map(|it| [(it, result(1, json!({}))), (it, error.clone())])
    {
        let mut rig = Rig::new(Limits::default()).await;
        let (http, mut agent) = Http::open(&mut rig).await;
        let mut stream = http.stream(opens_first.then_some("s")).await;
        http.post(&mut agent, about(1, "session/load", "s")).await;
        // A stream that opens too late must not split the replay.
        let _late = if opens_first {
            None
        } else {
            Some(http.stream(Some("s")).await)
        };
        for message in [update("s", 1), update("s", 2), answer] {
            agent.send(message.clone()).await;
            assert_eq!(stream.next().await, Some(message));
        }
    }
}

#[tokio::test]
async fn a_second_reader_replaces_the_first_and_an_idle_stream_gets_comments() {
    let mut rig = Rig::new(limits(|limits| limits.ping = Duration::from_millis(50))).await;
    let (http, mut agent) = Http::open(&mut rig).await;
    let (mut first, mut second) = (http.stream(Some("s")).await, http.stream(Some("s")).await);
    assert_eq!(first.next().await, None);
    for _ in 0..3 {
        assert_eq!(second.block().await.unwrap(), ":");
    }
    agent.send(update("s", 1)).await;
    assert_eq!(second.next().await, Some(update("s", 1)));
}

#[tokio::test]
async fn a_websocket_ignores_binary_messages_and_leaves_bad_text_to_the_agent() {
    let mut rig = Rig::new(Limits::default()).await;
    let (mut socket, mut agent) = Socket::initialized(&mut rig, &[BEARER]).await;
    assert!(socket.1.contains_key("acp-connection-id"));
    socket.0.send(Message::binary("ack 9")).await.unwrap();
    socket.send("").await;
    socket.send("not\nJSON").await;
    assert_eq!(agent.line().await.unwrap(), "not JSON\n");
    drop(agent);
    assert_eq!(socket.closed().await.0, 1000);
}
