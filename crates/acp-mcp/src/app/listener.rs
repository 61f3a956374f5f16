//! A loopback port that lasts as long as one offer.

use std::net::Ipv4Addr;
use std::{io, sync::Arc, time::Duration};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::offer::Offer;

/// How long a connection may take to show its token.
pub(super) const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
/// Further connections are closed at once.
const MAX_CONNECTIONS: usize = 128;

/// Gives each connection to `serve`, and returns the port.
pub(super) fn listen<F>(
    offer: &Arc<Offer>,
    serve: impl Fn(Arc<Offer>, TcpStream) -> F + Send + 'static,
) -> io::Result<u16>
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let (listener, offer, ended) = (
        TcpListener::from_std(listener)?,
        offer.clone(),
        offer.setup.ended(),
    );
    let accepting = async move {
        let mut connections = JoinSet::new();
        loop {
            let accepted = listener.accept().await;
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok(_) if connections.len() >= MAX_CONNECTIONS => {}
                Ok((stream, _)) => drop(connections.spawn(serve(offer.clone(), stream))),
                // The app may be out of file descriptors for a moment.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    tokio::spawn(async {
        tokio::select! {
            () = ended => {}
            () = accepting => {}
        }
    });
    Ok(port)
}
