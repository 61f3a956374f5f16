//! What a server that does not resume sees of the client. The test answers each request itself.

use std::convert::Infallible;

use acp_remote::Remote;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::rig::*;

struct Asked {
    method: String,
    headers: http::HeaderMap,
    reply: oneshot::Sender<Response>,
}

struct Stream(mpsc::UnboundedSender<String>);

impl Stream {
    fn send(&self, message: Value) {
        self.0
            .send(format!("retry: 5\r\nid: x\r\ndata: {message}\r\n\r\n"))
            .unwrap();
    }
}

impl Asked {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    fn answer(self, status: u16, headers: &[(&str, &str)], body: impl Into<Body>) {
        let response = Response::builder().status(status);
        let response = headers
            .iter()
            .fold(response, |it, (name, value)| it.header(*name, *value));
        self.reply
            .send(response.body(body.into()).unwrap())
            .unwrap();
    }

    fn status(self, status: u16) {
        self.answer(status, &[], ());
    }

    fn stream(self) -> Stream {
        let (sender, mut events) = mpsc::unbounded_channel();
        let events = futures_util::stream::poll_fn(move |cx| {
            events.poll_recv(cx).map(|it| it.map(Ok::<_, Infallible>))
        });
        self.answer(
            200,
            &[("content-type", "text/event-stream")],
            Body::from_stream(events),
        );
        Stream(sender)
    }
}

struct Server(mpsc::UnboundedReceiver<Asked>);

impl Server {
    async fn start() -> (Self, Remote) {
        let (sender, requests) = mpsc::unbounded_channel();
        let app = axum::Router::new().fallback(move |request: Request| async move {
            let (parts, body) = request.into_parts();
            axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let (reply, response) = oneshot::channel();
            let _ = sender.send(Asked {
                method: parts.method.to_string(),
                headers: parts.headers,
                reply,
            });
            response.await.unwrap_or_default()
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let remote = Profile::Http1.remote(listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        (Self(requests), remote)
    }

    async fn expect(&mut self, method: &str, session: Option<&str>) -> Asked {
        let asked = soon(self.0.recv()).await.unwrap();
        assert_eq!(
            (&*asked.method, asked.header("acp-session-id")),
            (method, session)
        );
        assert_eq!(asked.header("authorization"), Some("Bearer open-sesame"));
        asked
    }

    /// The client, and its request for the connection's stream.
    async fn initialize(&mut self, remote: &Remote) -> (End, Asked) {
        let mut client = End::new(remote.connect().await.unwrap());
        client.send(initialize()).await;
        let headers = [
            ("acp-connection-id", "c"),
            ("set-cookie", "node=7; Path=/; HttpOnly"),
        ];
        self.expect("POST", None)
            .await
            .answer(200, &headers, result(0, json!({})).to_string());
        assert_eq!(client.next().await["id"], 0);
        (client, self.expect("GET", None).await)
    }

    async fn connected() -> (Self, End, Stream) {
        let (mut server, remote) = Self::start().await;
        let (client, asked) = server.initialize(&remote).await;
        (server, client, asked.stream())
    }
}

#[tokio::test]
async fn cookies_go_back_also_on_the_next_connection() {
    let (mut server, remote) = Server::start().await;
    let (client, asked) = server.initialize(&remote).await;
    assert_eq!(
        (asked.header("cookie"), asked.header("acp-connection-id")),
        (Some("node=7"), Some("c"))
    );
    let _stream = asked.stream();
    drop(client);
    let cookies = [("set-cookie", "node=; Max-Age=0"), ("set-cookie", "zone=b")];
    server
        .expect("DELETE", None)
        .await
        .answer(202, &cookies, ());
    // The DELETE's response may not have been read yet.
    for _ in 0..1000 {
        let mut client = End::new(remote.connect().await.unwrap());
        client.send(initialize()).await;
        let asked = server.expect("POST", None).await;
        match asked.header("cookie") {
            Some("zone=b") => return,
            other => assert_eq!(other, Some("node=7")),
        }
        asked.status(503);
    }
    panic!("the new cookies never came");
}

#[tokio::test]
async fn answers_name_their_stream_and_subagents_get_one() {
    let (mut server, mut client, connection) = Server::connected().await;
    connection.send(result(1, json!({"sessionId": "s"})));
    client.next().await;
    let session = server.expect("GET", Some("s")).await.stream();
    session.send(update(
        "s",
        json!({"sessionUpdate": "subagent_update", "sessionId": "child"}),
    ));
    client.next().await;
    let child = server.expect("GET", Some("child")).await.stream();
    child.send(about(5, "session/request_permission", "child"));
    assert_eq!(client.next().await["id"], 5);
    client.send(result(5, json!({}))).await;
    server.expect("POST", Some("child")).await.status(202);
}

#[tokio::test]
async fn a_load_goes_without_the_header_if_the_server_does_not_know_the_session_yet() {
    let (mut server, mut client, connection) = Server::connected().await;
    client.send(about(1, "session/load", "s")).await;
    server.expect("GET", Some("s")).await.status(404);
    server.expect("POST", None).await.status(202);
    connection.send(result(1, json!({})));
    server.expect("GET", Some("s")).await;
}

#[tokio::test]
async fn a_dropped_session_stream_fails_its_calls_and_is_opened_again() {
    let (mut server, mut client, _connection) = Server::connected().await;
    for id in [1, 2] {
        client.send(about(id, "session/prompt", "s")).await;
        let session = server.expect("GET", Some("s")).await.stream();
        server.expect("POST", Some("s")).await.status(202);
        drop(session);
        let error = client.next().await;
        assert!(error["id"] == id && error["error"].is_object(), "{error}");
    }
}

#[tokio::test]
async fn a_refused_get_or_post_leaves_no_call_hanging() {
    let (mut server, mut client, _connection) = Server::connected().await;
    client.send(about(1, "session/prompt", "s")).await;
    server.expect("GET", Some("s")).await.status(500);
    assert!(
        client.next().await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("500")
    );
    client.send(request(2, "_a", json!({}))).await;
    server
        .expect("POST", None)
        .await
        .answer(400, &[("content-type", "text/plain")], "no\x1b[2J");
    assert!(
        client.next().await["error"]["message"]
            .as_str()
            .unwrap()
            .ends_with(": no [2J.")
    );
    client.send(request(3, "_a", json!({}))).await;
    server.expect("POST", None).await.status(404);
    assert!(
        client
            .line()
            .await
            .unwrap_err()
            .to_string()
            .contains("no longer has")
    );

    let (mut server, remote) = Server::start().await;
    let (mut client, asked) = server.initialize(&remote).await;
    asked.status(409);
    assert!(client.line().await.unwrap_err().to_string().contains("409"));
}

#[tokio::test]
async fn the_answer_to_a_load_waits_for_a_replay_on_another_stream() {
    let (mut server, mut client, connection) = Server::connected().await;
    client.send(about(1, "session/load", "s")).await;
    let session = server.expect("GET", Some("s")).await.stream();
    server.expect("POST", Some("s")).await.status(202);
    connection.send(result(1, json!({})));
    (0..200).for_each(|number| session.send(update("s", number)));
    for number in 0..200 {
        assert_eq!(client.next().await, update("s", number));
    }
    assert_eq!(client.next().await["id"], 1);
}
