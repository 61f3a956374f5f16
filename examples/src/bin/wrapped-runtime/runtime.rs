//! Stands for a product that knows nothing of ACP: a daemon with its own threads, a token, approvals
//! and full-text snapshots. Each call is one TCP connection of JSON lines.

use std::io;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    CheckToken,
    NewThread,
    History { thread: String },
    Send { thread: String, text: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Event {
    BadToken,
    NoSuchThread,
    Thread {
        id: String,
    },
    UserText {
        text: String,
    },
    /// The whole text so far.
    Snapshot {
        message: String,
        text: String,
    },
    /// The caller answers `true` or `false`.
    Approve {
        command: String,
    },
    Ran {
        output: String,
    },
    Done,
}

pub(crate) struct Link(BufReader<TcpStream>);

impl Link {
    pub(crate) async fn call(address: &str, token: &str, call: Call) -> io::Result<Self> {
        let mut link = Self(BufReader::new(TcpStream::connect(address).await?));
        link.send(&(token, call)).await?;
        Ok(link)
    }

    pub(crate) async fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(value)? + "\n";
        self.0.write_all(line.as_bytes()).await
    }

    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }
}

struct Daemon {
    token: String,
    threads: Mutex<Vec<(String, Vec<Event>)>>,
}

pub(crate) async fn run(address: &str, token: String) -> io::Result<()> {
    let listener = TcpListener::bind(address).await?;
    println!("{}", listener.local_addr()?);
    let threads = Mutex::default();
    let daemon = Arc::new(Daemon { token, threads });
    loop {
        let (daemon, (stream, _)) = (daemon.clone(), listener.accept().await?);
        tokio::spawn(async move { daemon.serve(Link(BufReader::new(stream))).await });
    }
}

impl Daemon {
    async fn serve(&self, mut link: Link) -> io::Result<()> {
        let (token, call): (String, Call) = link.receive().await?;
        if token != self.token {
            return link.send(&Event::BadToken).await;
        }
        match call {
            Call::CheckToken => {}
            Call::NewThread => link.send(&self.new_thread()).await?,
            Call::History { thread } => {
                let history = self.with_thread(&thread, |history| history.clone());
                for event in history.unwrap_or(vec![Event::NoSuchThread]) {
                    link.send(&event).await?;
                }
            }
            Call::Send { thread, text } => self.reply(&mut link, &thread, text).await?,
        }
        link.send(&Event::Done).await
    }

    /// Runs "run COMMAND", in pretence, once it is approved, and repeats anything else.
    async fn reply(&self, link: &mut Link, thread: &str, text: String) -> io::Result<()> {
        let mut answer = format!("You said: {text}");
        if let Some(command) = text.strip_prefix("run ").map(String::from) {
            let output = format!("(output of {command})");
            link.send(&Event::Approve { command }).await?;
            answer = "I did not run it.".into();
            if link.receive().await? {
                link.send(&Event::Ran { output }).await?;
                answer = "I ran it.".into();
            }
        }
        let snapshot = |text: &str| Event::Snapshot {
            message: "answer".into(),
            text: text.into(),
        };
        let ends = answer.match_indices(' ').map(|(at, _)| at).take(100);
        for end in ends.chain([answer.len()]) {
            link.send(&snapshot(&answer[..end])).await?;
        }
        let exchange = [Event::UserText { text }, snapshot(&answer)];
        match self.with_thread(thread, |history| history.extend(exchange)) {
            Some(()) => Ok(()),
            None => link.send(&Event::NoSuchThread).await,
        }
    }

    fn new_thread(&self) -> Event {
        let mut threads = self.threads.lock().expect("no holder panics");
        let id = format!("thread-{}-{}", std::process::id(), threads.len() + 1);
        threads.push((id.clone(), Vec::new()));
        Event::Thread { id }
    }

    fn with_thread<T>(&self, id: &str, act: impl FnOnce(&mut Vec<Event>) -> T) -> Option<T> {
        let mut threads = self.threads.lock().expect("no holder panics");
        let thread = threads.iter_mut().find(|thread| thread.0 == id)?;
        Some(act(&mut thread.1))
    }
}
