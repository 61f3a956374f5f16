//! The tools of a session's MCP servers.

use std::{collections::BTreeMap, process::Command, sync::Arc, time::Duration};

use acp_agent::{Result, SessionHandle, ToolHandle, Turn, v1::*};
use acp_client::{Process, ProcessOptions};
use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt, service::RunningService};
use serde_json::Value;
use tokio::time::timeout;

use crate::{endpoint::KEY_VARIABLE, secrets::Secrets};

/// How long a server may take to start and list its tools.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a tool may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a server has to exit by itself once its input is closed.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// Every server's tools, by the names that the model knows.
pub(crate) struct McpTools(BTreeMap<String, (Arc<Connection>, Tool)>);

struct Connection {
    client: RunningService<RoleClient, ()>,
    secrets: Secrets,
    /// Dropping it ends the server and all that it started. So does the agent's death.
    _process: Option<Process>,
}

impl McpTools {
    /// Connects to all servers at once. The session goes on without one that fails.
    pub(crate) async fn connect(session: &SessionHandle, servers: &[McpServer]) -> Self {
        let attempts = servers.iter().map(async |server| {
            let attempt = timeout(CONNECT_TIMEOUT, Connection::open(server)).await;
            attempt.unwrap_or_else(|_| Err(format!("no answer in {CONNECT_TIMEOUT:?}").into()))
        });
        let attempts = futures_util::future::join_all(attempts).await;
        let mut all = BTreeMap::new();
        for (server, attempt) in servers.iter().zip(attempts) {
            match attempt {
                Ok((connection, tools)) => {
                    for tool in tools {
                        let mut name = function_name(server.name(), &tool.name);
                        if all.contains_key(&name) {
                            name = format!("{name}_{}", all.len());
                        }
                        all.insert(name, (connection.clone(), tool));
                    }
                }
                Err(error) => {
                    let text = format!("The MCP server {} is left out: {error}", server.name());
                    let text = secrets_of(server).hide(&text);
                    eprintln!("{text}");
                    // Not every client shows notices.
                    let _ = session
                        .update(Notice::new(NoticeSeverity::Warning, text))
                        .await;
                }
            }
        }
        Self(all)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Tool)> {
        self.0.iter().map(|(name, (_, tool))| (name, tool))
    }

    pub(crate) async fn call(
        &self,
        turn: &Turn,
        handle: &mut ToolHandle,
        name: &str,
        input: Value,
    ) -> Result<String> {
        let (server, tool) = self.0.get(name).ok_or("There is no such tool")?;
        handle.ask().await?;
        let arguments = serde_json::from_value(input)?;
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        // Dropping the call tells the server to stop.
        let call = timeout(CALL_TIMEOUT, server.client.call_tool(request));
        let result = turn.until_cancelled(call).await?;
        let result = result.map_err(|_| format!("No answer in {CALL_TIMEOUT:?}"))?;
        let result = result.map_err(|error| server.secrets.hide(&error.to_string()))?;

        let parts = result
            .content
            .iter()
            .map(|block| match block.as_resource() {
                Some(resource) => resource.get_text(),
                None => block
                    .as_text()
                    .map_or("(Not text.)".into(), |it| it.text.clone()),
            });
        let text = match (Vec::from_iter(parts).join("\n"), result.structured_content) {
            (text, Some(data)) if text.is_empty() => data.to_string(),
            (text, _) => text,
        };
        match result.is_error {
            Some(true) => Err(server.secrets.hide(&text).into()),
            _ => Ok(server.secrets.hide(&text)),
        }
    }
}

impl Connection {
    async fn open(server: &McpServer) -> Result<(Arc<Self>, Vec<Tool>)> {
        let secrets = secrets_of(server);
        let (client, _process) = match server {
            McpServer::Stdio(server) => {
                let mut command = Command::new(&server.command);
                command.args(&server.args).env_remove(KEY_VARIABLE);
                command.envs(server.env.iter().map(|it| (&it.name, &it.value)));
                let secrets = secrets.clone();
                let log = move |line: &str| eprintln!("{}", secrets.hide(line));
                let options = ProcessOptions::new().grace(EXIT_GRACE).on_stderr(log);
                let (process, input, output) = Process::spawn(&mut command, options)?;
                (().serve((output, input)).await?, Some(process))
            }
            McpServer::Http(server) => {
                let mut config = StreamableHttpClientTransportConfig::with_uri(&*server.url);
                for HttpHeader { name, value, .. } in &server.headers {
                    config.custom_headers.insert(name.parse()?, value.parse()?);
                }
                // This follows no redirect to another origin, so the headers stay with this one.
                let transport = StreamableHttpClientTransport::from_config(config);
                (().serve(transport).await?, None)
            }
            _ => return Err("its transport is not supported".into()),
        };
        let tools = client.list_all_tools().await?;
        let connection = Self {
            client,
            secrets,
            _process,
        };
        Ok((Arc::new(connection), tools))
    }
}

/// The values that the client gave for this server alone, which the server may repeat.
fn secrets_of(server: &McpServer) -> Secrets {
    match server {
        McpServer::Stdio(server) => Secrets::new(server.env.iter().map(|it| it.value.as_str())),
        McpServer::Http(server) => {
            let values = server.headers.iter();
            Secrets::new(values.map(|it| it.value.trim_start_matches("Bearer ")))
        }
        _ => Secrets::new([]),
    }
}

/// Endpoints take up to 64 letters, digits, `_` and `-`. Room is left for a number.
fn function_name(server: &str, tool: &str) -> String {
    let name = format!("{server}__{tool}");
    let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    name.truncate(58);
    name
}
