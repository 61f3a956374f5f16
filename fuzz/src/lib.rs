//! Runs a peer on bytes that arrive in given pieces.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_peer::{Config, Direction, Handler, IncomingRequest, JsonRpcPeer, Reply, Transport};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

/// Runs `future` with paused time, so that a hang is an instant failure.
pub fn run<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let day = Duration::from_secs(86_400);
    runtime.block_on(async { tokio::time::timeout(day, future).await.expect("it hangs") })
}

/// Returns once every other task is waiting: paused time advances only then.
pub async fn idle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// The lines that a peer took in and wrote out.
#[derive(Debug, Default, PartialEq)]
pub struct Exchange {
    pub read: Vec<Vec<u8>>,
    pub written: Vec<String>,
}

/// Answers every request with its params.
struct Mirror;

impl Handler for Mirror {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        Reply::value(request.params::<Value>())
    }
}

/// Gives a peer each piece in a read of its own, then ends its input.
pub fn exchange<'a>(config: Config, pieces: impl IntoIterator<Item = &'a [u8]>) -> Exchange {
    let exchange = Arc::new(Mutex::new(Exchange::default()));
    let tapped = exchange.clone();
    run(async {
        let (mut feed, input) = tokio::io::duplex(1 << 20);
        let transport = Transport::io(input, tokio::io::sink()).tap(move |direction, line| {
            let mut tapped = tapped.lock().unwrap();
            match direction {
                Direction::Incoming => tapped.read.push(line.to_vec()),
                Direction::Outgoing => tapped.written.push(str::from_utf8(line).unwrap().into()),
            }
        });
        let peer = JsonRpcPeer::start(transport, config, |_| Mirror);
        for piece in pieces {
            feed.write_all(piece).await.unwrap();
            idle().await;
        }
        drop(feed);
        peer.closed().await;
    });
    std::mem::take(&mut exchange.lock().unwrap())
}

pub fn line_limit(bytes: usize) -> Config {
    let mut limits = acp_peer::Limits::default();
    limits.line_bytes = bytes;
    Config::new().limits(limits)
}
