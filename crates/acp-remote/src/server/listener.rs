//! A small HTTP server, for programs that have none of their own.

use std::collections::VecDeque;
use std::future::{pending, ready};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use http::StatusCode;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, ToSocketAddrs, lookup_host};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tower_service::Service;

use super::body::Refusal;
use super::endpoint::{Admitted, Endpoint};
use crate::pulse::{Pulse, Watched, Writes};

const PATH: &str = "/acp";
/// How long a socket may stay without good credentials, and how many may. The oldest makes room.
const STRANGER_TIME: Duration = Duration::from_secs(10);
const STRANGERS: usize = 1024;
const HEADER_BYTES: usize = 64 << 10;

/// Serves an [`Endpoint`] at `/acp`, over HTTP/1.1 and HTTP/2.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    #[cfg(feature = "rustls-0_23")]
    tls: Option<tokio_rustls::TlsAcceptor>,
}

impl Listener {
    /// Listens on a loopback address, in plain text. Port 0 picks a free one.
    ///
    /// Any other address fails with `InvalidInput`, since tokens would cross the network readable.
    pub async fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        let addresses: Vec<_> = lookup_host(address).await?.collect();
        match addresses
            .iter()
            .find(|it| !it.ip().to_canonical().is_loopback())
        {
            None => Self::bind_plain_text(&*addresses).await,
            Some(address) => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{address} is not a loopback address: use TLS, or allow plain text"),
            )),
        }
    }

    /// Listens on any address, in plain text: for a private network behind a proxy that has TLS.
    pub async fn bind_plain_text(address: impl ToSocketAddrs) -> io::Result<Self> {
        let mut error = io::Error::new(io::ErrorKind::InvalidInput, "the name has no address");
        for address in lookup_host(address).await? {
            match listen(address) {
                Ok(listener) => return Ok(listener),
                Err(why) => {
                    error = io::Error::new(why.kind(), format!("cannot listen on {address}: {why}"))
                }
            }
        }
        Err(error)
    }

    /// Listens on any address, with TLS. A `config` that names no protocols offers HTTP/2 and 1.1.
    #[cfg(feature = "rustls-0_23")]
    pub async fn bind_tls(
        address: impl ToSocketAddrs,
        mut config: crate::rustls::ServerConfig,
    ) -> io::Result<Self> {
        if config.alpn_protocols.is_empty() {
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        }
        let mut listener = Self::bind_plain_text(address).await?;
        listener.tls = Some(std::sync::Arc::new(config).into());
        Ok(listener)
    }

    /// The address that was bound.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The endpoint's URL from this machine, such as `http://127.0.0.1:40123/acp`.
    pub fn url(&self) -> String {
        let mut address = self.address;
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        #[cfg(feature = "rustls-0_23")]
        if self.tls.is_some() {
            return format!("https://{address}{PATH}");
        }
        format!("http://{address}{PATH}")
    }

    /// Serves until [`Endpoint::shutdown`] has finished.
    pub async fn serve(self, endpoint: Endpoint) -> io::Result<()> {
        let mut sockets = JoinSet::new();
        let mut strangers: VecDeque<(Admitted, AbortHandle)> = VecDeque::new();
        let mut closed = pin!(closed(&endpoint));
        loop {
            let accepted = tokio::select! {
                () = &mut closed => break,
                Some(_) = sockets.join_next() => continue,
                accepted = self.socket.accept() => accepted,
            };
            match accepted {
                Ok((socket, _)) => {
                    let admitted = Admitted::default();
                    let task = self.spawn(&mut sockets, socket, endpoint.clone(), admitted.clone());
                    strangers.push_back((admitted, task));
                }
                // The client has gone already.
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most often the process is out of file descriptors, which passes.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    strangers.retain(|(admitted, task)| !admitted.get() && !task.is_finished());
                    strangers.pop_front().inspect(|(_, oldest)| oldest.abort());
                    sleep(Duration::from_millis(20)).await;
                }
            }
            if strangers.len() > STRANGERS {
                strangers.retain(|(admitted, task)| !admitted.get() && !task.is_finished());
            }
            if strangers.len() > STRANGERS {
                strangers.pop_front().inspect(|(_, oldest)| oldest.abort());
            }
        }
        drop(self);
        let flushed = async { while sockets.join_next().await.is_some() {} };
        let _ = timeout(Duration::from_secs(1), flushed).await;
        Ok(())
    }

    fn spawn(
        &self,
        tasks: &mut JoinSet<()>,
        socket: TcpStream,
        endpoint: Endpoint,
        admitted: Admitted,
    ) -> AbortHandle {
        let _ = socket.set_nodelay(true);
        #[cfg(feature = "rustls-0_23")]
        if let Some(tls) = self.tls.clone() {
            return tasks.spawn(async move {
                if let Ok(Ok(socket)) = timeout(STRANGER_TIME, tls.accept(socket)).await {
                    serve_socket(socket, endpoint, admitted).await;
                }
            });
        }
        tasks.spawn(serve_socket(socket, endpoint, admitted))
    }
}

fn listen(address: SocketAddr) -> io::Result<Listener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let socket = socket.listen(4096)?;
    Ok(Listener {
        address: socket.local_addr()?,
        socket,
        #[cfg(feature = "rustls-0_23")]
        tls: None,
    })
}

async fn closed(endpoint: &Endpoint) {
    let mut closed = endpoint.connections.closed.subscribe();
    let _ = closed.wait_for(|closed| *closed).await;
}

async fn serve_socket(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    endpoint: Endpoint,
    admitted: Admitted,
) {
    let service = service_fn({
        let (endpoint, admitted) = (endpoint.clone(), admitted.clone());
        move |mut request: http::Request<hyper::body::Incoming>| {
            if request.uri().path().trim_end_matches('/') != PATH {
                let refusal =
                    Refusal::new(StatusCode::NOT_FOUND, format!("the agent is at {PATH}"));
                return ready(Ok(refusal.into_response())).boxed();
            }
            request.extensions_mut().insert(admitted.clone());
            endpoint.clone().call(request)
        }
    });
    let pulse = Pulse::new();
    let socket = TokioIo::new(Watched::new(socket, pulse.clone(), Writes::All));
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(HEADER_BYTES);
    builder.http2().max_header_list_size(HEADER_BYTES as u32);
    // Each session's stream may share this socket with the connection's and with a POST.
    let limits = &endpoint.settings.limits;
    let streams = u32::try_from(limits.streams).unwrap_or(u32::MAX);
    builder
        .http2()
        .max_concurrent_streams(streams.saturating_add(64));
    let mut connection = pin!(builder.serve_connection_with_upgrades(socket, service));

    let stranger = async {
        sleep(STRANGER_TIME).await;
        if admitted.get() {
            pending::<()>().await;
        }
    };
    // The longest that a socket in use carries nothing is the wait for `initialize`.
    let idle = limits
        .initialize_timeout
        .max(limits.resume_grace)
        .saturating_add(limits.silence);
    tokio::select! {
        _ = connection.as_mut() => return,
        () = stranger => return,
        () = pulse.silent(idle) => return,
        () = closed(&endpoint) => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = connection.await;
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listener").field(&self.url()).finish()
    }
}
