//! The settings of a remote agent.

use std::sync::Arc;
use std::{fmt, io};

use acp_peer::Transport;
use http::{HeaderName, HeaderValue, Uri};

use super::dial;
use super::exchange::{Exchange, Target};
use super::link::{Link, LinkEvent, Observer};
use crate::{Limits, Token};

/// A remote agent, and how to reach it. Clones share their cookies.
///
/// Off loopback it goes through the proxy that `HTTPS_PROXY`, `HTTP_PROXY` or `ALL_PROXY` names,
/// unless `NO_PROXY` lists the host.
///
/// ```
/// # fn main() -> std::io::Result<()> {
/// use acp_remote::{Remote, Token};
///
/// let remote = Remote::new("ws://127.0.0.1:7000/acp")?.token(Token::new("secret")?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Remote {
    target: Target,
    allows_plain_text: bool,
    resumes: bool,
    observer: Option<Observer>,
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}

impl Remote {
    /// The agent at `url`: `ws` or `wss` for WebSocket, `http` or `https` for Streamable HTTP.
    /// Prefer WebSocket, which takes one socket.
    pub fn new(url: &str) -> io::Result<Self> {
        let hint = "a URL looks like wss://HOST/acp, with ws, wss, http or https";
        let uri: Uri = url
            .trim()
            .parse()
            .map_err(|why| invalid(format!("{why}: {hint}")))?;
        let scheme = uri.scheme_str().unwrap_or_default().to_ascii_lowercase();
        let (is_websocket, scheme) = match scheme.as_str() {
            "ws" => (true, "http"),
            "wss" => (true, "https"),
            scheme @ ("http" | "https") => (false, scheme),
            _ => return Err(invalid(hint)),
        };
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err(invalid(
                "a URL must not hold credentials: give a token instead",
            ));
        }
        let host = uri.host().unwrap_or_default();
        if host.is_empty() || authority != host && uri.port().is_none() {
            return Err(invalid(format!(
                "the host or the port is not valid: {hint}"
            )));
        }
        let mut parts = uri.into_parts();
        parts.scheme = scheme.parse().ok();
        let uri = Uri::from_parts(parts).map_err(|why| invalid(format!("{why}: {hint}")))?;
        Ok(Self {
            target: Target::new(uri, is_websocket),
            allows_plain_text: false,
            resumes: true,
            observer: None,
        })
    }

    /// Whether the URL is `wss` or `https`.
    pub fn is_tls(&self) -> bool {
        self.target.uri.scheme_str() == Some("https")
    }

    /// Sends `token` with every request.
    pub fn token(self, token: Token) -> Self {
        self.token_with(move || token.clone())
    }

    /// Asks `source` for the token of each request, so that it can be renewed. It must not block.
    pub fn token_with(mut self, source: impl Fn() -> Token + Send + Sync + 'static) -> Self {
        self.target.token = Some(Arc::new(source));
        self
    }

    /// Sends a header with every request.
    pub fn header(mut self, name: HeaderName, mut value: HeaderValue) -> Self {
        value.set_sensitive(true);
        self.target.headers.append(name, value);
        self
    }

    /// Allows `ws` and `http` off loopback, where the token and the conversation can be read.
    pub fn allow_plain_text(mut self) -> Self {
        self.allows_plain_text = true;
        self
    }

    /// Speaks HTTP/2 to an `http` URL. With `https`, the server picks the version.
    pub fn http2(mut self) -> Self {
        self.target.http2_only = true;
        self
    }

    /// Does not offer resuming, so that the server sees the plain transport of the RFD. This is for
    /// the harness, and no part of the API.
    #[doc(hidden)]
    pub fn without_resuming(mut self) -> Self {
        self.resumes = false;
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.target.limits = limits;
        self
    }

    /// Calls `observer` when the link goes down, is back or is lost. It must not block.
    /// This is for `acp-bridge`, and no part of the API: an app gets events from `acp-client`.
    #[doc(hidden)]
    pub fn on_link(mut self, observer: impl Fn(&LinkEvent) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// Uses `config` for `wss` and `https`.
    #[cfg(feature = "rustls-0_23")]
    pub fn tls(mut self, mut config: crate::rustls::ClientConfig) -> Self {
        let h2 = (!self.target.is_websocket).then(|| b"h2".to_vec());
        config.alpn_protocols = h2.into_iter().chain([b"http/1.1".to_vec()]).collect();
        self.target.dialer.tls = Some(Arc::new(config));
        self
    }

    /// Trusts the system's certificates, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`, with the
    /// cryptography of `provider`. For a URL without TLS it does nothing.
    #[cfg(feature = "rustls-0_23")]
    pub fn tls_with_system_roots(
        self,
        provider: crate::rustls::crypto::CryptoProvider,
    ) -> io::Result<Self> {
        use crate::rustls::{ClientConfig, RootCertStore};
        if !self.is_tls() {
            return Ok(self);
        }
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let why = found
                .errors
                .first()
                .map_or_else(|| "set SSL_CERT_FILE".into(), ToString::to_string);
            return Err(invalid(format!("no certificate is trusted: {why}")));
        }
        let config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|why| invalid(why.to_string()))?;
        Ok(self.tls(config.with_root_certificates(roots).with_no_client_auth()))
    }

    /// Opens a connection. If its socket is cut, the transport dials again by itself. When it
    /// gives up, reading and writing fail with the reason.
    ///
    /// Over HTTP it is the first message that reaches the server, so a refusal shows only then.
    ///
    /// # Errors
    ///
    /// `PermissionDenied` if the credentials are refused, and `InvalidInput` if the settings
    /// cannot work, as with a certificate that is not trusted. Dialling again helps with neither.
    pub fn connect(&self) -> impl Future<Output = io::Result<Transport>> + Send + use<> {
        self.clone().open()
    }

    /// Sends one request on a socket of its own. This is for the harness, and no part of the API.
    #[doc(hidden)]
    pub async fn send_raw(
        &self,
        method: http::Method,
        headers: http::HeaderMap,
        body: bytes::Bytes,
    ) -> io::Result<http::Response<hyper::body::Incoming>> {
        self.check_plain_text()?;
        let exchange = Exchange::new(&Arc::new(self.target.clone()), self.target.limits.silence);
        Ok(exchange.send(method, headers, body).await?)
    }

    /// Whether the URL names this machine. This is for the harness, and no part of the API.
    #[doc(hidden)]
    pub fn is_loopback(&self) -> bool {
        dial::is_loopback(&self.target.uri)
    }

    fn check_plain_text(&self) -> io::Result<()> {
        if !self.is_tls() && !self.allows_plain_text && !self.is_loopback() {
            return Err(invalid(format!(
                "{} is not a loopback address: use wss or https, or allow plain text",
                dial::host(&self.target.uri)
            )));
        }
        Ok(())
    }

    async fn open(self) -> io::Result<Transport> {
        self.check_plain_text()?;
        let is_websocket = self.target.is_websocket;
        let mut link = Link::new(Arc::new(self.target), self.resumes, self.observer);
        let opened = match is_websocket {
            true => Some(link.open_websocket().await?),
            false => None,
        };
        let (input, output) = link.pipe.halves();
        let mut transport = Transport::io(input, output);
        transport.outage = Some(link.outage.subscribe());
        tokio::spawn(link.run(opened));
        Ok(transport)
    }
}

/// The query is left out, since some servers take a secret there.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("host", &self.target.uri.authority())
            .field("path", &self.target.uri.path())
            .field("websocket", &self.target.is_websocket)
            .field("tls", &self.is_tls())
            .finish_non_exhaustive()
    }
}
