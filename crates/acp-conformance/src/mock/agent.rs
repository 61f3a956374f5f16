//! The mock's side of the protocol: sessions, options, sign-in and extensions.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use acp_agent::v1::{self, SessionConfigOption, SessionConfigOptionCategory as Category};
use acp_agent::{
    Agent, Authenticate, CloseSession, Context, Extension, ExtensionNotification, Logout,
    Notification, OptionChange, Request, Result, Saved, Setup, Turn, async_trait,
};
use serde::{Deserialize, Serialize};

use super::script::Script;
use super::{commands, mcp};

pub(super) struct Mock {
    needs_sign_in: AtomicBool,
    /// Where a terminal sign-in leaves its mark. Without a state folder there is no such sign-in.
    login_file: Option<PathBuf>,
}

pub(super) struct Session {
    /// How many turns have begun. Ids are made from it, so they are the same in every run.
    pub(super) turns: Saved<u64>,
    /// The user's "always" answer about the demonstration edit.
    pub(super) always: Saved<bool>,
    pub(super) system_prompt: Option<v1::SystemPrompt>,
    pub(super) servers: mcp::Servers,
}

impl Mock {
    pub(super) fn new(require_auth: bool, login_file: Option<PathBuf>) -> Self {
        Self {
            needs_sign_in: AtomicBool::new(require_auth),
            login_file,
        }
    }

    pub(super) fn forget_credentials(&self) -> io::Result<()> {
        self.needs_sign_in.store(true, Relaxed);
        match self.login_file.as_ref().map(std::fs::remove_file) {
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Agent for Mock {
    type Session = Session;

    async fn new_session(&self, setup: Setup, request: v1::NewSessionRequest) -> Result<Session> {
        let session = setup.session();
        let modes = [
            v1::SessionMode::new("ask", "Ask").description("Asks before each edit and command"),
            v1::SessionMode::new("auto", "Auto").description("Never asks"),
            v1::SessionMode::new("plan", "Plan").description("Makes no edits and runs no commands"),
        ];
        let modes = v1::SessionModeState::new("ask", modes);
        session.set_modes(modes).await?;
        session.set_config_options(options(&MODELS[..2])).await?;
        session.update(commands::available()).await?;
        Ok(Session {
            turns: setup.saved("turns")?,
            always: setup.saved("always")?,
            system_prompt: request.system_prompt,
            servers: mcp::Servers::connect(request.mcp_servers, &request.cwd),
        })
    }

    async fn prompt(
        &self,
        session: &Session,
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        let script = Script::begin(self, session, turn)?;
        Ok(commands::run(&script, &request.prompt).await?.into())
    }

    /// The large model brings an option of its own, to show a list that changes in reply.
    async fn set_config_option(&self, _: &Session, change: &mut OptionChange) -> Result<()> {
        if change.id() != "model" {
            return Ok(());
        }
        let is_large = change.value() == &"mock-large".into();
        let list = change.options_mut();
        match list.iter().position(|option| option.id == "effort") {
            Some(at) if !is_large => drop(list.remove(at)),
            None if is_large => {
                let effort = select("effort", "Effort", &["low", "high"]);
                list.push(effort.category(Category::ThoughtLevel));
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) const MODELS: [&str; 3] = ["mock-small", "mock-large", "mock-preview"];

pub(super) fn options(models: &[&str]) -> [SessionConfigOption; 3] {
    [
        select("model", "Model", models).category(Category::Model),
        select("tone", "Tone", &["plain", "loud"]).category("_mock"),
        SessionConfigOption::boolean("thoughts", "Show thoughts", true),
    ]
}

/// The first value is the current one.
pub(super) fn select(id: &str, name: &str, values: &[&str]) -> SessionConfigOption {
    let listed = values.iter();
    let listed = listed.map(|&value| v1::SessionConfigSelectOption::new(value, value));
    SessionConfigOption::select(id, name, values[0], Vec::from_iter(listed))
}

impl CloseSession for Mock {}

#[async_trait]
impl Authenticate for Mock {
    fn auth_methods(&self) -> Vec<v1::AuthMethod> {
        let direct = v1::AuthMethodAgent::new("mock-login", "Mock sign-in");
        let mut methods = vec![direct.description("Always succeeds").into()];
        if self.login_file.is_some() {
            let terminal = v1::AuthMethodTerminal::new("mock-terminal", "Mock terminal sign-in");
            methods.push(terminal.args(["--login"]).into());
        }
        methods
    }

    fn has_credentials(&self) -> bool {
        !self.needs_sign_in.load(Relaxed) || self.login_file.as_ref().is_some_and(|it| it.exists())
    }

    async fn authenticate(
        &self,
        _: Context,
        _: v1::AuthenticateRequest,
    ) -> Result<v1::AuthenticateResponse> {
        Ok(v1::AuthenticateResponse::new())
    }
}

#[async_trait]
impl Logout for Mock {
    async fn logout(&self, _: Context, _: v1::LogoutRequest) -> Result<v1::LogoutResponse> {
        self.forget_credentials()?;
        Ok(v1::LogoutResponse::new())
    }
}

/// Answered with its own params, in either direction.
#[derive(Serialize, Deserialize)]
pub(super) struct Echo(pub(super) v1::Meta);

impl Request for Echo {
    const METHOD: &'static str = "_mock/echo";
    type Response = v1::Meta;
}

/// The agent sends one that it gets straight back.
#[derive(Serialize, Deserialize)]
pub(super) struct Note(pub(super) v1::Meta);

impl Notification for Note {
    const METHOD: &'static str = "_mock/note";
}

#[async_trait]
impl Extension<Echo> for Mock {
    async fn handle(&self, _: Context, request: Echo) -> Result<v1::Meta> {
        Ok(request.0)
    }
}

#[async_trait]
impl ExtensionNotification<Note> for Mock {
    async fn notified(&self, cx: Context, note: Note) -> Result<()> {
        cx.client().notify(note).await
    }
}
