//! A scripted HTTP server that plays the model's endpoint, and an MCP server at `/mcp`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::strict;

pub(crate) const KEY: &str = "sk-test-0123456789";
pub(crate) const MCP_TOKEN: &str = "mcp-token-0123456789";

/// The answer to one chat completion request.
pub(crate) enum Reply {
    Chunks(Vec<Value>),
    /// Sends this text, if any, then nothing until the agent hangs up.
    Stall(Option<&'static str>),
    Status(u16, String),
    /// A 429 with this `Retry-After`.
    RetryAfter(&'static str),
    /// An error whose body never ends.
    EndlessError,
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

pub(crate) fn says(text: &str) -> Reply {
    Reply::Chunks(vec![delta(json!({"content": text})), finish("stop")])
}

/// A tool call, with its arguments in two pieces.
pub(crate) fn call(index: usize, name: &str, arguments: Value) -> Vec<Value> {
    let arguments = arguments.to_string();
    let (start, end) = arguments.split_at(1);
    let function = json!({"name": name, "arguments": start});
    let id = format!("call{index}");
    let first = json!({"index": index, "id": id, "type": "function", "function": function});
    let second = json!({"index": index, "function": {"arguments": end}});
    Vec::from([first, second].map(|piece| delta(json!({"tool_calls": [piece]}))))
}

pub(crate) fn calls(name: &str, arguments: Value) -> Reply {
    Reply::Chunks([call(0, name, arguments), vec![finish("tool_calls")]].concat())
}

#[derive(Default)]
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) stalled: Notify,
    pub(crate) hung_up: Notify,
    replies: Mutex<VecDeque<Reply>>,
    requests: Mutex<Vec<Value>>,
    /// The most bytes that the messages of a request may have.
    pub(crate) context: Mutex<Option<usize>>,
    /// The path and query of each request.
    pub(crate) targets: Mutex<Vec<String>>,
}

impl Server {
    pub(crate) async fn start(replies: impl IntoIterator<Item = Reply>) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            replies: Mutex::new(replies.into_iter().collect()),
            ..Self::default()
        });
        let shared = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(shared.clone().serve(BufReader::new(stream)));
            }
        });
        server
    }

    /// The bodies of the chat completion requests so far.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    /// The `content` of each message in the newest request, after the system prompt.
    pub(crate) fn conversation(&self) -> Vec<String> {
        let request = self.requests().pop().unwrap();
        let messages = request["messages"].as_array().unwrap().iter().skip(1);
        Vec::from_iter(messages.map(|it| it["content"].as_str().unwrap().to_owned()))
    }

    /// The names of the tools in the newest request.
    pub(crate) fn offered_tools(&self) -> Vec<String> {
        let request = self.requests().pop().unwrap();
        let tools = request["tools"].as_array().into_iter().flatten();
        Vec::from_iter(tools.map(|it| it["function"]["name"].as_str().unwrap().to_owned()))
    }

    async fn serve(self: Arc<Self>, mut stream: BufReader<TcpStream>) -> io::Result<()> {
        let mut head = String::new();
        while stream.read_line(&mut head).await? > 2 {}
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut body).await?;
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let target = head.split(' ').nth(1).unwrap_or_default();
        self.targets.lock().unwrap().push(target.to_owned());

        let reply = match (target.split('?').next(), header("authorization: Bearer ")) {
            (Some("/mcp"), Some(MCP_TOKEN)) => mcp_reply(&body),
            (Some("/v1/models"), Some(KEY)) => {
                let models = json!({"data": [{"id": "small"}, {"id": "large"}]});
                Reply::Status(200, models.to_string())
            }
            (Some("/v1/chat/completions"), Some(KEY)) => {
                let objection = strict::objection(&body, *self.context.lock().unwrap());
                self.requests.lock().unwrap().push(body);
                let refusal = objection
                    .map(|it| Reply::Status(400, json!({"error": {"message": it}}).to_string()));
                let next = refusal.or_else(|| self.replies.lock().unwrap().pop_front());
                next.unwrap_or_else(|| says("Done."))
            }
            // llama.cpp's shape, whose `code` is a number where OpenAI's is a string.
            (_, key) => {
                let error = json!({"error": {"code": 401, "message": format!("Bad key {key:?}")}});
                Reply::Status(401, error.to_string())
            }
        };
        let event = |chunk: &Value| format!("data: {chunk}\n\n");
        let response = |status: u16, kind: &str, body: &str| {
            format!(
                "HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n{body}"
            )
        };
        let events = |body: String| response(200, "text/event-stream", &body);
        let text = match &reply {
            Reply::Status(status, body) => response(*status, "application/json", body),
            Reply::Chunks(all) => {
                events(String::from_iter(all.iter().map(event)) + "data: [DONE]\n\n")
            }
            Reply::Stall(Some(text)) => events(event(&delta(json!({"content": text})))),
            Reply::Stall(None) => String::new(),
            Reply::RetryAfter(wait) => response(
                429,
                &format!("text/plain\r\nretry-after: {wait}"),
                "Slow down",
            ),
            Reply::EndlessError => response(400, "text/plain", ""),
        };
        stream.write_all(text.as_bytes()).await?;
        while let Reply::EndlessError = reply {
            stream.write_all(&[b'x'; 1 << 16]).await?;
        }
        if let Reply::Stall(_) = reply {
            self.stalled.notify_one();
            let _ = stream.read_to_end(&mut Vec::new()).await;
            self.hung_up.notify_one();
        }
        Ok(())
    }
}

/// The result of `initialize` and of `tools/list`, for a server with one tool.
pub(crate) fn mcp_results() -> [Value; 2] {
    let info = json!({"name": "scripted", "version": "1"});
    [
        json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}),
        json!({"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]}),
    ]
}

fn mcp_reply(request: &Value) -> Reply {
    let [initialized, tools] = mcp_results();
    let result = match request["method"].as_str() {
        Some("initialize") => initialized,
        Some("server/discover") => return Reply::Status(400, "Send initialize first".into()),
        Some("tools/list") => tools,
        Some("tools/call") => {
            let text = format!("Hi {}, {MCP_TOKEN}", request["params"]["arguments"]["who"]);
            json!({"content": [{"type": "text", "text": text}]})
        }
        Some(_) => return Reply::Status(202, String::new()),
        None => return Reply::Status(405, String::new()),
    };
    let response = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    Reply::Status(200, response.to_string())
}
