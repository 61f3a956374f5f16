//! The command line.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use acp_client::{AgentEntry, AgentList, AgentRegistry, PermissionPolicy};
use acp_remote::{Remote, Token};
use clap::{ArgGroup, Parser};

/// Chat with any agent that speaks the Agent Client Protocol.
#[derive(Debug, Parser)]
#[command(name = "acp-chat", version, arg_required_else_help = true)]
#[command(group(ArgGroup::new("agent").required(true).multiple(true)))]
pub(crate) struct Args {
    /// Run one turn and exit. The agent's text goes to stdout, and all else to stderr
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) prompt: Option<String>,

    /// Approve whatever the agent asks permission for
    #[arg(long, conflicts_with = "deny")]
    pub(crate) allow: bool,

    /// Refuse permissions, writes and commands. This is the default with no terminal
    #[arg(long)]
    pub(crate) deny: bool,

    /// Allow, reject or ask by the rules in this file
    #[arg(long, value_name = "FILE", conflicts_with = "allow")]
    policy: Option<PathBuf>,

    /// The session's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) cwd: PathBuf,

    /// Continue this session, in the folder where it began
    #[arg(long, value_name = "ID")]
    pub(crate) resume: Option<String>,

    /// The agent to start: claude, codex, gemini, or a name from --agents
    #[arg(long, value_name = "NAME", group = "agent")]
    preset: Option<String>,

    /// Take the presets from the agent_servers of this file, such as Zed's settings.json
    #[arg(long, value_name = "FILE", requires = "preset")]
    agents: Option<PathBuf>,

    /// Resolve the registry entries of --agents through this copy of the ACP Registry's index
    #[arg(long, value_name = "FILE", requires = "agents")]
    registry: Option<PathBuf>,

    /// Connect to a remote agent: ws, wss, http or https. The token is taken from ACP_TOKEN
    #[arg(long, value_name = "URL", group = "agent", conflicts_with_all = ["preset", "command"])]
    url: Option<String>,

    /// Let --url go without TLS to another machine
    #[arg(long, requires = "url")]
    allow_plain_text: bool,

    /// Set one of the agent's options first, such as model=NAME or mode=plan
    #[arg(long, value_name = "OPTION=VALUE", value_parser = assignment)]
    pub(crate) set: Vec<(String, String)>,

    /// Sign in first, by this method of the agent's
    #[arg(long, value_name = "METHOD")]
    pub(crate) login: Option<String>,

    /// Show the agent's stderr
    #[arg(long)]
    pub(crate) verbose: bool,

    /// The agent's command. With --preset, it replaces the preset's and keeps its settings
    #[arg(last = true, value_name = "COMMAND", group = "agent")]
    command: Vec<String>,
}

/// How the agent is reached.
pub(crate) enum Target {
    Command(AgentEntry),
    Url(Remote),
}

impl Args {
    /// Agents file sessions by folder, so one folder must have one spelling. A remote agent's
    /// folder need not exist here.
    pub(crate) fn settle_folder(&mut self) -> Result<(), String> {
        // The canonical spelling on Windows is one that many programs refuse.
        let path = match cfg!(windows) {
            true => std::path::absolute(&self.cwd),
            false => std::fs::canonicalize(&self.cwd),
        };
        match path.ok().filter(|path| path.is_dir()) {
            Some(folder) => self.cwd = folder,
            None if self.url.is_some() && self.cwd.has_root() => {}
            None => {
                return Err(format!(
                    "--cwd {}: there is no such folder",
                    self.cwd.display()
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn policy(&self) -> Result<Option<PermissionPolicy>, String> {
        self.policy.as_deref().map(read).transpose()
    }

    pub(crate) fn target(&self) -> Result<Target, String> {
        match &self.url {
            Some(url) => self
                .remote(url)
                .map(Target::Url)
                .map_err(|error| format!("--url: {error}")),
            None => self.entry().map(Target::Command),
        }
    }

    fn remote(&self, url: &str) -> std::io::Result<Remote> {
        let mut remote = Remote::new(url)?;
        if let Some(token) = Token::from_env()? {
            remote = remote.token(token);
        }
        if self.allow_plain_text {
            remote = remote.allow_plain_text();
        }
        match remote.is_tls() {
            false if remote.is_loopback() || self.allow_plain_text => Ok(remote),
            false => Err(std::io::Error::other(
                "others could read the token; use wss or https, or add --allow-plain-text",
            )),
            #[cfg(feature = "tls")]
            #[allow(deprecated, reason = "ring lacks post-quantum keys, but is light")]
            true => remote.tls_with_system_roots(rustls::crypto::ring::default_provider()),
            #[cfg(not(feature = "tls"))]
            true => Err(std::io::Error::other(
                "this build has no TLS; build acp-chat with `--features tls`",
            )),
        }
    }

    fn entry(&self) -> Result<AgentEntry, String> {
        let mut entry = match (&self.preset, &self.agents) {
            (Some(name), Some(file)) => {
                let mut agents: AgentList = read(file)?;
                if let Some(file) = &self.registry {
                    let index = std::fs::read(file).map_err(|error| in_file(file, error))?;
                    let registry =
                        AgentRegistry::from_slice(&index).map_err(|error| in_file(file, error))?;
                    agents = agents.with_registry(&registry, |_| None);
                }
                agents
                    .get(name)
                    .map_err(|error| in_file(file, error))?
                    .clone()
            }
            (Some(name), None) => AgentEntry::preset(name).ok_or_else(|| {
                let names: Vec<_> = AgentEntry::presets().map(|(name, _)| name).collect();
                let names = names.join(", ");
                format!("no preset is called {name:?}; use one of {names}, or give -- COMMAND")
            })?,
            (None, _) => AgentEntry::new(""),
        };
        if let [command, args @ ..] = &self.command[..] {
            entry.command = command.clone();
            entry.args = args.to_vec();
        }
        Ok(entry)
    }
}

fn read<T: FromStr<Err: std::error::Error>>(file: &Path) -> Result<T, String> {
    let text = std::fs::read_to_string(file).map_err(|error| in_file(file, error))?;
    text.parse().map_err(|error| in_file(file, error))
}

fn in_file(file: &Path, error: impl std::error::Error) -> String {
    format!("{}: {error}", file.display())
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (option, value) = text.split_once('=').ok_or("write it as OPTION=VALUE")?;
    Ok((option.trim().to_owned(), value.trim().to_owned()))
}
