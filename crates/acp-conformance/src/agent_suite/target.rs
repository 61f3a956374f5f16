//! Starts and ends instances of the agent under test.

use std::{fmt, pin::Pin, process::Command, time::Duration};

use acp_peer::Transport;
use acp_process::{Process, ProcessOptions};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
    time::timeout,
};

use super::{mcp::Secret, url};
use crate::{Error, Result, remote::Address, report::printable};

/// How many of the last lines of stderr go into a finding.
const STDERR_LINES: usize = 5;

type Start = dyn FnMut(&Secret) -> Result<Started> + Send;

pub(super) struct Target {
    start: Box<Start>,
    /// For an agent at a URL.
    pub(super) address: Option<Address>,
}

pub(super) struct Started {
    pub(super) name: String,
    pub(super) output: Pin<Box<dyn AsyncRead + Send>>,
    pub(super) input: Pin<Box<dyn AsyncWrite + Send>>,
    pub(super) instance: Instance,
}

/// One running agent. Dropping it ends the agent.
pub(super) enum Instance {
    Process(Process),
    Task(JoinSet<()>),
    Remote,
    Url(url::Connection),
}

impl Target {
    pub(super) fn command(mut command: impl FnMut() -> Command + Send + 'static) -> Self {
        Self::new(move |secret| {
            let mut command = command();
            let words = [command.get_program()]
                .into_iter()
                .chain(command.get_args());
            let name = words
                .map(|word| word.to_string_lossy())
                .collect::<Vec<_>>()
                .join(" ");
            let secret = secret.clone();
            // The suite gives its own time to save, and only to an agent that has something to.
            let options = ProcessOptions::new()
                .grace(Duration::ZERO)
                .on_stderr(move |line| secret.scan_stderr(line));
            let (process, input, output) = Process::spawn(&mut command, options)
                .map_err(|error| Error::start(format!("cannot start `{name}`: {error}")))?;
            Ok(Started {
                name,
                output: Box::pin(output),
                input: Box::pin(input),
                instance: Instance::Process(process),
            })
        })
    }

    pub(super) fn in_process<F>(mut serve: impl FnMut(Transport) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        Self::new(move |_| {
            // Two pipes, as with a process, so that each direction can end by itself.
            let (input, agent_input) = tokio::io::duplex(64 << 10);
            let (agent_output, output) = tokio::io::duplex(64 << 10);
            let serving = serve(Transport::io(agent_input, agent_output));
            let mut task = JoinSet::new();
            task.spawn(async { drop(serving.await) });
            Ok(Started {
                name: "in-process agent".into(),
                output: Box::pin(output),
                input: Box::pin(input),
                instance: Instance::Task(task),
            })
        })
    }

    pub(super) fn streams<R, W>(mut connect: impl FnMut() -> (R, W) + Send + 'static) -> Self
    where
        R: AsyncRead + Send + 'static,
        W: AsyncWrite + Send + 'static,
    {
        Self::new(move |_| {
            let (output, input) = connect();
            Ok(Started {
                name: "connected agent".into(),
                output: Box::pin(output),
                input: Box::pin(input),
                instance: Instance::Remote,
            })
        })
    }

    pub(super) fn url(address: Address) -> Self {
        let dialled = address.clone();
        let mut target = Self::new(move |_| {
            let (output, input, connection) = url::Connection::open(&dialled);
            Ok(Started {
                name: dialled.to_string(),
                output: Box::pin(output),
                input: Box::pin(input),
                instance: Instance::Url(connection),
            })
        });
        target.address = Some(address);
        target
    }

    fn new(start: impl FnMut(&Secret) -> Result<Started> + Send + 'static) -> Self {
        let start = Box::new(start);
        Self {
            start,
            address: None,
        }
    }

    /// Starts an instance whose stderr is watched for `secret`.
    pub(super) fn start(&mut self, secret: &Secret) -> Result<Started> {
        (self.start)(secret)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").finish_non_exhaustive()
    }
}

impl Instance {
    /// Gives an agent whose input or output has closed up to `limit` to end, and says how it did.
    pub(super) async fn wait(&mut self, limit: Duration) -> Option<String> {
        match self {
            Self::Process(process) => {
                let exit = timeout(limit, process.wait()).await.ok()?;
                Some(exit.to_string())
            }
            Self::Task(task) => {
                let failure = timeout(limit, task.join_next()).await.ok()??.err()?;
                failure.is_panic().then(|| "a panic".to_owned())
            }
            Self::Remote => None,
            Self::Url(connection) => connection.wait(limit).await,
        }
    }

    /// Ends the agent with all that it started. TERM comes before KILL, so that it can end
    /// children that left its process group.
    pub(super) async fn end(&mut self) {
        match self {
            Self::Process(process) => drop(process.close().await),
            Self::Task(task) => task.shutdown().await,
            Self::Remote => {}
            Self::Url(connection) => connection.end().await,
        }
    }

    /// The last lines of stderr, fit to print, if there are any.
    pub(super) fn stderr(&self) -> Option<String> {
        let Self::Process(process) = self else {
            return None;
        };
        let tail = process.stderr_tail();
        let lines: Vec<_> = tail
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let last = lines[lines.len().saturating_sub(STDERR_LINES)..].iter();
        let shown =
            last.map(|line| printable(&line.chars().take(200).collect::<String>()).into_owned());
        (!lines.is_empty()).then(|| shown.collect::<Vec<_>>().join(" | "))
    }
}
