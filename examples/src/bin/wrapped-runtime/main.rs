//! Puts an existing runtime behind ACP. This file is all that its authors would write, and
//! `window.rs` what they would add to show the same sessions in the product's own window.
//!
//! ```sh
//! echo s3cret > token
//! wrapped-runtime daemon 127.0.0.1:7777 token &
//! acp-chat -- wrapped-runtime agent 127.0.0.1:7777 token     # try "run ls"
//! wrapped-runtime window 127.0.0.1:7777 token                # prints a URL for editors
//! ```

mod runtime;
mod window;

use std::path::PathBuf;
use std::{fs, io};

use acp_agent::{Agent, Authenticate, Context, Error, ErrorKind, LoadSession, Result, Server};
use acp_agent::{FileStore, Setup, ToolHandle, Transport, Turn, async_trait, unique_id, v1::*};
use clap::{Parser, ValueEnum};
use runtime::{Call, Event, Link};
use tokio::sync::watch;

/// An ACP agent in front of a daemon that has its own sessions, approvals and token
#[derive(Parser)]
struct Wrapper {
    role: Role,
    /// Where the daemon listens, such as 127.0.0.1:7777
    address: String,
    /// A file that holds the daemon's token
    token_file: PathBuf,
    /// Where the window keeps its sessions
    #[arg(long, value_name = "DIR", default_value = "sessions")]
    state: PathBuf,
    #[arg(skip)]
    prompted: watch::Sender<window::Prompted>,
}

#[derive(Clone, ValueEnum)]
enum Role {
    /// Serve one editor on stdio
    Agent,
    /// Be the runtime
    Daemon,
    /// Be the product's own window, and serve editors at the URL that it prints
    Window,
}

impl Wrapper {
    fn token(&self) -> io::Result<String> {
        let text = fs::read_to_string(&self.token_file)?;
        Ok(text.trim_start_matches('\u{feff}').trim().into())
    }

    async fn call(&self, call: Call) -> Result<Link> {
        let token = self
            .token()
            .map_err(|cause| self.refused().because(cause))?;
        let link = Link::call(&self.address, &token, call).await;
        link.map_err(|cause| self.unreachable(cause))
    }

    /// The next event of a call, with the runtime's failures as errors that the editor can show.
    async fn next(&self, link: &mut Link) -> Result<Option<Event>> {
        match link.receive().await.map_err(|it| self.unreachable(it))? {
            Event::BadToken => Err(self.refused()),
            Event::Done => Ok(None),
            event => Ok(Some(event)),
        }
    }

    fn unreachable(&self, cause: io::Error) -> Error {
        let message = format!("Cannot reach the runtime at {}; start it", self.address);
        Error::failed(message).because(cause)
    }

    fn refused(&self) -> Error {
        let file = self.token_file.display();
        Error::auth_required(format!("Put the runtime's current token in {file}"))
    }
}

#[async_trait]
impl Agent for Wrapper {
    /// The runtime keeps the state, and its thread's id is the session's.
    type Session = ();

    async fn new_session(&self, setup: Setup, _: NewSessionRequest) -> Result<()> {
        if setup.is_restored() {
            return Ok(());
        }
        match self.next(&mut self.call(Call::NewThread).await?).await? {
            Some(Event::Thread { id }) => setup.set_id(id),
            _ => Err(Error::failed("The runtime did not open a thread")),
        }
    }

    async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
        let (thread, text) = (request.session_id.to_string(), request.text());
        let session = (request.session_id.clone(), turn.session().cwd().to_owned());
        self.prompted.send_replace(Some(session));
        // A cancel ends this handler at its next `?`, and hanging up stops the runtime's run.
        let link = turn.until_cancelled(self.call(Call::Send { thread, text }));
        let (mut link, mut running) = (link.await??, None);
        while let Some(event) = turn.until_cancelled(self.next(&mut link)).await?? {
            match event {
                Event::Snapshot { message, text } => turn.say_snapshot(&message, &text).await?,
                Event::Approve { command } => {
                    running = approve(&turn, command).await?;
                    let answered = link.send(&running.is_some()).await;
                    answered.map_err(|cause| self.unreachable(cause))?;
                }
                Event::Ran { output } => {
                    if let Some(mut tool) = running.take() {
                        tool.add(output).await?;
                        tool.complete().await?;
                    }
                }
                Event::NoSuchThread => return Err(Error::unknown_session(&request.session_id)),
                _ => {}
            }
        }
        Ok(PromptResponse::end_turn())
    }
}

/// The running tool call, if the user allows it.
async fn approve(turn: &Turn, command: String) -> Result<Option<ToolHandle>> {
    let call = ToolCall::new(unique_id(), command).name("run");
    let mut tool = turn.tool_call(call.kind(ToolKind::Execute)).await?;
    match tool.ask().await {
        Ok(_) => Ok(Some(tool)),
        Err(refusal) if refusal.kind() == ErrorKind::Rejected => Ok(None),
        Err(error) => Err(error),
    }
}

#[async_trait]
impl LoadSession for Wrapper {
    async fn load_session(&self, setup: Setup, request: LoadSessionRequest) -> Result<()> {
        let thread = request.session_id.to_string();
        let mut link = self.call(Call::History { thread }).await?;
        while let Some(event) = self.next(&mut link).await? {
            let entry = match event {
                Event::UserText { text } => SessionUpdate::user_message(text),
                Event::Snapshot { text, .. } => SessionUpdate::agent_message(text),
                Event::NoSuchThread => return Err(Error::unknown_session(&request.session_id)),
                _ => continue,
            };
            setup.replay(entry).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Authenticate for Wrapper {
    fn auth_methods(&self) -> Vec<AuthMethod> {
        let how = format!("Uses the token in {}", self.token_file.display());
        vec![
            AuthMethodAgent::new("token", "Token")
                .description(how)
                .into(),
        ]
    }

    fn has_credentials(&self) -> bool {
        self.token_file.exists()
    }

    async fn authenticate(
        &self,
        _: Context,
        _: AuthenticateRequest,
    ) -> Result<AuthenticateResponse> {
        self.next(&mut self.call(Call::CheckToken).await?).await?;
        Ok(AuthenticateResponse::new())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wrapper = Wrapper::parse();
    let info = Implementation::new("wrapped-runtime", "1.0.0");
    match wrapper.role {
        Role::Daemon => Ok(runtime::run(&wrapper.address, wrapper.token()?).await?),
        Role::Agent => {
            let server = Server::new(info, wrapper).authenticate().load_session();
            Ok(server.serve(Transport::stdio()?).await?)
        }
        Role::Window => {
            let (token, prompted) = (wrapper.token()?, wrapper.prompted.subscribe());
            let store = FileStore::open(&wrapper.state)?;
            let server = Server::new(info, wrapper).authenticate().store(store);
            window::run(server.share_sessions(), &token, prompted).await
        }
    }
}
