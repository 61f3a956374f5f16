//! Opens sockets: straight or through a proxy, with or without TLS.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use crate::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub(super) struct Dialer {
    #[cfg(feature = "rustls-0_23")]
    pub(super) tls: Option<std::sync::Arc<crate::rustls::ClientConfig>>,
}

pub(super) fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(super) fn is_loopback(uri: &Uri) -> bool {
    let address = host(uri).parse::<IpAddr>();
    host(uri).eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

impl Dialer {
    async fn dial(self, uri: Uri) -> Result<Socket, Failure> {
        if uri.scheme_str() == Some("http") {
            let io = Box::new(tcp(&uri).await?);
            return Ok(Socket { io, is_h2: false });
        }
        #[cfg(feature = "rustls-0_23")]
        if let Some(config) = self.tls {
            return tls(config, &uri).await;
        }
        let message =
            "this URL needs TLS: give `Remote::tls` a configuration (feature `rustls-0_23`)";
        Err(Failure::new(ErrorKind::InvalidInput, message))
    }
}

async fn tcp(uri: &Uri) -> Result<TokioIo<TcpStream>, Failure> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let unreachable = |route: &str, error: &(dyn std::error::Error + 'static)| {
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let message = format!(
            "cannot reach {authority}{route}: {}",
            Failure::from_error(error)
        );
        Failure::new(ErrorKind::ConnectionRefused, message)
    };
    let proxy = (!is_loopback(uri)).then(|| Matcher::from_env().intercept(uri));
    let Some(proxy) = proxy.flatten() else {
        let socket = connector.call(uri.clone()).await;
        return socket.map_err(|error| unreachable("", &error));
    };
    if proxy.uri().scheme_str() != Some("http") {
        let message = "the proxy that the environment names is not an http:// one";
        return Err(Failure::new(ErrorKind::InvalidInput, message));
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let socket = tunnel.call(uri.clone()).await;
    socket.map_err(|error| unreachable(" through the proxy", &error))
}

#[cfg(feature = "rustls-0_23")]
async fn tls(
    config: std::sync::Arc<crate::rustls::ClientConfig>,
    uri: &Uri,
) -> Result<Socket, Failure> {
    let failed = |kind, error: &dyn std::error::Error| {
        Failure::new(kind, format!("TLS with {} failed: {error}", host(uri)))
    };
    let name = crate::rustls::pki_types::ServerName::try_from(host(uri).to_owned())
        .map_err(|error| failed(ErrorKind::InvalidInput, &error))?;
    let socket = tcp(uri).await?.into_inner();
    let connector = tokio_rustls::TlsConnector::from(config);
    // rustls reports a bad certificate, and a server without TLS, as invalid data.
    let socket = connector
        .connect(name, socket)
        .await
        .map_err(|error| match error.kind() {
            ErrorKind::InvalidData => failed(ErrorKind::InvalidInput, &error),
            _ => failed(ErrorKind::ConnectionAborted, &error),
        })?;
    Ok(Socket {
        is_h2: socket.get_ref().1.alpn_protocol() == Some(b"h2"),
        io: Box::new(TokioIo::new(socket)),
    })
}

impl Service<Uri> for Dialer {
    type Response = Socket;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Socket, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().dial(uri))
    }
}

trait Io: Read + Write + Unpin + Send {}
impl<T: Read + Write + Unpin + Send> Io for T {}

pub(super) struct Socket {
    io: Box<dyn Io>,
    is_h2: bool,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        match self.is_h2 {
            true => Connected::new().negotiated_h2(),
            false => Connected::new(),
        }
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl Write for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
