//! MCP servers with no tools, over HTTP and SSE, on two ports of the loopback address.
//!
//! The first port serves `/http` and `/sse`. Its `/moved/…` redirects to the second port, which
//! is another origin and so must not get the configured headers.

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::broadcast,
    task::JoinSet,
};

/// The most that is read of one request.
const MAX_REQUEST: u64 = 1 << 20;

/// The servers stop when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Remote {
    site: Arc<Site>,
    _listeners: Arc<JoinSet<()>>,
}

struct Site {
    ports: [u16; 2],
    /// The head of the latest request for each of our URLs.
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

    /// The request line and headers of the latest request for `url`.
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

    /// Serves one request, and closes the connection.
    async fn serve(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        let (head, body) = read_request(&mut stream).await?;
        let mut words = head.split(' ');
        let (verb, path) = (
            words.next().unwrap_or_default(),
            words.next().unwrap_or_default(),
        );
        let moved = path.strip_prefix("/moved");
        if matches!(moved.unwrap_or(path), "/http" | "/sse") {
            self.visits()
                .insert(url(stream.local_addr()?.port(), path), head.clone());
        }
        if let Some(path) = moved {
            let status = format!(
                "307 Temporary Redirect\r\nLocation: {}",
                url(self.ports[1], path)
            );
            return respond(&mut stream, &status, "").await;
        }
        let listener = path
            .strip_prefix("/sse/")
            .and_then(|number| number.parse().ok());
        match (verb, path, reply(&body), listener) {
            ("GET", "/sse", ..) => self.stream_events(stream).await,
            ("POST", "/http", Some(reply), _) => {
                let status = "200 OK\r\nContent-Type: application/json";
                respond(&mut stream, status, &reply.to_string()).await
            }
            ("POST", _, Some(reply), Some(listener)) => {
                let _ = self.events.send((listener, reply));
                respond(&mut stream, "202 Accepted", "").await
            }
            ("POST", _, None, _) => respond(&mut stream, "202 Accepted", "").await,
            (_, "/http" | "/sse", ..) => respond(&mut stream, "405 Method Not Allowed", "").await,
            _ => respond(&mut stream, "404 Not Found", "").await,
        }
    }

    async fn stream_events(&self, mut stream: TcpStream) -> io::Result<()> {
        let (number, mut events) = (stream.peer_addr()?.port(), self.events.subscribe());
        let opening = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n\
             event: endpoint\ndata: /sse/{number}\n\n"
        );
        stream.write_all(opening.as_bytes()).await?;
        while let Ok((listener, reply)) = events.recv().await {
            if listener == number {
                let event = format!("event: message\ndata: {reply}\n\n");
                stream.write_all(event.as_bytes()).await?;
            }
        }
        Ok(())
    }
}

/// The request line with the headers, and the body if it is JSON.
async fn read_request(stream: &mut TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream.take(MAX_REQUEST));
    let mut head = String::new();
    while reader.read_line(&mut head).await? > "\r\n".len() {}
    let headers = head.to_ascii_lowercase();
    let length = headers
        .lines()
        .find_map(|line| line.strip_prefix("content-length:"));
    let length = length
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(0);
    let mut body = Vec::new();
    reader.take(length).read_to_end(&mut body).await?;
    Ok((head, serde_json::from_slice(&body).unwrap_or_default()))
}

async fn respond(stream: &mut TcpStream, status_and_headers: &str, body: &str) -> io::Result<()> {
    let length = body.len();
    let text = format!(
        "HTTP/1.1 {status_and_headers}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    stream.write_all(text.as_bytes()).await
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
