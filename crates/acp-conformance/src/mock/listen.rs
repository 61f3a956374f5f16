//! The mock agent on the network.

use std::io;
use std::time::Duration;

use acp_agent::Server;
use acp_remote::{Endpoint, Limits, Listener, Token};

use super::agent::Mock;

/// How long turns get to end at a shutdown.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
#[group(id = "network")]
pub(super) struct Args {
    /// Serve WebSocket and HTTP at this address, with shared sessions and the token in ACP_TOKEN
    #[arg(long, value_name = "ADDR", conflicts_with = "login")]
    pub(super) listen: Option<String>,
    /// Let web pages from this origin connect (repeatable)
    #[arg(long, value_name = "ORIGIN", requires = "listen")]
    allow_origin: Vec<String>,
    /// Listen off loopback, where the token can be read on its way
    #[arg(long, requires = "listen")]
    allow_plain_text: bool,
}

/// Serves at `address` until `stop`.
pub(super) async fn serve(
    server: Server<Mock>,
    address: &str,
    args: &Args,
    stop: impl Future,
) -> io::Result<()> {
    let listener = match args.allow_plain_text {
        true => Listener::bind_plain_text(address).await?,
        false => Listener::bind(address).await?,
    };
    let token = Token::from_env()?.unwrap_or_else(|| {
        let token = Token::generate();
        anstream::eprintln!("Clients need {}={}", Token::VARIABLE, token.reveal());
        token
    });
    let server = server.share_sessions();
    let handler = {
        let server = server.clone();
        move |transport, _| server.clone().serve(transport)
    };
    // A test of a client, or of the harness, need not wait long for a sign of life.
    let mut limits = Limits::default();
    limits.ping = Duration::from_secs(2);
    let endpoint = Endpoint::new(token, handler).limits(limits);
    let endpoint = args
        .allow_origin
        .iter()
        .fold(endpoint, Endpoint::allow_origin);

    anstream::println!("{}", listener.url());
    let stopping = async {
        stop.await;
        endpoint.shutdown(server.shutdown(GRACE)).await;
    };
    tokio::join!(listener.serve(endpoint.clone()), stopping).0
}
