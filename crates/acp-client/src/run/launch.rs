//! The ways to reach an agent, and to reach it again.

use std::io;
use std::process::Command;
use std::sync::Mutex;

use acp_peer::Transport;
use futures_util::future::BoxFuture;

use crate::app::registered::Registered;
use crate::sync::lock;
use crate::{AgentEntry, Error, ErrorKind, Process, ProcessOptions, Result};

/// What [`Connector::spawn`](crate::Connector::spawn) starts: an [`AgentEntry`] or a [`Command`].
#[derive(Debug)]
pub struct AgentCommand(Source);

enum Source {
    Entry(AgentEntry),
    Command(Box<Mutex<Command>>),
}

/// A `Command` would show its environment, which holds keys.
impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Entry(entry) => entry.fmt(f),
            Self::Command(command) => lock(command).get_program().fmt(f),
        }
    }
}

impl From<AgentEntry> for AgentCommand {
    fn from(entry: AgentEntry) -> Self {
        Self(Source::Entry(entry))
    }
}

impl From<&AgentEntry> for AgentCommand {
    fn from(entry: &AgentEntry) -> Self {
        entry.clone().into()
    }
}

impl From<Command> for AgentCommand {
    fn from(command: Command) -> Self {
        Self(Source::Command(Box::new(Mutex::new(command))))
    }
}

pub(crate) type Dial = Box<dyn Fn() -> BoxFuture<'static, io::Result<Transport>> + Send + Sync>;

pub(crate) enum Launcher {
    Process(AgentCommand),
    Once(Mutex<Option<Transport>>),
    Dial(Dial),
}

impl Launcher {
    pub(crate) fn entry(&self) -> Option<&AgentEntry> {
        match self {
            Self::Process(AgentCommand(Source::Entry(entry))) => Some(entry),
            _ => None,
        }
    }

    /// Whether the agent is a child of ours, and so shares our files and programs.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Process(_))
    }

    pub(crate) fn is_dialled(&self) -> bool {
        matches!(self, Self::Dial(_))
    }

    pub(crate) fn can_relaunch(&self) -> bool {
        !matches!(self, Self::Once(_))
    }

    pub(crate) async fn launch(&self, app: &Registered) -> Result<(Transport, Option<Process>)> {
        match self {
            Self::Process(command) => command.spawn(app).map_err(start_failed),
            Self::Once(transport) => {
                let transport = lock(transport).take();
                Ok((transport.ok_or_else(Error::connection_closed)?, None))
            }
            Self::Dial(dial) => match dial().await {
                Ok(transport) => Ok((transport, None)),
                Err(error) => Err(Error::unreachable(&error)),
            },
        }
    }

    /// The agent's command line, for the app to run by itself.
    pub(crate) fn command(&self) -> Option<Result<Command>> {
        let Self::Process(AgentCommand(source)) = self else {
            return None;
        };
        Some(match source {
            Source::Entry(entry) => entry.to_command().map_err(start_failed),
            Source::Command(command) => Ok(acp_process::duplicate(&mut lock(command))),
        })
    }
}

impl AgentCommand {
    fn spawn(&self, app: &Registered) -> io::Result<(Transport, Option<Process>)> {
        let mut options = ProcessOptions::new().grace(app.limits.shutdown_grace);
        if let Some(listener) = app.on_stderr.clone() {
            options = options.on_stderr(move |line| listener(line));
        }
        let (process, stdin, stdout) = match &self.0 {
            Source::Entry(entry) => Process::spawn(&mut entry.to_command()?, options),
            Source::Command(command) => Process::spawn(&mut lock(command), options),
        }?;
        Ok((Transport::io(stdout, stdin), Some(process)))
    }
}

fn start_failed(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::new(ErrorKind::CommandNotFound, error.to_string()),
        _ => Error::new(ErrorKind::Start, format!("the agent cannot start: {error}")),
    }
}
