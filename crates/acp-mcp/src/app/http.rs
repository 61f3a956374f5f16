//! The way by Streamable HTTP on loopback.

use std::{convert::Infallible, io, sync::Arc};

use acp_types::v1::{McpServer, McpServerHttp};
use http_body_util::{BodyExt, Full};
use hyper::header::AUTHORIZATION;
use hyper::{
    Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpStream;

use super::listener::{TOKEN_TIMEOUT, listen};
use super::offer::Offer;

/// The limit that the other ways have.
const MAX_REQUEST: usize = 16 << 20;

pub(super) fn open(offer: &Arc<Offer>) -> io::Result<McpServer> {
    let port = listen(offer, serve)?;
    let mut server = McpServerHttp::new(&*offer.name, format!("http://127.0.0.1:{port}/mcp"));
    server.headers = vec![("Authorization", format!("Bearer {}", offer.token)).into()];
    Ok(server.into())
}

async fn serve(offer: Arc<Offer>, stream: TcpStream) {
    // Every request stands alone, and none may come from a web page.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_REQUEST)
        .enforce_origin_validation();
    let handler = offer.clone();
    let mcp = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let (offer, mcp) = (&offer, &mcp);
    let answer = move |request: Request<Incoming>| async move {
        let given = request
            .headers()
            .get(AUTHORIZATION)
            .and_then(|it| it.to_str().ok()?.split_once(' '));
        if given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && offer.admits(token.as_bytes())
        }) {
            return Ok::<_, Infallible>(mcp.handle(request).await);
        }
        let mut refusal = Response::new(Full::from("This needs the session's token").boxed());
        *refusal.status_mut() = StatusCode::UNAUTHORIZED;
        Ok(refusal)
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(TOKEN_TIMEOUT);
    // A connection that breaks is the agent's to open again.
    let _ = http
        .serve_connection(TokioIo::new(stream), service_fn(answer))
        .await;
}
