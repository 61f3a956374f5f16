//! The agents of a settings file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde_json::Value;

use super::{AgentEntry, AgentRegistry, EntryError, RegistryAgent, preset_for, saved};

/// The agents under `agent_servers` in a settings file such as Zed's, by name.
///
/// The text may have comments, trailing commas and a byte order mark. An entry without a `command`
/// whose name is a preset's, with or without `-acp` (as in the ACP Registry), adds to that preset.
/// Other entries of the type `registry` need [`with_registry`](Self::with_registry).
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
#[derive(Clone, Default, PartialEq, Eq)]
pub struct AgentList {
    entries: BTreeMap<String, Result<AgentEntry, EntryError>>,
    /// The entries that leave their command to the registry, as they were saved.
    from_registry: BTreeMap<String, Value>,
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

    /// Gives each entry of the type `registry` the command of the agent that has its name as id.
    /// The entry's own `env` goes before the registry's. A preset stays if the registry gives no
    /// command for it.
    ///
    /// For an agent that has a [`binary`](RegistryAgent::binary), `unpacked` gives the folder in
    /// which the app has unpacked it, if it has. Otherwise the agent's package is used.
    ///
    /// ```
    /// use acp_client::{AgentList, AgentRegistry, EntryError};
    ///
    /// fn agents(settings: &str, index: &[u8]) -> Result<AgentList, EntryError> {
    ///     let registry = AgentRegistry::from_slice(index)?;
    ///     Ok(settings.parse::<AgentList>()?.with_registry(&registry, |_| None))
    /// }
    /// ```
    #[must_use]
    pub fn with_registry(
        mut self,
        registry: &AgentRegistry,
        unpacked: impl Fn(&RegistryAgent) -> Option<PathBuf>,
    ) -> Self {
        for (name, saved) in &self.from_registry {
            let listed = registry.get(name).and_then(|agent| {
                let binary = agent
                    .binary()
                    .and_then(|it| Some(it.entry(unpacked(agent)?)));
                binary.map_or_else(|| agent.entry(), Ok)
            });
            let entry = listed.or_else(|error| preset_for(name).ok_or(error));
            let entry = entry.and_then(|entry| read(name, saved, Some(entry)));
            self.entries.insert(name.clone(), entry);
        }
        self
    }
}

fn read(name: &str, saved: &Value, base: Option<AgentEntry>) -> Result<AgentEntry, EntryError> {
    saved::read(saved, base).map_err(|error| EntryError(format!("agent {name:?}: {error}")))
}

/// Leaves out the saved form, in which `env` has its values.
impl fmt::Debug for AgentList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentList")
            .field("entries", &self.entries)
            .finish()
    }
}

impl FromStr for AgentList {
    type Err = EntryError;

    fn from_str(text: &str) -> Result<Self, EntryError> {
        let settings: Value = crate::jsonc::parse(text)
            .map_err(|error| EntryError(format!("the settings are not valid JSON: {error}")))?;
        let Some(servers) = settings.get("agent_servers").and_then(Value::as_object) else {
            return Err(EntryError(
                "the settings have no \"agent_servers\" object; put each agent in it by name"
                    .into(),
            ));
        };
        let mut list = Self::default();
        for (name, saved) in servers {
            list.entries
                .insert(name.clone(), read(name, saved, preset_for(name)));
            if saved::is_from_registry(saved) {
                list.from_registry.insert(name.clone(), saved.clone());
            }
        }
        Ok(list)
    }
}
