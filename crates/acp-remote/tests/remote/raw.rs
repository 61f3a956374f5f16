//! Clients that know nothing of this crate.

use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::rig::{End, Rig, initialize, soon};

pub(crate) type Headers<'a> = &'a [(&'static str, &'a str)];

pub(crate) const BEARER: (&str, &str) = ("authorization", "Bearer open-sesame");
pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");
pub(crate) const EVENTS: (&str, &str) = ("accept", "text/event-stream");

pub(crate) async fn send(
    address: SocketAddr,
    method: &str,
    headers: Headers<'_>,
    body: impl ToString,
) -> http::Response<Incoming> {
    let mut request = http::Request::builder()
        .method(method)
        .uri(format!("http://{address}/acp"));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let request = request
        .body(Full::new(Bytes::from(body.to_string())))
        .unwrap();
    let client = Client::builder(TokioExecutor::new()).build_http();
    soon(client.request(request)).await.unwrap()
}

pub(crate) async fn text(response: http::Response<Incoming>) -> String {
    let bytes = soon(response.into_body().collect())
        .await
        .unwrap()
        .to_bytes();
    String::from_utf8(bytes.into()).unwrap()
}

/// A connection of the plain HTTP profile.
pub(crate) struct Http {
    address: SocketAddr,
    pub(crate) id: String,
}

impl Http {
    pub(crate) async fn open(rig: &mut Rig) -> (Self, End) {
        let address = rig.address;
        let opening = send(address, "POST", &[BEARER, JSON], initialize());
        let (response, agent) = tokio::join!(opening, rig.welcome());
        assert_eq!(response.status(), 200);
        let id = response.headers()["acp-connection-id"]
            .to_str()
            .unwrap()
            .to_owned();
        assert!(text(response).await.contains("protocolVersion"));
        (Self { address, id }, agent)
    }

    pub(crate) async fn send(
        &self,
        method: &str,
        headers: Headers<'_>,
        body: impl ToString,
    ) -> http::Response<Incoming> {
        let headers = [&[BEARER, ("acp-connection-id", &self.id)], headers].concat();
        send(self.address, method, &headers, body).await
    }

    /// Posts `message`, and sees it reach `agent`.
    pub(crate) async fn post(&self, agent: &mut End, message: Value) {
        assert_eq!(self.send("POST", &[JSON], &message).await.status(), 202);
        assert_eq!(agent.next().await, message);
    }

    pub(crate) async fn stream(&self, session: Option<&str>) -> Events {
        let mut headers = vec![EVENTS];
        headers.extend(session.map(|session| ("acp-session-id", session)));
        Events::new(self.send("GET", &headers, "").await)
    }
}

pub(crate) struct Events {
    body: Incoming,
    text: String,
}

impl Events {
    pub(crate) fn new(response: http::Response<Incoming>) -> Self {
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self {
            body: response.into_body(),
            text: String::new(),
        }
    }

    /// The text of the next event or comment.
    pub(crate) async fn block(&mut self) -> Option<String> {
        loop {
            if let Some((block, rest)) = self.text.split_once("\n\n") {
                let block = block.to_owned();
                self.text = rest.to_owned();
                return Some(block);
            }
            let data = soon(self.body.frame()).await?.ok()?.into_data().unwrap();
            self.text += str::from_utf8(&data).unwrap();
        }
    }

    pub(crate) async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(data) = self.block().await?.strip_prefix("data: ") {
                return Some(serde_json::from_str(data).unwrap());
            }
        }
    }
}

pub(crate) struct Socket(
    pub(crate) WebSocketStream<TcpStream>,
    pub(crate) http::HeaderMap,
);

impl Socket {
    /// Fails with the status of a refusal.
    pub(crate) async fn open(address: SocketAddr, headers: Headers<'_>) -> Result<Self, u16> {
        let mut request = format!("ws://{address}/acp").into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let socket = TcpStream::connect(address).await.unwrap();
        match soon(tokio_tungstenite::client_async(request, socket)).await {
            Ok((socket, response)) => Ok(Self(socket, response.headers().clone())),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    pub(crate) async fn initialized(rig: &mut Rig, headers: Headers<'_>) -> (Self, End) {
        let mut socket = Self::open(rig.address, headers).await.unwrap();
        socket.send(initialize()).await;
        let agent = rig.welcome().await;
        assert_eq!(socket.next().await["id"], 0);
        (socket, agent)
    }

    pub(crate) async fn send(&mut self, text: impl ToString) {
        self.0.send(Message::text(text.to_string())).await.unwrap();
    }

    pub(crate) async fn frame(&mut self) -> Message {
        soon(self.0.next()).await.unwrap().unwrap()
    }

    pub(crate) async fn next(&mut self) -> Value {
        loop {
            if let Message::Text(text) = self.frame().await {
                return serde_json::from_str(&text).unwrap();
            }
        }
    }

    /// The code and the reason of the close frame.
    pub(crate) async fn closed(&mut self) -> (u16, String) {
        loop {
            if let Message::Close(Some(frame)) = self.frame().await {
                return (frame.code.into(), frame.reason.to_string());
            }
        }
    }
}
