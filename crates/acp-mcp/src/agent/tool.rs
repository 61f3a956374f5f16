//! One tool of one server.

use std::{fmt, sync::Arc};

use acp_agent::{Error, Result};
use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::{Peer, RoleClient};
use serde_json::{Map, Value};

use super::secrets::Secrets;
use crate::ToolOutput;

/// Models take names of up to 64 characters. This leaves room for a suffix.
const MAX_NAME: usize = 58;

/// A tool that the agent can offer to its model. It does not keep its server running.
#[derive(Clone)]
pub struct McpTool {
    name: String,
    server: Arc<str>,
    tool: Tool,
    peer: Peer<RoleClient>,
    secrets: Secrets,
}

impl McpTool {
    pub(super) fn new(
        server: Arc<str>,
        tool: Tool,
        peer: Peer<RoleClient>,
        secrets: Secrets,
    ) -> Self {
        let name = format!("{server}__{}", tool.name);
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        name.truncate(MAX_NAME);
        Self {
            name,
            server,
            tool,
            peer,
            secrets,
        }
    }

    pub(super) fn add_suffix(&mut self, number: usize) {
        self.name = format!("{}_{number}", self.name);
    }

    /// A name for the model, `server__tool`: letters, digits, `_` and `-`, and no other tool's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tool does, in the server's words.
    pub fn description(&self) -> &str {
        self.tool.description.as_deref().unwrap_or_default()
    }

    /// The JSON Schema of its arguments.
    pub fn input_schema(&self) -> &Map<String, Value> {
        &self.tool.input_schema
    }

    /// Calls the tool. Dropping the future tells the server to stop, so wrap it in
    /// `Turn::until_cancelled` and a timeout.
    ///
    /// The values of the server's variables and headers are hidden in the output.
    ///
    /// # Errors
    ///
    /// If `arguments` is no object, or the server refuses the call or has gone. A tool that ran and
    /// failed gives an output with [`is_error`](ToolOutput::is_error).
    pub async fn call(&self, arguments: Value) -> Result<ToolOutput> {
        let Value::Object(arguments) = arguments else {
            return Err(Error::failed("The arguments are not a JSON object"));
        };
        let request = CallToolRequestParams::new(self.tool.name.clone()).with_arguments(arguments);
        let result = self.peer.call_tool(request).await.map_err(|error| {
            let reason = self.secrets.explain(&error);
            Error::failed(format!("The MCP server {} failed: {reason}", self.server))
        })?;
        let mut output = serde_json::to_value(result)?;
        self.secrets.hide_within(&mut output);
        Ok(serde_json::from_value(output)?)
    }
}

impl fmt::Debug for McpTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpTool")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
