//! A server inside the client, reached over the ACP connection itself.

use std::collections::HashMap;

use acp_agent::{SessionHandle, unique_id};
use acp_types::v1::McpServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::{RoleClient, transport::Transport};
use serde_json::{Value, json};
use tokio::task::{AbortHandle, JoinSet};

use crate::message::McpMessage;

pub(super) struct OverAcp {
    session: SessionHandle,
    server_id: String,
    calls: JoinSet<(RequestId, ServerJsonRpcMessage)>,
    by_id: HashMap<RequestId, AbortHandle>,
}

impl OverAcp {
    pub(super) fn new(session: &SessionHandle, server: &McpServer) -> Option<Self> {
        let server = json!(server);
        let server_id = server["serverId"]
            .as_str()
            .filter(|_| server["type"] == "acp")?;
        Some(Self {
            session: session.clone(),
            server_id: server_id.to_owned(),
            calls: JoinSet::new(),
            by_id: HashMap::new(),
        })
    }

    fn start(&mut self, id: RequestId, mut request: Value) {
        let method = request["method"].as_str().unwrap_or_default().to_owned();
        let message = McpMessage {
            server_id: self.server_id.clone(),
            request_id: unique_id(),
            // Discovery and listing come before the client has heard of the session.
            session_id: (method == "tools/call").then(|| self.session.id().clone()),
            params: request.get_mut("params").map(Value::take),
            method,
        };
        let (client, key) = (self.session.client().clone(), id.clone());
        let call = self.calls.spawn(async move {
            let response = client
                .request_draft(message)
                .await
                .map_err(|error| error.to_string());
            let response = response.and_then(|mut response| {
                response.extend([("jsonrpc".into(), json!("2.0")), ("id".into(), json!(id))]);
                serde_json::from_value(response.into())
                    .map_err(|_| "the client's answer is not MCP".into())
            });
            let failed = |reason| {
                ServerJsonRpcMessage::error(
                    ErrorData::internal_error(reason, None),
                    Some(id.clone()),
                )
            };
            (id.clone(), response.unwrap_or_else(failed))
        });
        self.by_id.insert(key, call);
    }
}

impl Transport<RoleClient> for OverAcp {
    type Error = std::convert::Infallible;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        let message = json!(message);
        let id_at = |value: &Value| serde_json::from_value::<RequestId>(value.clone()).ok();
        if message["method"] == "notifications/cancelled" {
            // Dropping an ACP call sends `$/cancel_request`.
            let call = id_at(&message["params"]["requestId"]).and_then(|id| self.by_id.remove(&id));
            call.inspect(AbortHandle::abort);
        } else if let (Some(id), true) = (id_at(&message["id"]), message["method"].is_string()) {
            self.start(id, message);
        }
        std::future::ready(Ok(()))
    }

    /// `rmcp` drops this future in order to send, and then calls it anew, so it need not wake.
    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match self.calls.join_next().await {
                Some(Ok((id, response))) => {
                    self.by_id.remove(&id);
                    return Some(response);
                }
                Some(Err(_aborted)) => {}
                None => std::future::pending().await,
            }
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        self.calls.abort_all();
        Ok(())
    }
}
