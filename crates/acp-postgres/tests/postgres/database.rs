//! A schema for each test, and the means to crash the server or cut the way to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use acp_postgres::{Builder, PostgresStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, MutexGuard};
use tokio_postgres::{NoTls, Row};

/// Some tests crash the server, so they all take turns.
static TURN: Mutex<()> = Mutex::const_new(());

pub(crate) struct Database {
    pub(crate) url: String,
    _turn: MutexGuard<'static, ()>,
}

pub(crate) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is unset; use `tests/with-postgres`"))
}

impl Database {
    pub(crate) async fn empty() -> Self {
        let schema = format!("test_{}", acp_agent::unique_id().replace('-', "_"));
        let url = variable("ACP_POSTGRES_URL");
        let database = Self {
            url: format!("{url}?options=-c%20search_path%3D{schema}"),
            _turn: TURN.lock().await,
        };
        database.run(&format!("CREATE SCHEMA {schema}")).await;
        database
    }

    /// With limits that a busy machine does not reach.
    pub(crate) fn builder(&self) -> Builder {
        let minute = Duration::from_secs(60);
        PostgresStore::builder(&self.url)
            .timeout(minute)
            .lease_time(minute)
    }

    pub(crate) async fn store(&self) -> PostgresStore {
        self.builder().connect().await.unwrap()
    }

    pub(crate) async fn run(&self, sql: &str) -> Vec<Row> {
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client.query(sql, &[]).await.unwrap()
    }

    /// `crash` or `start`.
    pub(crate) async fn control(&self, action: &str) {
        let mut control = tokio::process::Command::new(variable("ACP_POSTGRES_CONTROL"));
        assert!(control.arg(action).status().await.unwrap().success());
    }

    pub(crate) async fn network(&self) -> Network {
        let server = self.url.split(['@', '/']).nth(3).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let network = Network {
            url: self
                .url
                .replace(&server, &listener.local_addr().unwrap().to_string()),
            is_down: Arc::default(),
            answers_to_lose: Arc::default(),
        };
        let shared = network.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let far = TcpStream::connect(&server).await.unwrap();
                tokio::spawn(shared.clone().carry(near, far));
            }
        });
        network
    }
}

/// A way to the server that can fail.
#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) url: String,
    /// While set, bytes vanish and no connection is closed.
    pub(crate) is_down: Arc<AtomicBool>,
    /// This many more appends reach the server, and are cut off from their answers.
    pub(crate) answers_to_lose: Arc<AtomicUsize>,
}

impl Network {
    async fn carry(self, mut near: TcpStream, mut far: TcpStream) -> std::io::Result<()> {
        let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        let mut loses_answer = false;
        loop {
            let (bytes, to) = tokio::select! {
                read = near.read(&mut request) => {
                    let bytes = &request[..read?];
                    let count_down = |left: usize| left.checked_sub(1);
                    loses_answer |= String::from_utf8_lossy(bytes).contains("INTO acp_records")
                        && self.answers_to_lose.fetch_update(SeqCst, SeqCst, count_down).is_ok();
                    (bytes, &mut far)
                }
                read = far.read(&mut answer) => {
                    (&answer[..if loses_answer { 0 } else { read? }], &mut near)
                }
            };
            if bytes.is_empty() {
                return Ok(());
            }
            if !self.is_down.load(SeqCst) {
                to.write_all(bytes).await?;
            }
        }
    }
}
