//! The MCP server that one setup of one session gets, whichever way leads to it.

use std::sync::Arc;

use acp_client::{Context, SessionSetup};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorData, Implementation,
};
use rmcp::model::{ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig};
use rmcp::{RoleServer, ServerHandler, service::RequestContext};
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, watch};

use super::tool::{AppTool, Caller};
use crate::ToolOutput;

/// How many of a session's calls may run at once.
const MAX_CALLS: usize = 64;

/// How an agent reaches the app's tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Way {
    /// Over the ACP connection itself. It is a draft of the protocol, and the only way that reaches
    /// an agent on another machine.
    Acp,
    /// By HTTP on a loopback port, with a token.
    Http,
    /// Through a relay that the agent starts: see [`run_relay_if_asked`](crate::run_relay_if_asked).
    Stdio,
}

/// What has become of the tools in one session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OfferStatus {
    /// No way leads from this agent to the app, for the reason given. The session works without.
    Unavailable(String),
    /// The agent has been told of the tools, and has not asked for them yet. Some agents connect
    /// only at the first prompt.
    Offered(Way),
    /// The agent has listed or called the tools.
    Connected(Way),
}

pub(super) struct Offer {
    pub(super) name: String,
    /// The server's id over ACP, and its password on the other ways.
    pub(super) token: String,
    pub(super) setup: SessionSetup,
    pub(super) status: watch::Sender<OfferStatus>,
    tools: Arc<[AppTool]>,
    calls: Semaphore,
}

impl Offer {
    pub(super) fn new(name: String, tools: Arc<[AppTool]>, setup: SessionSetup) -> Self {
        let mut random = [0; 16];
        getrandom::fill(&mut random).expect("the system gives random bytes");
        Self {
            name,
            token: format!("{:032x}", u128::from_ne_bytes(random)),
            setup,
            status: watch::Sender::new(OfferStatus::Unavailable(String::new())),
            tools,
            calls: Semaphore::new(MAX_CALLS),
        }
    }

    pub(super) fn admits(&self, token: &[u8]) -> bool {
        self.token.as_bytes().ct_eq(token).into()
    }

    fn note_connected(&self) {
        self.status.send_modify(|status| {
            if let OfferStatus::Offered(way) = status {
                *status = OfferStatus::Connected(*way);
            }
        });
    }
}

impl ServerHandler for Offer {
    fn get_info(&self) -> ServerConfig {
        let info = Implementation::new(self.name.clone(), env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(info)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.note_connected();
        let listings = self.tools.iter().map(|tool| tool.listing.clone());
        Ok(ListToolsResult::with_all_items(listings.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.note_connected();
        let tool = self
            .tools
            .iter()
            .find(|tool| tool.listing.name == request.name);
        let tool = tool.ok_or_else(|| ErrorData::invalid_params("There is no such tool", None))?;
        let too_many =
            |_| ErrorData::invalid_request(format!("{MAX_CALLS} calls are running already"), None);
        let _slot = self.calls.try_acquire().map_err(too_many)?;

        let session = self.setup.context();
        let turn_cancelled = session.as_ref().map(Context::turn_cancelled);
        let turn_cancelled = async {
            match turn_cancelled {
                Some(cancelled) => cancelled.await,
                None => std::future::pending().await,
            }
        };
        let result = tokio::select! {
            biased;
            () = self.setup.ended() => Err("The session has ended".into()),
            () = turn_cancelled => Err("The user cancelled the turn".into()),
            () = context.ct.cancelled() => Err("The call was cancelled".into()),
            result = tool.call(Caller(session), request.arguments.unwrap_or_default()) => result,
        };
        let output = result.unwrap_or_else(|error| ToolOutput {
            is_error: true,
            ..error.to_string().into()
        });
        let result =
            serde_json::to_value(output).and_then(serde_json::from_value::<CallToolResult>);
        let not_mcp =
            |_| ErrorData::internal_error("The tool returned a block that MCP lacks", None);
        Ok(result.map_err(not_mcp)?.into())
    }
}
