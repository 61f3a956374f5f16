//! The app's own tools, for any agent.

mod http;
mod listener;
mod offer;
mod over_acp;
mod relay;
mod tool;

use std::fmt;
use std::sync::{Arc, Mutex};

use acp_client::{Connector, Session, SessionSetup};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{ToolOutput, lock, message::McpMessage};
use offer::Offer;
pub use offer::{OfferStatus, Way};
pub use relay::run_relay_if_asked;
use tool::AppTool;
pub use tool::{Caller, ToolResult};

/// Async functions of your app, which every session offers to its agent as an MCP server.
///
/// ```
/// use acp_client::Connector;
/// use acp_mcp::AppTools;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Lookup {
///     /// The ticket's number.
///     ticket: u32,
/// }
///
/// fn with_tools(connector: Connector) -> Connector {
///     let tools = AppTools::new("tracker").tool("lookup", "Reads a ticket", async |_, args: Lookup| {
///         Ok(format!("Ticket {} is open", args.ticket))
///     });
///     tools.offer_through(connector)
/// }
/// ```
///
/// Each session gets a server and a token of its own. They end with the session, and are made anew
/// when it is loaded, resumed or restored. A call's future is dropped when the agent cancels the
/// call, the user cancels the turn, or the session ends.
///
/// Clones share what they know of sessions.
#[derive(Clone)]
pub struct AppTools {
    name: String,
    tools: Vec<AppTool>,
    ways: Vec<Way>,
    /// One for each setup that has not ended, the newest last.
    offers: Arc<Mutex<Vec<Arc<Offer>>>>,
}

impl AppTools {
    /// An MCP server with no tools yet. Agents show `name` with each tool's.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            tools: Vec::new(),
            ways: vec![Way::Acp, Way::Http, Way::Stdio],
            offers: Arc::default(),
        }
    }

    /// Adds a tool. The model sees `description`, and the schema and doc comments of `A`.
    ///
    /// # Panics
    ///
    /// If `name` is taken, or is not 1 to 64 letters, digits, `_` and `-`, which is all that every
    /// model takes. Or if `A` is not a struct with named fields or a map.
    #[must_use]
    pub fn tool<A, F, R>(
        mut self,
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(Caller, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = ToolResult<R>> + Send + 'static,
        R: Into<ToolOutput>,
    {
        let name = name.into();
        let is_plain = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        assert!(
            is_plain && (1..=64).contains(&name.len()),
            "`{name}` is not 1 to 64 letters, digits, `_` and `-`"
        );
        assert!(
            self.tools.iter().all(|tool| tool.listing.name != name),
            "two tools are called `{name}`"
        );
        self.tools
            .push(AppTool::new(name, description.into(), function));
        self
    }

    /// Sets the ways that may be used, the best first. The default is ACP, HTTP, stdio.
    #[must_use]
    pub fn ways(mut self, ways: impl IntoIterator<Item = Way>) -> Self {
        self.ways = ways.into_iter().collect();
        self
    }

    /// Makes every session of `connector` offer the tools. A connector takes one `AppTools`.
    pub fn offer_through(&self, connector: Connector) -> Connector {
        let (this, offers) = (self.clone(), self.offers.clone());
        let tools = Arc::<[AppTool]>::from(self.tools.clone());
        let connector = connector.on_session_setup(move |setup| {
            this.offer(tools.clone(), setup);
            std::future::ready(Ok(()))
        });
        connector.extension(move |_, message: McpMessage| {
            let is_named = |offer: &&Arc<Offer>| offer.admits(message.server_id.as_bytes());
            let offer = lock(&offers).iter().find(is_named).cloned();
            over_acp::answer(offer, message)
        })
    }

    /// What has become of the tools in `session`, or `None` if it is not open.
    pub fn status(&self, session: &Session) -> Option<OfferStatus> {
        Some(self.offer_of(session)?.status.borrow().clone())
    }

    /// Waits until the agent of `session` has asked for the tools, which ACP itself never confirms.
    ///
    /// It gives the way, or `None` if there is none or the session ends first.
    pub async fn connected(&self, session: &Session) -> Option<Way> {
        let offer = self.offer_of(session)?;
        let mut status = offer.status.subscribe();
        tokio::select! {
            biased;
            settled = status.wait_for(|it| !matches!(it, OfferStatus::Offered(_))) => match *settled.ok()? {
                OfferStatus::Connected(way) => Some(way),
                _ => None,
            },
            () = offer.setup.ended() => None,
        }
    }

    fn offer_of(&self, session: &Session) -> Option<Arc<Offer>> {
        let offers = lock(&self.offers).clone();
        let key = session.context()?.key();
        offers
            .into_iter()
            .rfind(|offer| offer.setup.context().is_some_and(|it| it.key() == key))
    }

    fn offer(&self, tools: Arc<[AppTool]>, setup: SessionSetup) {
        let offer = Arc::new(Offer::new(self.name.clone(), tools, setup));
        let mut reasons = Vec::new();
        let opened = self.ways.iter().find_map(|&way| {
            let server = open(way, &offer)
                .map_err(|reason| reasons.push(reason))
                .ok()?;
            offer.setup.add_mcp_server(server);
            Some(OfferStatus::Offered(way))
        });
        reasons.dedup();
        offer
            .status
            .send_replace(opened.unwrap_or_else(|| OfferStatus::Unavailable(reasons.join("; "))));

        lock(&self.offers).push(offer.clone());
        let offers = self.offers.clone();
        tokio::spawn(async move {
            offer.setup.ended().await;
            lock(&offers).retain(|other| !Arc::ptr_eq(other, &offer));
        });
    }
}

fn open(way: Way, offer: &Arc<Offer>) -> Result<acp_types::v1::McpServer, String> {
    let takes = &offer.setup.agent().agent_capabilities.mcp_capabilities;
    let cannot_listen = |error| format!("cannot listen on loopback: {error}");
    match way {
        Way::Acp if takes.unknown.get("acp").is_some_and(|it| *it == true) => {
            Ok(over_acp::open(offer))
        }
        Way::Acp => Err("the agent takes no MCP over ACP".into()),
        _ if !offer.setup.is_local() => Err("the agent is not on this machine".into()),
        Way::Http if takes.http => http::open(offer).map_err(cannot_listen),
        Way::Http => Err("the agent takes no MCP over HTTP".into()),
        Way::Stdio if relay::is_available() => relay::open(offer).map_err(cannot_listen),
        Way::Stdio => Err("the app's `main` has not called `acp_mcp::run_relay_if_asked`".into()),
    }
}

impl fmt::Debug for AppTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools = Vec::from_iter(self.tools.iter().map(|tool| &tool.listing.name));
        f.debug_struct("AppTools")
            .field("name", &self.name)
            .field("tools", &tools)
            .finish_non_exhaustive()
    }
}
