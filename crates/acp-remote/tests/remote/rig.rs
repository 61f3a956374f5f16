//! A server whose connections the test itself serves, a line at a time.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use acp_remote::{Credentials, Denied, Endpoint, Limits, LinkEvent, Listener, Remote};
use acp_remote::{Token, Transport, User};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

pub(crate) const TOKEN: &str = "open-sesame";

pub(crate) fn token() -> Token {
    Token::new(TOKEN).unwrap()
}

/// Fails the test rather than hang it.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    let patience = Duration::from_secs(90);
    tokio::time::timeout(patience, future)
        .await
        .expect("it never happened")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Profile {
    WebSocket,
    Http1,
    Http2,
}

impl Profile {
    pub(crate) const ALL: [Self; 3] = [Self::WebSocket, Self::Http1, Self::Http2];

    pub(crate) fn remote(self, address: SocketAddr) -> Remote {
        let scheme = if self == Self::WebSocket {
            "ws"
        } else {
            "http"
        };
        let remote = Remote::new(&format!("{scheme}://{address}/acp"))
            .unwrap()
            .token(token());
        if self == Self::Http2 {
            remote.http2()
        } else {
            remote
        }
    }

    /// Each profile, with resuming and without.
    pub(crate) fn every(address: SocketAddr) -> impl Iterator<Item = Remote> {
        let resuming = Self::ALL.map(|profile| profile.remote(address));
        resuming
            .clone()
            .into_iter()
            .chain(resuming.map(Remote::without_resuming))
    }
}

pub(crate) fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

/// Limits under which a stall is noticed in a fraction of a second.
pub(crate) fn brisk() -> Limits {
    limits(|limits| {
        limits.ping = Duration::from_millis(100);
        limits.silence = Duration::from_millis(700);
    })
}

pub(crate) fn watched(remote: Remote) -> (Remote, mpsc::UnboundedReceiver<LinkEvent>) {
    let (sender, events) = mpsc::unbounded_channel();
    (
        remote.on_link(move |event| _ = sender.send(event.clone())),
        events,
    )
}

pub(crate) async fn listen(endpoint: &Endpoint) -> SocketAddr {
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr();
    tokio::spawn(listener.serve(endpoint.clone()));
    address
}

/// [`TOKEN`] is the default user's, and `user:NAME` is NAME's.
pub(crate) async fn authenticate(credentials: Credentials) -> Result<User, Denied> {
    match credentials.token().ok_or(Denied::Unauthorized)? {
        TOKEN => Ok(User::default()),
        token => token
            .strip_prefix("user:")
            .map(User::named)
            .ok_or(Denied::Unauthorized),
    }
}

pub(crate) struct Rig {
    pub(crate) endpoint: Endpoint,
    pub(crate) address: SocketAddr,
    accepted: mpsc::UnboundedReceiver<End>,
}

impl Rig {
    pub(crate) async fn new(limits: Limits) -> Self {
        Self::with(authenticate, |endpoint| endpoint.limits(limits)).await
    }

    pub(crate) async fn with<A>(
        authenticator: impl Fn(Credentials) -> A + Send + Sync + 'static,
        configure: impl FnOnce(Endpoint) -> Endpoint,
    ) -> Self
    where
        A: Future<Output = Result<User, Denied>> + Send + 'static,
    {
        let (sender, accepted) = mpsc::unbounded_channel();
        let handler = move |transport, _| {
            let _ = sender.send(End::new(transport));
            async { Ok(()) }
        };
        let endpoint = configure(Endpoint::with_authenticator(authenticator, handler));
        let address = listen(&endpoint).await;
        Self {
            endpoint,
            address,
            accepted,
        }
    }

    pub(crate) async fn accept(&mut self) -> End {
        soon(self.accepted.recv()).await.unwrap()
    }

    /// Takes the next connection, and answers its `initialize`.
    pub(crate) async fn welcome(&mut self) -> End {
        let mut agent = self.accept().await;
        assert_eq!(agent.next().await, initialize());
        agent.send(result(0, json!({"protocolVersion": 1}))).await;
        agent
    }

    /// The client's end and the agent's, after `initialize`.
    pub(crate) async fn connect(&mut self, remote: &Remote) -> (End, End) {
        let mut client = End::new(remote.connect().await.unwrap());
        client.send(initialize()).await;
        let agent = self.welcome().await;
        assert_eq!(client.next().await["id"], 0);
        (client, agent)
    }
}

/// Why `remote` cannot open a connection.
pub(crate) async fn refusal(remote: &Remote) -> io::Error {
    match soon(remote.connect()).await {
        Err(error) => error,
        Ok(transport) => {
            let mut client = End::new(transport);
            client.send(initialize()).await;
            client.line().await.expect_err("the connection was opened")
        }
    }
}

pub(crate) struct End {
    pub(crate) input: BufReader<Pin<Box<dyn AsyncRead + Send>>>,
    pub(crate) output: Pin<Box<dyn AsyncWrite + Send>>,
}

impl End {
    pub(crate) fn new(transport: Transport) -> Self {
        let (input, output) = transport.into_io();
        Self {
            input: BufReader::new(Box::pin(input)),
            output: Box::pin(output),
        }
    }

    pub(crate) async fn send(&mut self, message: Value) {
        soon(self.output.write_all(format!("{message}\n").as_bytes()))
            .await
            .unwrap();
    }

    /// The next line, or an empty one at the end of input.
    pub(crate) async fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        soon(self.input.read_line(&mut line)).await?;
        Ok(line)
    }

    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(&self.line().await.unwrap()).unwrap()
    }

    /// Shows that the connection works in both directions.
    pub(crate) async fn chat(&mut self, agent: &mut Self) {
        self.send(request(99, "_ping", json!({}))).await;
        assert_eq!(agent.next().await["method"], "_ping");
        agent.send(result(99, json!({}))).await;
        assert_eq!(self.next().await, result(99, json!({})));
    }
}

pub(crate) fn initialize() -> Value {
    request(0, "initialize", json!({"protocolVersion": 1}))
}

pub(crate) fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn about(id: u64, method: &str, session: &str) -> Value {
    request(id, method, json!({"sessionId": session}))
}

pub(crate) fn result(id: u64, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub(crate) fn update(session: &str, update: impl Into<Value>) -> Value {
    let params = json!({"sessionId": session, "update": update.into()});
    json!({"jsonrpc": "2.0", "method": "session/update", "params": params})
}
