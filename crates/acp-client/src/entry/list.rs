//! The agents of a settings file.

use std::collections::BTreeMap;
use std::str::FromStr;

use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::{AgentEntry, EntryError, saved};

/// The agents under `agent_servers` in a settings file such as Zed's, by name.
///
/// The text may have comments, trailing commas and a byte order mark. An entry without a `command`
/// whose name is a preset's, with or without `-acp` (as in the ACP Registry), adds to that preset.
/// One bad entry does not hide the others.
///
/// ```
/// use acp_client::AgentList;
///
/// let agents: AgentList = r#"{
///     "agent_servers": {
///         "OpenCode": { "type": "custom", "command": "opencode", "args": ["acp"] }, // mine
///         "codex-acp": { "type": "registry" },
///     },
/// }"#
/// .parse()?;
/// assert_eq!(agents.get("opencode")?.args, ["acp"]);
/// assert_eq!(agents.get("codex-acp")?.command, "npx");
/// # Ok::<(), acp_client::EntryError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AgentList {
    entries: BTreeMap<String, Result<AgentEntry, EntryError>>,
}

impl AgentList {
    /// The entry called `name`, in any letter case unless that is ambiguous.
    ///
    /// # Errors
    ///
    /// What is wrong with that entry, or which names there are if none matches.
    pub fn get(&self, name: &str) -> Result<&AgentEntry, EntryError> {
        let lowercase = name.to_lowercase();
        let mut alike = self
            .entries
            .iter()
            .filter_map(|(key, entry)| (key.to_lowercase() == lowercase).then_some(entry));
        let only_alike = alike.next().filter(|_| alike.next().is_none());
        match self.entries.get(name).or(only_alike) {
            Some(entry) => entry.as_ref().map_err(Clone::clone),
            None => {
                let names: Vec<_> = self.entries.keys().collect();
                let message = format!("no agent is called {name:?}; the names are {names:?}");
                Err(EntryError(message))
            }
        }
    }

    /// Each name in alphabetical order, with its entry or the reason why it cannot be used.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Result<&AgentEntry, &EntryError>)> {
        self.entries
            .iter()
            .map(|(name, entry)| (name.as_str(), entry.as_ref()))
    }
}

impl FromStr for AgentList {
    type Err = EntryError;

    fn from_str(text: &str) -> Result<Self, EntryError> {
        let options = ParseOptions {
            // `["--model" "x"]` could mean one argument or two.
            allow_missing_commas: false,
            ..ParseOptions::default()
        };
        let text = text.trim_start_matches('\u{feff}');
        let settings: Value = jsonc_parser::parse_to_serde_value(text, &options)
            .map_err(|error| EntryError(format!("the settings are not valid JSON: {error}")))?;
        let Some(servers) = settings.get("agent_servers").and_then(Value::as_object) else {
            return Err(EntryError(
                "the settings have no \"agent_servers\" object; put each agent in it by name"
                    .into(),
            ));
        };
        let entries = servers.iter().map(|(name, saved)| {
            let preset = AgentEntry::preset(name.strip_suffix("-acp").unwrap_or(name));
            let entry = saved::read(saved, preset)
                .map_err(|error| EntryError(format!("agent {name:?}: {error}")));
            (name.clone(), entry)
        });
        Ok(Self {
            entries: entries.collect(),
        })
    }
}
