//! The MCP servers that a client hands to a session.

use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::Meta;
use crate::wire::type_of;

tagged_union! {
    /// How to reach an MCP server. `Debug` hides environment and header values.
    pub enum McpServer by "type" {
        /// A program to start. Every agent takes it. Written without a `type`.
        Stdio(McpServerStdio) = "stdio" if is_stdio,
        /// An HTTP endpoint, if the agent advertises `http`.
        Http(McpServerHttp) = "http",
        /// An endpoint with server-sent events, if the agent advertises `sse`.
        Sse(McpServerSse) = "sse",
    }
}

fn is_stdio(object: &Map<String, Value>) -> bool {
    matches!(type_of(object), None | Some("stdio"))
}

impl McpServer {
    /// The server's label. Empty for an unknown kind that has none.
    pub fn name(&self) -> &str {
        match self {
            Self::Stdio(server) => &server.name,
            Self::Http(server) => &server.name,
            Self::Sse(server) => &server.name,
            Self::Unknown(server) => server.text("name"),
        }
    }
}

object! {
    /// An MCP server that the agent starts and talks to over pipes.
    pub struct McpServerStdio(
        /// The server's label.
        name: String,
        /// The program, as an absolute path.
        command: PathBuf,
    ) {
        /// The program's arguments.
        args: Vec<String> [required, null_is_empty],
        /// Variables to add to its environment.
        env: Vec<EnvVariable> [required, null_is_empty],
    }

    /// An MCP server behind HTTP.
    pub struct McpServerHttp(
        /// The server's label.
        name: String,
        /// The endpoint.
        url: String,
    ) {
        /// Headers for every request.
        headers: Vec<HttpHeader> [required, null_is_empty],
    }

    /// An MCP server behind server-sent events.
    pub struct McpServerSse(
        /// The server's label.
        name: String,
        /// The endpoint.
        url: String,
    ) {
        /// Headers for every request.
        headers: Vec<HttpHeader> [required, null_is_empty],
    }

    /// An environment variable. A pair of strings converts into it.
    pub struct EnvVariable(
        /// The variable's name.
        name: String,
        /// Its value. Hidden from `Debug`.
        value: String [secret],
    ) {}

    /// An HTTP header. A pair of strings converts into it.
    pub struct HttpHeader(
        /// The header's name.
        name: String,
        /// Its value. Hidden from `Debug`.
        value: String [secret],
    ) {}
}

impl<N: Into<String>, V: Into<String>> From<(N, V)> for EnvVariable {
    fn from((name, value): (N, V)) -> Self {
        Self::new(name, value)
    }
}

impl<N: Into<String>, V: Into<String>> From<(N, V)> for HttpHeader {
    fn from((name, value): (N, V)) -> Self {
        Self::new(name, value)
    }
}
