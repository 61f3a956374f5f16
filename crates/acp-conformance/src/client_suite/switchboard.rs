//! The loopback listener of one run. Stand-ins call in here, and every URL that the harness hands
//! to a client points here, so that a fetch is both seen and harmless.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::stand_in::{Hello, Link, Order};

/// The word by which a stand-in is known to run in a terminal.
pub(super) const JOB: &str = "job";

const MAX_HELLO: u64 = 64 << 10;

/// A stand-in that has called in.
pub(super) struct Caller {
    pub(super) hello: Hello,
    pub(super) socket: BufReader<TcpStream>,
}

impl Caller {
    /// A stand-in that is gone takes no order, which the next wait for it shows.
    pub(super) async fn tell(&mut self, order: Order) {
        let line = serde_json::to_string(&order).expect("an order serializes") + "\n";
        let _ = self.socket.write_all(line.as_bytes()).await;
    }

    /// Whether the stand-in carried out the order in time.
    pub(super) async fn obeys(&mut self, order: Order, patience: Duration) -> bool {
        self.tell(order).await;
        matches!(timeout(patience, self.socket.read_u8()).await, Ok(Ok(_)))
    }

    /// Whether the process ended in time.
    pub(super) async fn ends(&mut self, patience: Duration) -> bool {
        timeout(patience, self.socket.read_to_end(&mut Vec::new()))
            .await
            .is_ok()
    }
}

pub(super) struct Switchboard {
    /// Stand-ins that were started by the agent's command.
    pub(super) agents: mpsc::Receiver<Caller>,
    pub(super) jobs: mpsc::Receiver<Caller>,
    desk: Arc<Desk>,
    port: u16,
    _listening: JoinSet<()>,
}

struct Desk {
    token: String,
    /// The path of the URLs. Whatever else scans this machine's ports does not know it.
    bait: String,
    fetched: AtomicBool,
    agents: mpsc::Sender<Caller>,
    jobs: mpsc::Sender<Caller>,
}

impl Switchboard {
    /// Starts to listen, and writes to `link` how to call.
    pub(super) async fn open(link: &Path) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let ((to_agents, agents), (to_jobs, jobs)) = (mpsc::channel(16), mpsc::channel(16));
        let desk = Arc::new(Desk {
            token: random_word() + &random_word(),
            bait: random_word(),
            fetched: AtomicBool::new(false),
            agents: to_agents,
            jobs: to_jobs,
        });
        std::fs::write(
            link,
            serde_json::to_vec(&Link {
                port,
                token: desk.token.clone(),
            })?,
        )?;
        let mut listening = JoinSet::new();
        listening.spawn(listen(listener, desk.clone()));
        Ok(Self {
            agents,
            jobs,
            desk,
            port,
            _listening: listening,
        })
    }

    pub(super) fn url(&self, name: &str) -> String {
        format!("http://127.0.0.1:{}/{}/{name}", self.port, self.desk.bait)
    }

    /// Whether anything has asked for one of the URLs.
    pub(super) fn was_fetched(&self) -> bool {
        self.desk.fetched.load(Ordering::SeqCst)
    }
}

async fn listen(listener: TcpListener, desk: Arc<Desk>) {
    let mut calls = JoinSet::new();
    loop {
        tokio::select! {
            Ok((socket, _)) = listener.accept() => drop(calls.spawn(greet(socket, desk.clone()))),
            Some(_) = calls.join_next() => {}
            else => tokio::task::yield_now().await,
        }
    }
}

async fn greet(socket: TcpStream, desk: Arc<Desk>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    (&mut socket).take(MAX_HELLO).read_line(&mut line).await?;
    match serde_json::from_str::<Hello>(&line) {
        Ok(hello) if hello.token == desk.token => {
            let queue = if hello.words.first().is_some_and(|word| word == JOB) {
                &desk.jobs
            } else {
                &desk.agents
            };
            let _ = queue.try_send(Caller { hello, socket });
            Ok(())
        }
        _ => {
            desk.fetched
                .fetch_or(line.contains(&desk.bait), Ordering::SeqCst);
            socket
                .write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
                .await
        }
    }
}

fn random_word() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}
