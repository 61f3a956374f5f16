//! The WebSocket profile.

use std::time::Duration;

use acp_remote::Remote;
use acp_remote::http::{Method, Response};
use futures_util::{SinkExt, StreamExt};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::requests::{self, CONNECTION_ID, Header, status};
use super::{FOREIGN_ORIGIN, IDLE, Judge, Miss, Plan, Preparation, Seen};
use super::{answers, expect, initialize, oversized, ping};

async fn upgrade(plan: &Plan, remote: &Remote, extra: &[Header<'_>]) -> Seen<Response<Incoming>> {
    let key = generate_key();
    let headers = [
        ("connection", "Upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", &key),
    ];
    requests::send(
        remote,
        plan.timeout,
        Method::GET,
        &[&headers, extra].concat(),
        String::new(),
    )
    .await
}

pub(super) struct Socket {
    frames: WebSocketStream<TokioIo<Upgraded>>,
    id: Option<String>,
    limit: Duration,
    was_pinged: bool,
}

impl Socket {
    pub(super) async fn open(plan: &Plan) -> Seen<Self> {
        let untried = |error: &dyn std::error::Error| Miss::Untried(error.to_string());
        let remote = plan.address.dialler(true, plan.address.token.clone());
        let response = upgrade(plan, &remote.map_err(|error| untried(&error))?, &[]).await?;
        status(&response, &[101], "the WebSocket upgrade")?;
        let id = requests::Connection::of(plan, &response).map(|connection| connection.id);
        let socket = hyper::upgrade::on(response)
            .await
            .map_err(|error| untried(&error))?;
        let frames =
            WebSocketStream::from_raw_socket(TokioIo::new(socket), Role::Client, None).await;
        Ok(Self {
            frames,
            id,
            limit: plan.timeout,
            was_pinged: false,
        })
    }

    async fn initialize(&mut self) -> Seen {
        self.send(initialize().to_string()).await;
        self.find("`initialize`", |message| answers(message, 0))
            .await
            .map(drop)
    }

    /// A failure shows at the next read.
    async fn send(&mut self, message: impl Into<Message>) {
        let _ = timeout(self.limit, self.frames.send(message.into())).await;
    }

    /// The first `wanted` message, and those before it.
    async fn find(&mut self, after: &str, wanted: impl Fn(&Value) -> bool) -> Seen<Vec<Value>> {
        let limit = self.limit;
        let mut messages = Vec::new();
        let found = async {
            while !messages.last().is_some_and(&wanted) && messages.len() < 10_000 {
                match self.frames.next().await {
                    Some(Ok(Message::Text(text))) => {
                        let message = serde_json::from_str(&text).ok().filter(Value::is_object);
                        messages.push(message.ok_or("a text message is not one JSON object")?);
                    }
                    Some(Ok(Message::Binary(_))) => return Err("the server sent a binary message"),
                    Some(Ok(Message::Ping(_))) => self.was_pinged = true,
                    Some(Ok(Message::Close(_)) | Err(_)) | None => {
                        return Err("the server closed the socket");
                    }
                    Some(Ok(_)) => {}
                }
            }
            Ok(())
        };
        match timeout(limit, found).await {
            Ok(Ok(())) => Ok(messages),
            Ok(Err(what)) => Err(Miss::Broken(format!("after {after}, {what}"))),
            Err(_) => Err(Miss::Untried(format!(
                "the agent gave no response after {after}"
            ))),
        }
    }

    /// Makes a round trip, and gives what came meanwhile.
    async fn sync(&mut self, id: u64, after: &str) -> Seen<Vec<Value>> {
        self.send(ping(id).to_string()).await;
        self.find(after, |message| answers(message, id)).await
    }

    pub(super) async fn close(mut self) {
        self.send(Message::Close(None)).await;
        let _ = timeout(self.limit / 6, async {
            while let Some(Ok(_)) = self.frames.next().await {}
        })
        .await;
    }
}

pub(super) async fn access(plan: &Plan) -> Option<String> {
    match upgrade(plan, plan.address.remote(), &[]).await {
        Ok(response) => plan.exclusion(&response),
        Err(Miss::Untried(why)) => Some(why),
        Err(_) => None,
    }
}

pub(super) async fn probe(plan: &Plan, judge: &mut Judge<'_>) {
    let socket = Socket::open(plan).await;
    let opened = socket.as_ref().map(|it| it.id.clone()).map_err(Miss::clone);
    if let Ok(socket) = socket {
        socket.close().await;
    }
    judge
        .probe("remote.endpoint", async { opened.clone().map(drop) })
        .await;
    let opened = opened.prepared();
    let named = async {
        expect(opened.clone()?.is_some(), || {
            "the 101 has no Acp-Connection-Id".into()
        })
    };
    judge.probe("ws.upgrade", named).await;
    judge
        .probe("remote.origin", async {
            opened.clone().and(origin(plan).await)
        })
        .await;
    judge
        .probe(
            "remote.ids-not-auth",
            alone(plan, async |socket| credentials(plan, socket).await),
        )
        .await;
    judge.probe("ws.text", text(plan)).await;
    judge.probe("ws.bad-frame", alone(plan, bad_frame)).await;
    judge.probe("ws.size", alone(plan, size)).await;
}

/// Runs `probe` on an initialized socket of its own.
async fn alone(plan: &Plan, probe: impl AsyncFnOnce(&mut Socket) -> Seen) -> Seen {
    let mut socket = Socket::open(plan).await.prepared()?;
    socket.initialize().await.prepared()?;
    let seen = probe(&mut socket).await;
    socket.close().await;
    seen
}

async fn origin(plan: &Plan) -> Seen {
    let response = upgrade(plan, plan.address.remote(), &[("origin", FOREIGN_ORIGIN)]).await?;
    status(&response, &[403], "an upgrade from a foreign origin")
}

async fn credentials(plan: &Plan, socket: &Socket) -> Seen {
    let id = Vec::from_iter(socket.id.as_deref().map(|id| (CONNECTION_ID, id)));
    for (who, stranger) in plan.strangers(true)? {
        // A server may also refuse by hanging up.
        let response = upgrade(plan, &stranger, &id).await;
        let is_refused = !response.is_ok_and(|response| response.status() == 101);
        expect(is_refused, || format!("an upgrade with {who} was taken"))?;
    }
    Ok(())
}

async fn text(plan: &Plan) -> Seen {
    let mut socket = Socket::open(plan).await.prepared()?;
    socket.initialize().await?;
    socket.send(ping(1).to_string().into_bytes()).await;
    let mut heard = socket.sync(2, "a binary message").await?;
    heard.extend(socket.sync(3, "a binary message").await?);
    socket.close().await;
    let heeds = |message: &Value| answers(message, 1) || is_unaddressed_error(message);
    expect(!heard.iter().any(heeds), || {
        "the server answered a binary message".into()
    })
}

fn is_unaddressed_error(message: &Value) -> bool {
    message.get("id") == Some(&Value::Null) && message.get("error").is_some()
}

async fn bad_frame(socket: &mut Socket) -> Seen {
    let frames = [
        ("bad JSON", r#"{"jsonrpc": "#.to_owned(), -32700),
        ("an array", json!([ping(9)]).to_string(), -32600),
    ];
    for (id, (what, text, code)) in (1..).zip(frames) {
        socket.send(text).await;
        let mut heard = socket.sync(id, what).await?;
        if !heard.iter().any(is_unaddressed_error) {
            let limit = socket.limit / 6;
            let late = timeout(limit, socket.find(what, is_unaddressed_error)).await;
            heard = late.unwrap_or(Ok(Vec::new()))?;
        }
        let is_right =
            |message: &Value| is_unaddressed_error(message) && message["error"]["code"] == code;
        expect(heard.iter().any(is_right), || {
            format!("{what} drew no error {code} with a null id")
        })?;
    }
    Ok(())
}

async fn size(socket: &mut Socket) -> Seen {
    let limit = socket.limit;
    let (mut sink, mut frames) = (&mut socket.frames).split();
    let send = async {
        let _ = sink.send(oversized().into()).await;
        let _ = sink.send(ping(1).to_string().into()).await;
        std::future::pending().await
    };
    let outcome = async {
        loop {
            let how = match frames.next().await {
                Some(Ok(Message::Close(Some(frame)))) if u16::from(frame.code) == 1009 => {
                    return Ok(());
                }
                Some(Ok(Message::Close(Some(frame)))) => format!("the code {}", frame.code),
                Some(Ok(Message::Close(None)) | Err(_)) | None => "no code".into(),
                Some(Ok(Message::Text(text)))
                    if serde_json::from_str(&text).is_ok_and(|it| answers(&it, 1)) =>
                {
                    return Err(Miss::Untried("the server took a message of 64 MiB".into()));
                }
                Some(Ok(_)) => continue,
            };
            return Err(Miss::Broken(format!(
                "a message of over 64 MiB ended the socket with {how}"
            )));
        }
    };
    tokio::select! {
        biased;
        seen = timeout(limit, outcome) => {
            seen.unwrap_or_else(|_| Err(Miss::Untried(format!("64 MiB could not be sent within {limit:?}"))))
        }
        never = send => never,
    }
}

pub(super) async fn pings(plan: &Plan) -> Seen {
    alone(plan, async |socket| {
        socket.send(Message::Ping("acp-conformance".into())).await;
        let (mut was_answered, mut was_pinged) = (false, socket.was_pinged);
        let both = async {
            while !(was_answered && was_pinged) {
                match socket.frames.next().await {
                    Some(Ok(Message::Pong(_))) => was_answered = true,
                    Some(Ok(Message::Ping(_))) => was_pinged = true,
                    Some(Ok(_)) => {}
                    _ => return Err(Miss::Untried("the server closed the idle socket".into())),
                }
            }
            Ok(())
        };
        timeout(IDLE, both).await.unwrap_or(Ok(()))?;
        expect(was_answered, || "a ping got no pong".into())?;
        expect(was_pinged, || {
            format!("an idle socket got no ping for {IDLE:?}")
        })
    })
    .await
}
