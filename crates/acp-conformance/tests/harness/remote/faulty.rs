//! A small server of the remote transport that keeps every rule but the one that it is given.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{Request, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

pub(super) const TOKEN: &str = "open-sesame";
const LIMIT: usize = 1 << 20;
const PING: Duration = Duration::from_secs(1);

type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

#[derive(Default)]
struct Stream {
    waiting: Vec<Value>,
    readers: Vec<mpsc::UnboundedSender<Value>>,
}

struct Server {
    fault: &'static str,
    /// Each connection's streams, by session. The connection's own has no name.
    connections: Mutex<Vec<Option<HashMap<String, Stream>>>>,
}

pub(super) async fn start(fault: &'static str) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let connections = Mutex::default();
    let server = Arc::new(Server { fault, connections });
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let server = server.clone();
            let service = service_fn(move |request| {
                let server = server.clone();
                async move { Ok::<_, Infallible>(server.answer(request).await) }
            });
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(
                http.serve_connection(TokioIo::new(socket), service)
                    .with_upgrades(),
            );
        }
    });
    address
}

fn response(status: u16, headers: &[(&str, &str)], body: String) -> Response {
    let response = hyper::Response::builder().status(status);
    let response = headers
        .iter()
        .fold(response, |it, (name, value)| it.header(*name, *value));
    response.body(Full::from(body).boxed_unsync()).unwrap()
}

fn status(status: u16) -> Response {
    response(status, &[], String::new())
}

/// What the agent says to `message`. The response comes last.
fn replies(message: &Value) -> Vec<Value> {
    let error = |id: &Value, code| json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "no"}});
    let result = |result| json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
    match message["method"].as_str() {
        None => vec![error(
            &Value::Null,
            if message.is_array() { -32600 } else { -32700 },
        )],
        Some(_) if message["id"].is_null() => vec![],
        Some("initialize") if message["params"]["protocolVersion"] == 1 => {
            vec![result(
                json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}}),
            )]
        }
        Some("session/new") => vec![result(json!({"sessionId": "s"}))],
        Some("session/prompt" | "session/load") => {
            let params =
                json!({"sessionId": "s", "update": {"sessionUpdate": "agent_message_chunk"}});
            vec![
                json!({"jsonrpc": "2.0", "method": "session/update", "params": params}),
                result(json!({})),
            ]
        }
        Some(_) => vec![error(&message["id"], -32601)],
    }
}

impl Server {
    /// `right`, unless this is the rule to break.
    fn pick<T>(&self, rule: &str, right: T, wrong: T) -> T {
        if self.fault == rule { wrong } else { right }
    }

    fn keeps(&self, rule: &str) -> bool {
        self.fault != rule
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        assert_eq!(
            request.uri(),
            "/acp",
            "the harness probes only the URL that it was given"
        );
        let header = |name| {
            request
                .headers()
                .get(name)
                .map(|it| it.to_str().unwrap().to_owned())
        };
        assert_eq!(header("acp-resume"), None);
        let (id, session) = (header("acp-connection-id"), header("acp-session-id"));
        let trusts_id = id.is_some() && !self.keeps("remote.ids-not-auth");
        if header("origin").is_some() && self.keeps("remote.origin") {
            return status(403);
        } else if header("authorization") != Some(format!("Bearer {TOKEN}")) && !trusts_id {
            return status(401);
        } else if let Some(key) = header("sec-websocket-key") {
            let accept = derive_accept_key(key.as_bytes());
            let headers = [
                ("connection", "upgrade"),
                ("upgrade", "websocket"),
                ("sec-websocket-accept", &accept),
            ];
            let named = (self.pick("ws.upgrade", "acp-connection-id", "id"), "w");
            let response = response(
                self.pick("remote.endpoint", 101, 400),
                &[&headers[..], &[named]].concat(),
                "".into(),
            );
            tokio::spawn(self.websocket(request));
            return response;
        }
        let number = id.as_ref().and_then(|id| id.parse::<usize>().ok());
        let number = number.filter(|&number| self.connections.lock().unwrap()[number].is_some());
        let is_json = header("content-type").is_some_and(|it| it.starts_with("application/json"));
        match (request.method().as_str(), number) {
            (_, None) if id.is_some() => status(self.pick("http.connection-id", 404, 400)),
            ("POST", _) if !is_json && self.keeps("http.content-type") => status(415),
            ("POST", _) => self.post(number, request.into_body()).await,
            (_, None) => status(400),
            ("GET", _) if header("accept").as_deref() != Some("text/event-stream") => {
                status(self.pick("http.accept", 406, 400))
            }
            ("GET", Some(number)) => self.get(number, session.unwrap_or_default()),
            (_, Some(number)) => {
                let streams = self.connections.lock().unwrap()[number].take();
                if !self.keeps("http.delete") {
                    self.connections.lock().unwrap().push(streams);
                }
                status(202)
            }
        }
    }

    async fn post(&self, number: Option<usize>, body: Incoming) -> Response {
        let body = body.collect().await.unwrap().to_bytes();
        if body.len() > LIMIT {
            return status(self.pick("http.size", 413, 500));
        }
        let message: Value = match serde_json::from_slice(&body) {
            Ok(Value::Array(_)) => return status(self.pick("http.batch", 501, 202)),
            Ok(message) => message,
            Err(_) => return status(self.pick("http.bad-json", 400, 500)),
        };
        let mut connections = self.connections.lock().unwrap();
        let Some(number) = number else {
            if message["method"] != "initialize" {
                return status(400);
            }
            connections.push(Some(HashMap::new()));
            let (id, reply) = (
                (connections.len() - 1).to_string(),
                replies(&message).remove(0),
            );
            let code = if reply["error"].is_null() {
                200
            } else {
                self.pick("http.initialize-error", 200, 400)
            };
            let named = (
                self.pick("http.initialize", "acp-connection-id", "id"),
                &*id,
            );
            return response(
                code,
                &[("content-type", "application/json"), named],
                reply.to_string(),
            );
        };
        for reply in replies(&message) {
            let name = match (message["method"].as_str().unwrap(), reply["id"].is_null()) {
                ("session/new", _) => self.pick("sse.connection-stream", "", "s"),
                ("session/load", false) => {
                    self.pick("sse.order", self.pick("sse.session-stream", "s", ""), "")
                }
                ("session/prompt" | "session/load", _) => self.pick("sse.session-stream", "s", ""),
                _ => "",
            };
            let stream = connections[number]
                .as_mut()
                .unwrap()
                .entry(name.into())
                .or_default();
            match stream.readers.iter().find(|reader| !reader.is_closed()) {
                Some(reader) => drop(reader.send(reply)),
                None => stream
                    .waiting
                    .extend(self.keeps("sse.buffered").then_some(reply)),
            }
        }
        response(202, &[], self.pick("http.accepted", "", "Accepted").into())
    }

    fn get(&self, number: usize, session: String) -> Response {
        if !["", "s"].contains(&&*session) {
            return status(self.pick("sse.unknown-session", 404, 500));
        }
        let mut connections = self.connections.lock().unwrap();
        let stream = connections[number]
            .as_mut()
            .unwrap()
            .entry(session)
            .or_default();
        if stream.readers.iter().any(|reader| !reader.is_closed()) && self.keeps("sse.one-reader") {
            return status(409);
        }
        let (reader, messages) = mpsc::unbounded_channel();
        stream
            .waiting
            .drain(..)
            .for_each(|message| drop(reader.send(message)));
        stream.readers.push(reader);
        let idle = self.pick("sse.keepalive", PING, Duration::from_secs(3600));
        let events = stream::unfold(messages, move |mut messages| async move {
            let event = match timeout(idle, messages.recv()).await {
                Ok(message) => format!("id: 1\r\ndata:{}\r\n\r\n", message?),
                Err(_) => ": alive\r\n\r\n".into(),
            };
            Some((Ok(Frame::data(event.into())), messages))
        });
        let media_type = self.pick("sse.format", "text/event-stream", "text/plain");
        response(200, &[("content-type", media_type)], "".into())
            .map(|_| StreamBody::new(events).boxed_unsync())
    }

    async fn websocket(self: Arc<Self>, request: Request<Incoming>) -> Option<()> {
        let socket = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        let config = WebSocketConfig::default().max_frame_size(Some(LIMIT));
        let mut socket = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await;
        loop {
            let Ok(frame) = timeout(PING, socket.next()).await else {
                if self.keeps("ws.ping") {
                    socket.send(Message::Ping(Bytes::new())).await.ok()?;
                }
                continue;
            };
            let bytes = match frame? {
                Ok(Message::Text(text)) => text.into(),
                Ok(Message::Binary(bytes)) if !self.keeps("ws.text") => bytes,
                Ok(_) => continue,
                Err(Error::Capacity(_)) => {
                    let code = self.pick("ws.size", 1009, 1011).into();
                    socket
                        .close(Some(CloseFrame {
                            code,
                            reason: "".into(),
                        }))
                        .await
                        .ok()?;
                    socket.get_mut().shutdown().await.ok()?;
                    return tokio::io::copy(socket.get_mut(), &mut tokio::io::sink())
                        .await
                        .ok()
                        .map(drop);
                }
                Err(_) => return None,
            };
            let message: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            if !message.is_array() || self.keeps("ws.bad-frame") {
                for reply in replies(&message) {
                    socket.send(reply.to_string().into()).await.ok()?;
                }
            }
        }
    }
}
