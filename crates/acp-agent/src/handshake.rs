//! What the agent's hook sees of `initialize`.

use acp_types::v1;

use crate::ClientConnection;

/// An `initialize` in progress, as [`Server::on_initialize`](crate::Server::on_initialize) sees it.
#[derive(Debug)]
pub struct Handshake<'a> {
    pub(crate) client: &'a ClientConnection,
    pub(crate) response: &'a mut v1::InitializeResponse,
}

impl Handshake<'_> {
    /// The client and its offer.
    pub fn client(&self) -> &ClientConnection {
        self.client
    }

    /// The response's `_meta`.
    pub fn meta(&mut self) -> &mut v1::Meta {
        self.response.meta.get_or_insert_default()
    }

    /// The `_meta` of the agent's capabilities, where extensions are announced.
    pub fn capabilities_meta(&mut self) -> &mut v1::Meta {
        let capabilities = &mut self.response.agent_capabilities;
        capabilities.meta.get_or_insert_default()
    }
}
