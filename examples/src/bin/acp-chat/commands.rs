//! The commands of the interactive mode.
//!
//! `:name` is always ours. `/name` is the agent's if it has such a command, and otherwise ours.

use acp_client::{Session, v1};

use crate::chat::Chat;
use crate::host::Host;
use crate::screen::{FAINT, PLAIN, STRONG};
use crate::{Failure, options};

pub(crate) const QUIT: &str = "quit";

const COMMANDS: [(&str, &str, &str); 11] = [
    ("help", "", "List the commands"),
    (
        "set",
        "[OPTION [VALUE]]",
        "Show or change the agent's options",
    ),
    ("model", "[NAME]", "Show or change the model"),
    ("mode", "[NAME]", "Show or change the mode"),
    (
        "status",
        "",
        "Show the session's id, title, context and cost",
    ),
    ("new", "", "Start a new session"),
    ("sessions", "", "List the sessions of this folder"),
    ("resume", "ID", "Continue another session"),
    ("login", "[METHOD]", "Sign in"),
    ("logout", "", "Sign out"),
    (QUIT, "", "Leave"),
];

pub(crate) enum Line<'a> {
    Blank,
    Prompt,
    Command(&'a str, &'a str),
}

impl Chat<'_> {
    pub(crate) fn classify<'a>(&self, session: &Session, line: &'a str) -> Line<'a> {
        let (word, rest) = first_word(line.trim());
        let is_ours = |name| COMMANDS.iter().any(|(known, ..)| *known == name);
        let is_agents = |name| {
            agent_commands(self.host, session)
                .iter()
                .any(|c| c.name == name)
        };
        match word.split_at_checked(1) {
            _ if word.is_empty() => Line::Blank,
            Some((":", name)) if name.starts_with(char::is_alphabetic) => Line::Command(name, rest),
            Some(("/", name)) if is_ours(name) && !is_agents(name) => Line::Command(name, rest),
            _ => Line::Prompt,
        }
    }

    pub(crate) async fn command(
        &self,
        session: &mut Session,
        name: &str,
        rest: &str,
    ) -> Result<(), Failure> {
        match name {
            "help" => self.help(session),
            "set" => self.option(session, first_word(rest)).await?,
            "model" | "mode" => self.option(session, (name, rest)).await?,
            "status" => self.status(session),
            "new" => self.switch(session, None).await?,
            "sessions" => self.sessions().await?,
            "resume" if rest.is_empty() => return Err("give an id; :sessions lists them".into()),
            "resume" if session.id() == rest => return Err("that is this session".into()),
            "resume" => self.switch(session, Some(rest)).await?,
            "login" => self.sign_in(rest).await?,
            "logout" => {
                self.agent.logout().await?;
                self.host.screen.line(FAINT, "Signed out.");
            }
            _ => return Err(format!("there is no command :{name}; :help lists them").into()),
        }
        Ok(())
    }

    fn help(&self, session: &Session) {
        let screen = &self.host.screen;
        let row = |usage: String, about: &str| screen.line(PLAIN, format!("  {usage:<26} {about}"));
        let commands = agent_commands(self.host, session);
        if !commands.is_empty() {
            screen.line(STRONG, "The agent's commands");
        }
        for command in &commands {
            let hint = match &command.input {
                Some(v1::AvailableCommandInput::Unstructured(input)) => &input.hint,
                _ => "",
            };
            let about = command.description.lines().next().unwrap_or_default();
            row(format!("/{} {hint}", command.name), about);
        }
        screen.line(STRONG, "acp-chat's commands");
        for (name, arguments, about) in COMMANDS {
            row(format!(":{name} {arguments}"), about);
        }
        screen.line(FAINT, "Tab completes. End a line with \\ to continue it.");
    }

    async fn option(&self, session: &Session, (name, value): (&str, &str)) -> Result<(), Failure> {
        if !value.is_empty() {
            options::set(session, name, value).await?;
        }
        options::show(&self.host.screen, session, name, value.is_empty())
    }

    fn status(&self, session: &Session) {
        let line = |text| self.host.screen.line(PLAIN, text);
        line(format!("session: {}", session.id()));
        line(format!("folder: {}", self.args.cwd.display()));
        let state = self
            .host
            .read(session.id(), |c| (c.title.clone(), c.usage.clone()));
        let (title, usage) = state.unwrap_or_default();
        if let Some(title) = title {
            line(format!("title: {title}"));
        }
        if let Some(usage) = usage {
            line(format!("context: {} of {} tokens", usage.used, usage.size));
            if let Some(cost) = &usage.cost {
                line(format!("cost: {:.4} {}", cost.amount, cost.currency));
            }
        }
    }

    async fn switch(&self, session: &mut Session, id: Option<&str>) -> Result<(), Failure> {
        let old = std::mem::replace(session, self.open(id).await?);
        let closed = old.close().await;
        self.host.catch_up();
        let state = &mut *self.host.state();
        state.view.forget(&mut state.model, old.id());
        Ok(closed.map(drop)?)
    }

    async fn sessions(&self) -> Result<(), Failure> {
        let request = v1::ListSessionsRequest::new().cwd(&self.args.cwd);
        let sessions = self.agent.list_sessions(request).await?;
        if sessions.is_empty() {
            self.host.screen.line(FAINT, "There are none.");
        }
        for info in sessions {
            let [time, title] = [info.updated_at, info.title].map(Option::unwrap_or_default);
            let line = format!("  {}  {time}  {title}", info.session_id);
            self.host.screen.line(PLAIN, line);
        }
        Ok(())
    }
}

/// Every line that Tab can complete to.
pub(crate) fn completions(host: &Host, session: &Session) -> Vec<String> {
    let ours = COMMANDS.iter().map(|(name, ..)| format!(":{name}"));
    let agents = agent_commands(host, session).into_iter();
    let mut lines: Vec<_> = ours.chain(agents.map(|c| format!("/{}", c.name))).collect();
    for option in options::all(session) {
        let category = option.category.as_ref().map(|category| category.as_str());
        let shortcut = category.filter(|name| ["mode", "model"].contains(name));
        for (value, _) in options::values(&option) {
            lines.push(format!(":set {} {value}", option.id));
            lines.extend(shortcut.map(|name| format!(":{name} {value}")));
        }
    }
    lines.iter().map(|line| crate::inert::exact(line)).collect()
}

fn agent_commands(host: &Host, session: &Session) -> Vec<v1::AvailableCommand> {
    host.read(session.id(), |conversation| conversation.commands.clone())
        .unwrap_or_default()
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}
