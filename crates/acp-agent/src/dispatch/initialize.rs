//! `initialize`: the version, and capabilities read off what was registered.

use acp_peer::IncomingRequest;
use acp_types::{ErrorCode, RpcError, v1};

use super::Dispatcher;
use crate::ClientConnection;
use crate::routes::Routes;

const VERSION: v1::ProtocolVersion = v1::ProtocolVersion::V1;

/// An `initialize` in progress, as [`Server::on_initialize`](crate::Server::on_initialize) sees it.
#[derive(Debug)]
pub struct Handshake<'a> {
    client: &'a ClientConnection,
    response: &'a mut v1::InitializeResponse,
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

impl Dispatcher {
    pub(super) fn initialize(
        &mut self,
        request: &IncomingRequest<'_>,
    ) -> Result<v1::InitializeResponse, RpcError> {
        // A client that offered another version may try again with the one that it was told.
        let agreed =
            |client: &ClientConnection| client.initialization().protocol_version == VERSION;
        if self.client.as_ref().is_some_and(agreed) {
            let message = "The connection is already initialized";
            return Err(RpcError::new(ErrorCode::INVALID_REQUEST, message));
        }
        let (routes, table) = (self.routes.clone(), self.table.clone());
        let client = ClientConnection::new(self.peer.clone(), routes, table, request.params()?);

        let mut response = v1::InitializeResponse::new(VERSION);
        response.agent_info = Some(self.routes.info.clone());
        response.agent_capabilities = capabilities(&self.routes);
        if let Some(sign_in) = &self.routes.optional.sign_in {
            let terminal = client.capabilities().auth.terminal;
            let listed =
                |m: &&v1::AuthMethod| terminal || !matches!(m, v1::AuthMethod::Terminal(_));
            response.auth_methods = sign_in.methods.iter().filter(listed).cloned().collect();
        }
        if let Some(hook) = &self.routes.optional.on_initialize {
            let (client, response) = (&client, &mut response);
            hook(&mut Handshake { client, response });
        }
        self.client = Some(client);
        Ok(response)
    }
}

fn capabilities(routes: &Routes) -> v1::AgentCapabilities {
    fn on<T: Default>(registered: bool) -> Option<T> {
        registered.then(T::default)
    }
    let (accepts, optional) = (routes.accepts, &routes.optional);
    let mut all = v1::AgentCapabilities::default();
    all.load_session = optional.load.is_some();
    all.prompt_capabilities.image = accepts.images;
    all.prompt_capabilities.audio = accepts.audio;
    all.prompt_capabilities.embedded_context = accepts.embedded_context;
    all.mcp_capabilities.http = accepts.mcp_http;
    all.mcp_capabilities.sse = accepts.mcp_sse;
    all.auth.logout = on(optional.logout.is_some());

    let session = &mut all.session_capabilities;
    session.resume = on(optional.resume.is_some());
    session.list = on(optional.list.is_some());
    session.close = on(optional.close.is_some());
    session.delete = on(optional.delete.is_some());
    session.additional_directories = on(accepts.additional_directories);
    session.system_prompt = on(accepts.system_prompt);
    if accepts.system_prompt_override {
        let system_prompt = session.system_prompt.get_or_insert_default();
        system_prompt.mode.get_or_insert_default().r#override = on(true);
    }
    all
}
