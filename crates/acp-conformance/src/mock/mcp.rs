//! Contacts a session's MCP servers, so that a client can see that its entries work.
//!
//! A report says what a server answered, and never repeats an entry's `env` or `headers`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use acp_agent::v1::{self, McpServer};
use acp_peer::{Config, JsonRpcPeer, Noise, Transport};
use acp_process::{Process, ProcessOptions};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// How long a server has to answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// The contacts of one session, made in the background. Dropping this ends their processes.
pub(super) struct Servers {
    reports: Vec<watch::Receiver<Option<String>>>,
    _contacts: JoinSet<()>,
}

impl Servers {
    pub(super) fn connect(servers: Vec<McpServer>, cwd: &Path) -> Self {
        let mut contacts = JoinSet::new();
        let reports = servers.into_iter().map(|server| {
            let (report, receiver) = watch::channel(None);
            let (name, cwd) = (server.name().to_owned(), cwd.to_owned());
            contacts.spawn(async move {
                let outcome = tokio::time::timeout(PATIENCE, contact(server, &cwd)).await;
                let outcome = outcome.unwrap_or_else(|_| "did not answer".into());
                report.send_replace(Some(format!("{name}: {outcome}")));
            });
            receiver
        });
        Self {
            reports: reports.collect(),
            _contacts: contacts,
        }
    }

    /// One line for each server, once all have answered or run out of time.
    pub(super) async fn reports(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for mut report in self.reports.clone() {
            let line = report.wait_for(Option::is_some).await;
            lines.extend(line.ok().and_then(|line| line.clone()));
        }
        lines
    }
}

async fn contact(server: McpServer, cwd: &Path) -> String {
    let remote = match server {
        McpServer::Stdio(server) => {
            let tools = list_tools(server, cwd).await;
            return tools.unwrap_or_else(|error| format!("failed: {error}"));
        }
        McpServer::Http(server) => (server.url, server.headers, Some(hello())),
        McpServer::Sse(server) => (server.url, server.headers, None),
        _ => return "is of an unknown type".into(),
    };
    let (url, headers, hello) = remote;
    match tokio::task::spawn_blocking(move || knock(&url, &headers, hello)).await {
        Ok(Ok(status)) => format!("answered with HTTP {status}"),
        _ => "cannot be reached over plain HTTP".into(),
    }
}

fn hello() -> Value {
    json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": { "name": "mock-agent", "version": env!("CARGO_PKG_VERSION") },
    })
}

/// Starts a stdio server with no shell, asks for its tools, and ends it.
async fn list_tools(server: v1::McpServerStdio, cwd: &Path) -> std::io::Result<String> {
    let mut command = Command::new(&server.command);
    command
        .args(&server.args)
        .env_remove(acp_remote::Token::VARIABLE)
        .envs(server.env.iter().map(|it| (&it.name, &it.value)))
        .current_dir(cwd);
    let (_process, input, output) = Process::spawn(&mut command, ProcessOptions::new())?;
    let config = Config::new().noise(Noise::Skip);
    let peer = JsonRpcPeer::start(Transport::io(output, input), config, |_| ());

    let tools = async {
        let _: Value = peer.request_untyped("initialize", &hello()).await?;
        let ready = peer.notify_untyped("notifications/initialized", json!({}));
        ready.await?;
        peer.request_untyped::<_, Value>("tools/list", &json!({}))
            .await
    };
    let tools = tools.await;
    // The end of its input lets a server stop what it has started, which a kill would not.
    peer.close().await;
    Ok(match tools {
        Ok(list) => {
            let tools = list["tools"].as_array().into_iter().flatten();
            let names: Vec<_> = tools.filter_map(|tool| tool["name"].as_str()).collect();
            format!("offers [{}]", names.join(", "))
        }
        Err(_) => "started, and did not list its tools".into(),
    })
}

/// Posts `initialize` to an HTTP server, or opens an SSE server's stream. It follows no redirect
/// and uses no proxy, so the headers reach only the configured origin.
fn knock(url: &str, headers: &[v1::HttpHeader], hello: Option<Value>) -> Result<u16, ureq::Error> {
    let config = ureq::Agent::config_builder()
        .max_redirects(0)
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(PATIENCE));
    let agent = config.build().new_agent();
    let mut request = ureq::http::Request::builder()
        .uri(url)
        .header("accept", "application/json, text/event-stream");
    for header in headers {
        request = request.header(&header.name, &header.value);
    }
    let response = match hello {
        Some(params) => {
            let call = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
            let request = request.method("POST");
            let request = request.header("content-type", "application/json");
            agent.run(request.body(call.to_string())?)
        }
        None => agent.run(request.body(())?),
    };
    Ok(response?.status().as_u16())
}
