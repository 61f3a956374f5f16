//! The command line.

use std::path::PathBuf;

use acp_client::{AgentEntry, AgentList};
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

    /// The session's folder
    #[arg(long, value_name = "DIR", default_value = ".", value_parser = folder)]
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

impl Args {
    pub(crate) fn entry(&self) -> Result<AgentEntry, String> {
        let mut entry = match (&self.preset, &self.agents) {
            (Some(name), Some(file)) => {
                let in_file =
                    |error: &dyn std::error::Error| format!("{}: {error}", file.display());
                let text = std::fs::read_to_string(file).map_err(|error| in_file(&error))?;
                let agents: AgentList = text.parse().map_err(|error| in_file(&error))?;
                agents.get(name).map_err(|error| in_file(&error))?.clone()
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

/// Agents file sessions by folder, so one folder must have one spelling.
fn folder(text: &str) -> Result<PathBuf, &'static str> {
    // The canonical spelling on Windows is one that many programs refuse.
    let path = match cfg!(windows) {
        true => std::path::absolute(text),
        false => std::fs::canonicalize(text),
    };
    let folder = path.ok().filter(|path| path.is_dir());
    folder.ok_or("there is no such folder")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (option, value) = text.split_once('=').ok_or("write it as OPTION=VALUE")?;
    Ok((option.trim().to_owned(), value.trim().to_owned()))
}
