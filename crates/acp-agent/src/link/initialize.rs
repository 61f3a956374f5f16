//! `initialize`: the version, and capabilities read off what was registered.

use acp_peer::IncomingRequest;
use acp_types::{Request, RpcError, sharing, v1};
use serde_json::{Value, json};

use super::gate;
use super::requests::{Method, Serve};
use crate::client::Connection;
use crate::routes::{Accepts, Routes};
use crate::{ClientConnection, Handshake};

/// A later version of the protocol. Only a server that asks for it links its code.
pub(crate) struct Dialect {
    /// The offer as the agent's author sees it, if this is the version to answer it with.
    pub(super) offer: fn(&IncomingRequest<'_>) -> Result<Option<v1::InitializeRequest>, RpcError>,
    /// Rewrites the response of version 1.
    pub(super) welcome: fn(Value) -> Value,
    pub(super) route: Serve,
}

/// Agrees on a version, and gives the client and the response. `earlier` is what was agreed before.
pub(super) fn answer(
    connection: &Connection,
    routes: &Routes,
    methods: &[Method],
    v2: Option<&Dialect>,
    earlier: Option<&ClientConnection>,
    request: &IncomingRequest<'_>,
) -> Result<(ClientConnection, Value), RpcError> {
    gate::kept(request.weight()).map_err(|refusal| refusal.to_answer())?;
    if let Some(v2) = v2
        && let Some(offer) = (v2.offer)(request)?
    {
        let client = ClientConnection::new(connection.clone(), offer, true);
        let response = (v2.welcome)(response(routes, methods, &client));
        return Ok((client, response));
    }
    // A client that offered another version may try again with the one that it was told.
    if earlier.is_some_and(|it| it.initialization().protocol_version == v1::ProtocolVersion::V1) {
        return Err(repeated());
    }
    let client = ClientConnection::new(connection.clone(), request.params()?, false);
    let response = response(routes, methods, &client);
    Ok((client, response))
}

pub(super) fn repeated() -> RpcError {
    RpcError::invalid_request("The connection is already initialized")
}

/// The response in version 1.
fn response(routes: &Routes, methods: &[Method], client: &ClientConnection) -> Value {
    let mut response = v1::InitializeResponse::new(v1::ProtocolVersion::V1);
    response.agent_info = Some(routes.info.clone());
    response.agent_capabilities = capabilities(routes.accepts, methods, client.table().is_shared());
    if let Some(sign_in) = &routes.optional.sign_in {
        let terminal = client.capabilities().auth.terminal;
        let listed = |m: &&v1::AuthMethod| terminal || !matches!(m, v1::AuthMethod::Terminal(_));
        response.auth_methods = sign_in.methods.iter().filter(listed).cloned().collect();
    }
    if let Some(hook) = &routes.optional.on_initialize {
        let response = &mut response;
        hook(&mut Handshake { client, response });
    }
    let mut response = json!(response);
    for (path, value) in &routes.optional.drafts {
        let mut place = &mut response["agentCapabilities"];
        for key in path.split('.') {
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[key];
        }
        place.clone_from(value);
    }
    response
}

fn capabilities(accepts: Accepts, methods: &[Method], is_shared: bool) -> v1::AgentCapabilities {
    fn on<T: Default>(registered: bool) -> Option<T> {
        registered.then(T::default)
    }
    let has = |name| Method::find(methods, name).is_some();
    let mut all = v1::AgentCapabilities::default();
    all.load_session = has(v1::LoadSessionRequest::METHOD);
    all.prompt_capabilities.image = accepts.images;
    all.prompt_capabilities.audio = accepts.audio;
    all.prompt_capabilities.embedded_context = accepts.embedded_context;
    all.mcp_capabilities.http = accepts.mcp_http;
    all.mcp_capabilities.sse = accepts.mcp_sse;
    all.auth.logout = on(has(v1::LogoutRequest::METHOD));
    if is_shared {
        sharing::announce(&mut all);
    }

    let session = &mut all.session_capabilities;
    session.resume = on(has(v1::ResumeSessionRequest::METHOD));
    session.list = on(has(v1::ListSessionsRequest::METHOD));
    session.close = on(has(v1::CloseSessionRequest::METHOD));
    session.delete = on(has(v1::DeleteSessionRequest::METHOD));
    session.additional_directories = on(accepts.additional_directories);
    session.system_prompt = on(accepts.system_prompt);
    if accepts.system_prompt_override {
        let system_prompt = session.system_prompt.get_or_insert_default();
        system_prompt.mode.get_or_insert_default().r#override = on(true);
    }
    all
}
