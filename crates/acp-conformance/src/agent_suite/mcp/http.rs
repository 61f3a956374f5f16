//! MCP servers with no tools, over HTTP and SSE, on two ports of the loopback address.
//!
//! The first port serves `/http` and `/sse`. Its `/moved/…` redirects to the second port, which
//! is another origin and so must not get the configured headers.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full, Limited, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Request, Response,
    body::{Bytes, Frame, Incoming},
    header::{CONTENT_TYPE, LOCATION},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::broadcast,
    task::JoinSet,
};

/// The most that is read of one request's body.
const MAX_BODY: usize = 1 << 20;

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// The servers stop when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Remote {
    site: Arc<Site>,
    _listeners: Arc<JoinSet<()>>,
}

struct Site {
    ports: [u16; 2],
    /// The headers of the latest request for each of our URLs.
    visits: Mutex<HashMap<String, String>>,
    /// Replies for the open event streams, each with the number of its stream.
    events: broadcast::Sender<(u16, Value)>,
}

impl Remote {
    pub(super) async fn start() -> io::Result<Self> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (first, second) = (bind().await?, bind().await?);
        let site = Arc::new(Site {
            ports: [first.local_addr()?.port(), second.local_addr()?.port()],
            visits: Mutex::default(),
            events: broadcast::Sender::new(64),
        });
        let mut listeners = JoinSet::new();
        for listener in [first, second] {
            let site = site.clone();
            listeners.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((stream, _)) = listener.accept().await {
                    while connections.try_join_next().is_some() {}
                    connections.spawn(site.clone().serve(stream));
                }
            });
        }
        Ok(Self {
            site,
            _listeners: Arc::new(listeners),
        })
    }

    /// The URL of the server for `transport`, which is `http` or `sse`.
    pub(crate) fn url(&self, transport: &str) -> String {
        url(self.site.ports[0], &format!("/{transport}"))
    }

    /// A URL that redirects to another origin, and the URL that it redirects to.
    pub(crate) fn redirect(&self, transport: &str) -> (String, String) {
        let [first, second] = self.site.ports;
        (
            url(first, &format!("/moved/{transport}")),
            url(second, &format!("/{transport}")),
        )
    }

    /// The headers of the latest request for `url`.
    pub(crate) fn visit(&self, url: &str) -> Option<String> {
        self.site.visits().get(url).cloned()
    }
}

fn url(port: u16, path: &str) -> String {
    format!("http://127.0.0.1:{port}{path}")
}

impl Site {
    fn visits(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.visits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let ports = (stream.local_addr()?.port(), stream.peer_addr()?.port());
        let service = service_fn(|request| self.respond(request, ports));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connection.await.map_err(io::Error::other)
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        (own_port, peer_port): (u16, u16),
    ) -> hyper::http::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY).collect().await;
        let message = body
            .ok()
            .and_then(|body| serde_json::from_slice(&body.to_bytes()).ok());
        let path = head.uri.path();
        let moved = path.strip_prefix("/moved");
        if matches!(moved.unwrap_or(path), "/http" | "/sse") {
            self.visits()
                .insert(url(own_port, path), format!("{:?}", head.headers));
        }
        let status = |code: u16| Response::builder().status(code);
        if let Some(path) = moved {
            return status(307)
                .header(LOCATION, url(self.ports[1], path))
                .body(Body::default());
        }
        let listener = path
            .strip_prefix("/sse/")
            .and_then(|number| number.parse().ok());
        let code = match (
            head.method.as_str(),
            path,
            message.as_ref().and_then(reply),
            listener,
        ) {
            ("GET", "/sse", ..) => {
                return status(200)
                    .header(CONTENT_TYPE, "text/event-stream")
                    .body(self.event_stream(peer_port));
            }
            ("POST", "/http", Some(reply), _) => {
                let body = Full::from(reply.to_string()).boxed_unsync();
                return status(200)
                    .header(CONTENT_TYPE, "application/json")
                    .body(body);
            }
            ("POST", _, Some(reply), Some(listener)) => {
                let _ = self.events.send((listener, reply));
                202
            }
            ("POST", _, None, _) => 202,
            (_, "/http" | "/sse", ..) => 405,
            _ => 404,
        };
        status(code).body(Body::default())
    }

    fn event_stream(&self, number: u16) -> Body {
        let replies = stream::unfold(self.events.subscribe(), move |mut events| async move {
            loop {
                let (listener, reply) = events.recv().await.ok()?;
                if listener == number {
                    return Some((format!("event: message\ndata: {reply}\n\n"), events));
                }
            }
        });
        let events =
            stream::iter([format!("event: endpoint\ndata: /sse/{number}\n\n")]).chain(replies);
        StreamBody::new(events.map(|event| Ok(Frame::data(Bytes::from(event))))).boxed_unsync()
    }
}

/// The response to an MCP message, if it is a request.
fn reply(message: &Value) -> Option<Value> {
    let mut reply = json!({"jsonrpc": "2.0", "id": message.get("id")?});
    match message["method"].as_str()? {
        "initialize" => {
            reply["result"] = json!({
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "acp-conformance", "version": "1"},
            });
        }
        "tools/list" => reply["result"] = json!({"tools": []}),
        "ping" => reply["result"] = json!({}),
        _ => reply["error"] = json!({"code": -32601, "message": "Method not found"}),
    }
    Some(reply)
}
