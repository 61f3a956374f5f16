//! What the protocol has not made stable yet, served on purpose.

use acp_types::{Notification, Request};
use serde_json::Value;

use super::Server;
use crate::method::is_stable;
use crate::{Agent, Extension, ExtensionNotification};

/// Drafts. They change, and some are withdrawn, so the library has no types for them and keeps none
/// of their rules.
impl<A: Agent> Server<A> {
    /// Like [`extension`](Self::extension), for a method that a draft of the protocol defines.
    ///
    /// ```
    /// use acp_agent::{Extension, Request, Server, serde_json::{Value, json}};
    ///
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// #[serde(rename_all = "camelCase")]
    /// struct SetTitle {
    ///     session_id: acp_agent::v1::SessionId,
    ///     title: String,
    /// }
    ///
    /// impl Request for SetTitle {
    ///     const METHOD: &'static str = "session/set_title";
    ///     type Response = Value;
    /// }
    ///
    /// fn with_titles<A: Extension<SetTitle>>(server: Server<A>) -> Server<A> {
    ///     server.draft::<SetTitle>().advertise_draft("sessionCapabilities.title", json!({}))
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// If the method is a stable one, or is registered already.
    #[track_caller]
    pub fn draft<R: Request>(self) -> Self
    where
        A: Extension<R>,
    {
        assert_draft(R::METHOD);
        self.add_request::<R>()
    }

    /// Like [`draft`](Self::draft), for a notification.
    ///
    /// # Panics
    ///
    /// If the method is a stable one, or is registered already.
    #[track_caller]
    pub fn draft_notification<N: Notification>(self) -> Self
    where
        A: ExtensionNotification<N>,
    {
        assert_draft(N::METHOD);
        self.add_notification::<N>()
    }

    /// Puts `value` into the agent's capabilities, at a `path` whose keys are joined by dots.
    pub fn advertise_draft(mut self, path: impl Into<String>, value: Value) -> Self {
        self.routes().optional.drafts.push((path.into(), value));
        self
    }

    /// Takes MCP servers that the client itself serves, over this connection. They come as
    /// [`McpServer::Unknown`](crate::v1::McpServer::Unknown) with the tag `acp`, and are called with
    /// the draft request `mcp/message`: see [`request_draft`](crate::ClientConnection::request_draft).
    pub fn accept_mcp_acp(mut self) -> Self {
        self.routes().accepts.mcp_acp = true;
        self.advertise_draft("mcpCapabilities.acp", true.into())
    }

    /// Also speaks version 2 of the protocol, to a client that offers it.
    ///
    /// **Version 2 has no files and no terminals of the client's.** For such a client,
    /// [`Turn::read_text_file`], [`Turn::write_text_file`] and [`Turn::terminal`] fail with
    /// [`ErrorKind::Unsupported`], where without this call it would have fallen back to version 1.
    /// All else works unchanged, and a dismissed permission is [`ErrorKind::Rejected`].
    ///
    /// Without a store, a prompt's idempotency key is known only while its session is open, and an
    /// agent that can neither load nor resume offers only its open sessions. Without
    /// [`logout`](Self::logout), a logout fails while the agent has saved credentials.
    ///
    /// Version 2 is a preview. What goes over the wire follows it as it changes, and is outside this
    /// crate's promise of compatibility.
    ///
    /// [`Turn::read_text_file`]: crate::Turn::read_text_file
    /// [`Turn::write_text_file`]: crate::Turn::write_text_file
    /// [`Turn::terminal`]: crate::Turn::terminal
    /// [`ErrorKind::Unsupported`]: crate::ErrorKind::Unsupported
    /// [`ErrorKind::Rejected`]: crate::ErrorKind::Rejected
    #[cfg(feature = "unstable-v2")]
    pub fn unstable_v2(mut self) -> Self {
        self.service.v2 = Some(&crate::link::V2);
        self
    }
}

#[track_caller]
fn assert_draft(method: &str) {
    assert!(
        !is_stable(method),
        "`{method}` is no draft; the library serves it"
    );
}
