//! Agents as data.

#[cfg(feature = "agent-list")]
mod distribution;
#[cfg(feature = "agent-list")]
mod list;
#[cfg(feature = "agent-list")]
mod registry;
mod saved;

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

#[cfg(feature = "agent-list")]
pub use self::{
    distribution::RegistryBinary,
    list::AgentList,
    registry::{AgentRegistry, RegistryAgent},
};
pub use saved::EntryError;

/// All that it takes to start one agent, so that supporting another is one more entry.
///
/// Its JSON is that of a custom entry in Zed's `agent_servers`: `command`, and optionally `args`,
/// `env`, the three `default_` keys and `missing_files_read_empty`. Other keys are ignored.
/// `Debug` hides the values in `env`.
///
/// ```
/// use acp_client::AgentEntry;
///
/// let entry: AgentEntry =
///     serde_json::from_str(r#"{"type": "custom", "command": "opencode", "args": ["acp"]}"#)?;
/// assert_eq!(entry, AgentEntry::new("opencode").args(["acp"]));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AgentEntry {
    /// The program: a name to find on `PATH`, or a path, which may start with `~`.
    pub command: String,
    /// Its arguments, passed as they are, with no shell in between.
    pub args: Vec<String>,
    /// Variables added to the app's own environment.
    pub env: BTreeMap<String, String>,
    /// Whether this agent needs a missing file to read as empty text before it will create it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub missing_files_read_empty: bool,
    /// The mode that each new session is put in. If the agent does not offer it,
    /// [`new_session`](crate::AgentConnection::new_session) fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_mode: Option<String>,
    /// The model that each new session is given, if the agent offers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_model: Option<String>,
    /// The values that each new session's options are given, by id, where the agent offers them.
    /// A switch takes `true` or `false`. These go before the two other defaults.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub default_config_options: BTreeMap<String, String>,
}

impl AgentEntry {
    /// An entry with no arguments.
    pub fn new(command: impl Into<String>) -> Self {
        Self {
            command: command.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            missing_files_read_empty: false,
            default_mode: None,
            default_model: None,
            default_config_options: BTreeMap::new(),
        }
    }

    /// The built-in entry of that name, in any letter case: `claude`, `codex` or `gemini`.
    pub fn preset(name: &str) -> Option<Self> {
        Self::presets().find_map(|(known, entry)| known.eq_ignore_ascii_case(name).then_some(entry))
    }

    /// Every built-in entry, with its name.
    pub fn presets() -> impl Iterator<Item = (&'static str, Self)> {
        // With no tag, npm silently picks an old release whose `engines` fit an old Node.
        let npx = |package| Self::new("npx").args(["-y".into(), format!("{package}@latest")]);
        let gemini = Self::new("gemini").args(["--acp"]);
        [
            ("claude", npx("@agentclientprotocol/claude-agent-acp")),
            ("codex", npx("@agentclientprotocol/codex-acp")),
            ("gemini", gemini.missing_files_read_empty(true)),
        ]
        .into_iter()
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets [`missing_files_read_empty`](#structfield.missing_files_read_empty).
    #[must_use]
    pub fn missing_files_read_empty(mut self, empty: bool) -> Self {
        self.missing_files_read_empty = empty;
        self
    }

    /// The command to spawn, with its program found as a shell would find it: by the entry's own
    /// `PATH` if it sets one, and on Windows by `PATHEXT`, so that `npx` means `npx.cmd`.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::NotFound`] if there is no such program, and
    /// [`io::ErrorKind::PermissionDenied`] if the file cannot be run.
    pub fn to_command(&self) -> io::Result<Command> {
        acp_process::resolve(Command::new(&self.command).args(&self.args).envs(&self.env))
    }

    pub(crate) fn has_defaults(&self) -> bool {
        self.default_mode.is_some()
            || self.default_model.is_some()
            || !self.default_config_options.is_empty()
    }
}

/// The preset for a name in a settings file or the registry, where it may end in `-acp`.
#[cfg(feature = "agent-list")]
fn preset_for(name: &str) -> Option<AgentEntry> {
    let name = name.to_lowercase();
    AgentEntry::preset(name.strip_suffix("-acp").unwrap_or(&name))
}

/// [`acp_process::resolve`] for a program that is to run in `cwd` with `env`.
pub(crate) fn resolve<'a>(
    program: &str,
    env: impl Iterator<Item = (&'a str, &'a str)>,
    cwd: &Path,
) -> io::Result<Command> {
    acp_process::resolve(Command::new(program).envs(env).current_dir(cwd))
}

impl<'de> Deserialize<'de> for AgentEntry {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = serde_json::Value::deserialize(deserializer)?;
        saved::read(&saved, None).map_err(serde::de::Error::custom)
    }
}

impl fmt::Debug for AgentEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentEntry")
            .field("command", &self.command)
            .field("args", &self.args)
            .field("env", &self.env.keys())
            .field("missing_files_read_empty", &self.missing_files_read_empty)
            .field("default_mode", &self.default_mode)
            .field("default_model", &self.default_model)
            .field("default_config_options", &self.default_config_options)
            .finish()
    }
}
