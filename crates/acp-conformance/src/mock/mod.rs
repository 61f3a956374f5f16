//! A deterministic agent with every feature of the protocol, built on `acp-agent`'s public API.

mod agent;
mod commands;
mod conversation;
mod listen;
mod mcp;
mod script;
mod subagents;
mod tools;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use acp_agent::serde_json::json;
use acp_agent::store::SessionStore;
use acp_agent::{FileStore, Server, Transport, v1};
use tempfile::TempDir;

use self::agent::{Echo, Mock, Note};
use crate::Error;
use crate::attended::interruption;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Act as a deterministic agent with every feature and no API key, for testing clients
    #[command(after_help = format!("Prompts:\n{}", commands::help("  ")))]
    MockAgent(Args),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Keep sessions in this folder, so that a later run can list, load and resume them
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Answer -32000 until the client signs in with the method `mock-login`
    #[arg(long)]
    require_auth: bool,
    /// Put this many sessions on a page of `session/list`
    #[arg(long, value_name = "N", default_value_t = PAGE_SIZE)]
    page_size: usize,
    /// Sign in and exit; the terminal sign-in method adds this
    #[arg(long, requires = "state")]
    login: bool,
    /// Also speak the preview of protocol version 2, to a client that offers it
    #[arg(long)]
    v2: bool,
    #[command(flatten)]
    network: listen::Args,
}

const PAGE_SIZE: usize = 100;

pub(crate) async fn run(Command::MockAgent(args): Command) -> crate::Result<ExitCode> {
    let agent = MockAgent {
        state: args.state,
        require_auth: args.require_auth,
        page_size: args.page_size,
        v2: args.v2,
    };
    let outcome = async {
        match (&agent.state, &args.network.listen) {
            (Some(state), _) if args.login => log_in(state),
            (_, Some(address)) => {
                let stop = interruption()?;
                let (store, _temporary) = agent.store()?;
                listen::serve(agent.server(store), address, &args.network, stop).await
            }
            #[cfg(unix)]
            (None, None) => tidy_on_signal(agent.clone().serve(Transport::stdio()?)).await,
            _ => agent.clone().serve(Transport::stdio()?).await,
        }
    };
    outcome
        .await
        .map_err(|error| Error::io("the mock agent failed", error))?;
    Ok(ExitCode::SUCCESS)
}

/// Lets a signal end the process as it would have, but only once `serving` has been dropped, and
/// with it the temporary folder.
#[cfg(unix)]
async fn tidy_on_signal(serving: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let kind = tokio::select! {
        outcome = serving => return outcome,
        _ = interrupt.recv() => SignalKind::interrupt(),
        _ = terminate.recv() => SignalKind::terminate(),
    };
    signal_hook::low_level::emulate_default_handler(kind.as_raw_value())
}

fn log_in(state: &Path) -> io::Result<()> {
    FileStore::open(state)?;
    std::fs::write(login_file(state), "")?;
    anstream::println!("Signed in to the mock agent.");
    Ok(())
}

/// Stands for the credentials that a terminal sign-in leaves behind.
fn login_file(state: &Path) -> PathBuf {
    state.join("signed-in")
}

/// The agent of `acp-conformance mock-agent`, for a client's own tests. Prompt it with `/help` to
/// list what it can do.
///
/// ```
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// let (agent_end, client_end) = acp_agent::Transport::pair();
/// let agent = tokio::spawn(acp_conformance::MockAgent::new().serve(agent_end));
/// // Connect the client under test to `client_end`.
/// drop(client_end);
/// agent.await?
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "the agent does nothing until `serve` is awaited"]
pub struct MockAgent {
    state: Option<PathBuf>,
    require_auth: bool,
    page_size: usize,
    v2: bool,
}

impl Default for MockAgent {
    fn default() -> Self {
        Self::new()
    }
}

impl MockAgent {
    /// An agent that is signed in, and whose sessions last as long as its connection.
    pub fn new() -> Self {
        Self {
            state: None,
            require_auth: false,
            page_size: PAGE_SIZE,
            v2: false,
        }
    }

    /// Keeps sessions in `folder`, so that a later agent can list, load and resume them.
    pub fn state(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state = Some(folder.into());
        self
    }

    /// Answers -32000 until the client signs in with the method `mock-login`.
    pub fn require_auth(mut self) -> Self {
        self.require_auth = true;
        self
    }

    /// Puts this many sessions on a page of `session/list`, in place of 100.
    pub fn page_size(mut self, sessions: usize) -> Self {
        self.page_size = sessions;
        self
    }

    /// Serves one client until it hangs up.
    pub async fn serve(self, transport: Transport) -> io::Result<()> {
        let (store, _temporary) = self.store()?;
        self.serve_in(store, transport).await
    }

    /// Serves one client from another store. This is for `acp-postgres`, and no part of the API.
    #[doc(hidden)]
    pub async fn serve_in(self, store: impl SessionStore, transport: Transport) -> io::Result<()> {
        self.server(store).serve(transport).await
    }

    /// Without a state folder it is in a temporary one, which is removed when that is dropped.
    fn store(&self) -> io::Result<(FileStore, Option<TempDir>)> {
        let (store, temporary) = match &self.state {
            Some(folder) => (FileStore::open(folder)?, None),
            None => {
                let folder = tempfile::tempdir()?;
                (FileStore::open(folder.path())?, Some(folder))
            }
        };
        Ok((store.page_size(self.page_size), temporary))
    }

    fn server(&self, store: impl SessionStore) -> Server<Mock> {
        let info = v1::Implementation::new("mock-agent", env!("CARGO_PKG_VERSION"));
        let mock = Mock::new(self.require_auth, self.state.as_deref().map(login_file));
        let server = Server::new(info.title("Mock agent"), mock)
            .store_in(store)
            .close_session()
            .logout()
            .accept_images()
            .accept_audio()
            .accept_embedded_context()
            .accept_mcp_http()
            .accept_mcp_sse()
            .accept_additional_directories()
            .accept_system_prompt_override()
            .extension::<Echo>()
            .extension_notification::<Note>()
            .on_initialize(|handshake| {
                let extensions = json!({ "echo": true, "note": true });
                let announced = handshake.capabilities_meta();
                announced.insert("mock".into(), extensions);
            });
        if self.v2 {
            server.unstable_v2()
        } else {
            server
        }
    }
}
