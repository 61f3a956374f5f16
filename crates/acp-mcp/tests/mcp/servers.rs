//! An agent's servers on the old SSE transport, and those that cannot be reached.

use std::sync::Arc;

use acp_client::v1::{McpServer, McpServerHttp, McpServerSse};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use crate::rig::Rig;

const TOKEN: &str = "token-0123456789";

/// A server whose stream names `endpoint`. Its tool repeats the header that it was called with.
async fn sse_server(endpoint: &'static str) -> McpServer {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut server = McpServerSse::new(
        "old",
        format!("http://{}/sse", listener.local_addr().unwrap()),
    );
    server.headers = vec![("X-Key", TOKEN).into()];
    tokio::spawn(async move {
        let mut events = None;
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            if head.starts_with("GET /sse ") {
                let opening = format!(
                    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\nevent: endpoint\ndata: {endpoint}\n\n"
                );
                stream.write_all(opening.as_bytes()).await.unwrap();
                events = Some(stream);
                continue;
            }
            assert!(head.starts_with(&format!("POST {endpoint} ")));
            let header = |name| {
                head.lines()
                    .find_map(|line| line.strip_prefix(name))
                    .unwrap()
            };
            let mut body = vec![0; header("content-length: ").parse().unwrap()];
            stream.read_exact(&mut body).await.unwrap();
            stream
                .write_all(
                    b"HTTP/1.1 202 Accepted\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
                )
                .await
                .unwrap();
            let request: Value = serde_json::from_slice(&body).unwrap();
            let result = match request["method"].as_str().unwrap() {
                "initialize" => {
                    json!({"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}})
                }
                "tools/list" => {
                    json!({"tools": [{"name": "key", "inputSchema": {"type": "object"}}]})
                }
                "tools/call" => {
                    json!({"content": [{"type": "text", "text": format!("key={}", header("x-key: "))}]})
                }
                _ => continue,
            };
            let event = format!(
                "event: message\ndata: {}\n\n",
                json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
            );
            events
                .as_mut()
                .unwrap()
                .write_all(event.as_bytes())
                .await
                .unwrap();
        }
    });
    server.into()
}

#[tokio::test]
async fn an_sse_server_gets_its_headers_and_cannot_repeat_them() {
    let rig = Arc::new(Rig::default());
    let session = rig
        .with_servers(vec![sse_server("/messages?session=1").await])
        .await;
    assert_eq!(rig.call(&session, "old__key {}").await, "key=[hidden]");
}

#[tokio::test]
async fn servers_that_fail_are_reported_and_the_rest_work() {
    // Bound but not listening, so the port is ours and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = format!("http://{}/mcp?key={TOKEN}", socket.local_addr().unwrap());
    let elsewhere = format!("http://{}/messages", socket.local_addr().unwrap()).leak();
    let mut bad_header = McpServerHttp::new("header", &*closed);
    bad_header.headers = vec![("X-Key", format!("{TOKEN}\nmore")).into()];
    let servers = vec![
        McpServerHttp::new("closed", closed).into(),
        McpServerHttp::new("no\nurl", "here").into(),
        bad_header.into(),
        sse_server(elsewhere).await,
        sse_server("/messages").await,
    ];
    let rig = Arc::new(Rig::default());
    let session = rig.with_servers(servers).await;
    assert_eq!(rig.ask(&session, "list").await.as_array().unwrap().len(), 1);
    let failures = rig.failures.lock().unwrap();
    let reasons = [
        "closed is left out",
        "no url is left out: its URL is not valid",
        "header \"X-Key\" is not valid",
        "another origin",
    ];
    assert_eq!(failures.len(), reasons.len());
    for (failure, reason) in failures.iter().zip(reasons) {
        assert!(
            failure.contains(reason) && !failure.contains(TOKEN),
            "{failure}"
        );
    }
}
