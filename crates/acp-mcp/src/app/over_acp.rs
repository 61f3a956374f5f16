//! The way over the ACP connection: each `mcp/message` request is one MCP request.

use std::sync::Arc;

use acp_types::{ErrorCode, RpcError, UnknownVariant, v1::McpServer};
use rmcp::model::JsonRpcMessage;
use rmcp::{RoleServer, service::serve_directly, transport::OneshotTransport};
use serde_json::{Map, Value, json};

use super::offer::Offer;
use crate::message::McpMessage;

const NO_SUCH_SERVER: ErrorCode = ErrorCode::new(-33001);
const BACKEND_FAILED: ErrorCode = ErrorCode::new(-33002);

pub(super) fn open(offer: &Offer) -> McpServer {
    let server = UnknownVariant::new("acp").field("name", &*offer.name);
    McpServer::Unknown(server.field("serverId", &*offer.token))
}

/// Dropping the future, as `$/cancel_request` does, stops the call.
pub(super) async fn answer(
    offer: Option<Arc<Offer>>,
    message: McpMessage,
) -> Result<Map<String, Value>, RpcError> {
    let offer = offer.ok_or_else(|| {
        RpcError::new(
            NO_SUCH_SERVER,
            "There is no such MCP server; its session may have ended",
        )
    })?;
    let mut request = json!({"jsonrpc": "2.0", "id": message.request_id, "method": message.method});
    if let Some(params) = message.params {
        request["params"] = params;
    }
    let Ok(request @ JsonRpcMessage::Request(_)) = serde_json::from_value(request) else {
        return Err(RpcError::invalid_params(
            "`params` is not that of an MCP request",
        ));
    };
    let (transport, mut replies) = OneshotTransport::<RoleServer>::new(request);
    let _service = serve_directly(offer, transport, None);
    while let Some(reply) = replies.recv().await {
        if let Value::Object(mut reply) = json!(reply) {
            reply.retain(|key, _| key == "result" || key == "error");
            if !reply.is_empty() {
                return Ok(reply);
            }
        }
    }
    Err(RpcError::new(
        BACKEND_FAILED,
        "The MCP server gave no answer",
    ))
}
