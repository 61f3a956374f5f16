//! The way for an agent that has only stdio: it starts the app's own program, which joins its
//! standard streams to a loopback port of the running app.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_types::v1::{McpServer, McpServerStdio};
use rmcp::ServiceExt;
use tokio::{io::AsyncReadExt, net::TcpStream, time::timeout};

use super::listener::{TOKEN_TIMEOUT, listen};
use super::offer::Offer;

/// The relay's only argument. The port and the token are in its environment, which other users
/// cannot read.
const FLAG: &str = "--acp-mcp-relay";
const PORT_VARIABLE: &str = "ACP_MCP_RELAY_PORT";
const TOKEN_VARIABLE: &str = "ACP_MCP_RELAY_TOKEN";

/// Without it, the agent would open a second copy of the app.
static PROGRAM_CAN_RELAY: AtomicBool = AtomicBool::new(false);

/// Makes your program its own stdio relay, for agents that have no other way. Call it first in `main`.
///
/// If an agent started this process as the relay, this relays until the session ends, and then
/// exits the process. Otherwise it returns at once. [`Way::Stdio`](crate::Way::Stdio) is on offer
/// only after that.
pub fn run_relay_if_asked() {
    if std::env::args_os().nth(1).is_none_or(|first| first != FLAG) {
        return PROGRAM_CAN_RELAY.store(true, Relaxed);
    }
    if let Err(error) = relay() {
        eprintln!("Cannot reach the app's tools; their session may have ended: {error}");
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn relay() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::var(PORT_VARIABLE)?.parse::<u16>()?;
    let mut from_app = std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    let mut to_app = from_app.try_clone()?;
    to_app.set_nodelay(true)?;
    to_app.write_all(std::env::var(TOKEN_VARIABLE)?.as_bytes())?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut to_app);
        to_app.shutdown(std::net::Shutdown::Write)
    });
    io::copy(&mut from_app, &mut io::stdout())?;
    Ok(())
}

pub(super) fn is_available() -> bool {
    PROGRAM_CAN_RELAY.load(Relaxed)
}

pub(super) fn open(offer: &Arc<Offer>) -> io::Result<McpServer> {
    let mut server = McpServerStdio::new(&*offer.name, std::env::current_exe()?);
    let port = listen(offer, serve)?;
    server.args = vec![FLAG.into()];
    server.env = vec![
        (PORT_VARIABLE, port.to_string()).into(),
        (TOKEN_VARIABLE, &*offer.token).into(),
    ];
    Ok(server.into())
}

async fn serve(offer: Arc<Offer>, mut stream: TcpStream) {
    let mut token = vec![0; offer.token.len()];
    let read = timeout(TOKEN_TIMEOUT, stream.read_exact(&mut token)).await;
    if matches!(read, Ok(Ok(_)))
        && offer.admits(&token)
        && stream.set_nodelay(true).is_ok()
        && let Ok(service) = offer.serve(stream.into_split()).await
    {
        let _ = service.waiting().await;
    }
}
