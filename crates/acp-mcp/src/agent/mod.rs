//! A session's MCP servers, for an agent.

mod connection;
mod http;
mod options;
mod over_acp;
mod secrets;
mod sse;
mod tool;

use std::collections::HashSet;
use std::fmt;

use acp_agent::SessionHandle;
use acp_types::v1::{McpServer, Notice, NoticeSeverity};
use futures_util::future::join_all;

use connection::Connection;
pub use options::McpOptions;
use secrets::Secrets;
pub use tool::McpTool;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The MCP servers that the client named for one session.
///
/// Keep it in your session's state. Dropping it closes each connection, and ends each stdio server
/// with everything that it started.
///
/// ```
/// use acp_agent::{Result, Setup, v1::NewSessionRequest};
/// use acp_mcp::{McpOptions, McpServers};
///
/// async fn open(setup: Setup, request: NewSessionRequest) -> Result<McpServers> {
///     let options = McpOptions::new().withhold_variable("OPENAI_API_KEY");
///     let servers = McpServers::connect(setup.session(), &request.mcp_servers, options).await;
///     for tool in servers.tools() {
///         eprintln!("{}: {}", tool.name(), tool.description());
///     }
///     Ok(servers)
/// }
/// ```
///
/// Stdio is always on offer. For the other transports, call `accept_mcp_http`, `accept_mcp_sse`
/// and `accept_mcp_acp` on the `Server`.
pub struct McpServers {
    connections: Vec<Connection>,
    failures: Vec<McpFailure>,
}

impl McpServers {
    /// Connects to all of `servers` at once, and lists their tools.
    ///
    /// A server that fails is left out: it is in [`failures`](Self::failures), and a client that
    /// shows notices gets one. A stdio server starts in the session's folder.
    pub async fn connect(
        session: &SessionHandle,
        servers: &[McpServer],
        options: McpOptions,
    ) -> Self {
        let attempts = servers
            .iter()
            .map(|server| Connection::open(session, server, &options));
        let mut all = Self {
            connections: Vec::new(),
            failures: Vec::new(),
        };
        for (server, attempt) in servers.iter().zip(join_all(attempts).await) {
            match attempt {
                Ok(connection) => all.connections.push(connection),
                Err(error) => {
                    let reason = Secrets::of(server).explain(&*error);
                    let failure = McpFailure {
                        server: server.name().to_owned(),
                        reason,
                    };
                    let notice = Notice::new(NoticeSeverity::Warning, failure.to_string());
                    // Not every client shows notices.
                    let _ = session.update(notice).await;
                    all.failures.push(failure);
                }
            }
        }
        all
    }

    /// Every server's tools, as they are now: a server may say that its list has changed.
    pub fn tools(&self) -> Vec<McpTool> {
        let mut names = HashSet::new();
        let mut tools = Vec::from_iter(self.connections.iter().flat_map(Connection::tools));
        for (at, tool) in tools.iter_mut().enumerate() {
            while !names.insert(tool.name().to_owned()) {
                tool.add_suffix(at);
            }
        }
        tools
    }

    /// The servers that were left out.
    pub fn failures(&self) -> &[McpFailure] {
        &self.failures
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServers")
            .field("connected", &self.connections.len())
            .field("failures", &self.failures)
            .finish()
    }
}

/// A server that could not be connected. It displays as one line for the user.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct McpFailure {
    /// The name that the client gave the server.
    pub server: String,
    /// What went wrong, without the values of the server's variables and headers.
    pub reason: String,
}

impl fmt::Display for McpFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = self.server.replace(char::is_control, " ");
        write!(f, "The MCP server {server} is left out: {}", self.reason)
    }
}
