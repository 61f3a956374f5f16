//! The HTTP client for one server, and the Streamable HTTP transport on it.

use std::net::IpAddr;

use acp_types::v1::HttpHeader;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, StatusCode, Url, redirect};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::BoxError;

const MAX_REDIRECTS: usize = 10;

pub(super) fn streamable(
    url: &str,
    headers: &[HttpHeader],
) -> Result<StreamableHttpClientTransport<Client>, BoxError> {
    let (client, url) = client(url, headers)?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

pub(super) fn client(url: &str, headers: &[HttpHeader]) -> Result<(Client, Url), BoxError> {
    let url = Url::parse(url).map_err(|error| format!("its URL is not valid: {error}"))?;
    #[cfg(not(feature = "tls"))]
    if url.scheme() == "https" {
        return Err("the agent was built without the feature `tls` of acp-mcp".into());
    }
    // The client would panic.
    #[cfg(feature = "tls")]
    if rustls::crypto::CryptoProvider::get_default().is_none() {
        return Err("the agent has installed no rustls `CryptoProvider`".into());
    }

    let mut defaults = HeaderMap::new();
    for header in headers {
        let invalid = || format!("its header {:?} is not valid", header.name);
        let name = HeaderName::try_from(header.name.trim()).map_err(|_| invalid())?;
        let mut value = HeaderValue::try_from(header.value.trim()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        defaults.append(name, value);
    }
    // The headers must stay with this origin, and only these two statuses keep a request's body.
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let keeps_body = [
            StatusCode::TEMPORARY_REDIRECT,
            StatusCode::PERMANENT_REDIRECT,
        ]
        .contains(&attempt.status());
        match keeps_body
            && attempt.url().origin() == origin
            && attempt.previous().len() <= MAX_REDIRECTS
        {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    });
    let mut client = Client::builder()
        .default_headers(defaults)
        .redirect(redirects);
    if is_loopback(&url) {
        // A proxy cannot reach this machine's loopback, and would be shown the headers.
        client = client.no_proxy();
    }
    Ok((client.build()?, url))
}

fn is_loopback(url: &Url) -> bool {
    let host = url
        .host_str()
        .unwrap_or_default()
        .trim_matches(['[', ']', '.']);
    let is_local =
        |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host.parse().is_ok_and(is_local) || host.rsplit('.').next() == Some("localhost")
}
