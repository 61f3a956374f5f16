//! The draft method `mcp/message`, which carries one MCP request from the agent to the client.

use acp_types::{Request, v1::SessionId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct McpMessage {
    pub(crate) server_id: String,
    pub(crate) request_id: String,
    pub(crate) method: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) params: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session_id: Option<SessionId>,
}

impl Request for McpMessage {
    const METHOD: &'static str = "mcp/message";
    /// `{"result": …}` or `{"error": …}`: an error of MCP is a success of ACP.
    type Response = serde_json::Map<String, Value>;
}
