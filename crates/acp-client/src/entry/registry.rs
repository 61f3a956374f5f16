//! The index of the ACP Registry.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::distribution::{self, RegistryBinary};
use super::{AgentEntry, EntryError};

/// Hundreds of times the size of the real index.
const MAX_INDEX_BYTES: usize = 16 << 20;

/// The agents of the [ACP Registry](https://github.com/agentclientprotocol/registry), by id.
///
/// The app fetches and caches the index, `registry.json`. Nothing is downloaded here. One bad
/// agent does not hide the others.
///
/// ```
/// use acp_client::AgentRegistry;
///
/// let registry = AgentRegistry::from_slice(br#"{"version": "1.0.0", "agents": [{
///     "id": "helper", "name": "Helper", "version": "1.2.3", "description": "Helps.",
///     "distribution": {"npx": {"package": "@example/helper", "args": ["--acp"]}}
/// }]}"#)?;
/// let entry = registry.get("helper")?.entry()?;
/// assert_eq!(entry.args, ["-y", "@example/helper@1.2.3", "--acp"]);
/// # Ok::<(), acp_client::EntryError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AgentRegistry {
    agents: BTreeMap<String, Result<RegistryAgent, EntryError>>,
}

/// One agent of an [`AgentRegistry`]. Its texts and addresses are its publisher's word.
///
/// It serializes as its public fields, for a picker in a web view.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RegistryAgent {
    /// Its id, which is safe as the name of a folder.
    pub id: String,
    /// Its version, which is safe as the name of a folder.
    pub version: String,
    /// What to call it.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The URL of its icon, an SVG.
    pub icon: Option<String>,
    /// The URL of its home page, or else of its source.
    pub website: Option<String>,
    /// An SPDX expression, or `proprietary`.
    pub license: Option<String>,
    /// The URL of its terms.
    pub license_url: Option<String>,
    #[serde(skip)]
    package: Result<Option<AgentEntry>, EntryError>,
    #[serde(skip)]
    binary: Result<Option<RegistryBinary>, EntryError>,
}

impl AgentRegistry {
    /// Reads an index of up to 16 MiB.
    ///
    /// # Errors
    ///
    /// If `index` is none, or of a later major version than 1.
    pub fn from_slice(index: &[u8]) -> Result<Self, EntryError> {
        let refuse = |cause: &str| EntryError(format!("the registry's index {cause}"));
        if index.len() > MAX_INDEX_BYTES {
            return Err(refuse("is over 16 MiB; check its address"));
        }
        let index = index.strip_prefix("\u{feff}".as_bytes()).unwrap_or(index);
        let index: Value = serde_json::from_slice(index)
            .map_err(|error| refuse(&format!("is not valid JSON ({error}); fetch it again")))?;
        let Some(listed) = index["agents"].as_array() else {
            return Err(refuse("has no \"agents\" list; check its address"));
        };
        if index["version"]
            .as_str()
            .is_some_and(|it| it.split('.').next() != Some("1"))
        {
            return Err(refuse("is not of version 1; fetch the one under /v1/"));
        }
        let mut agents = BTreeMap::new();
        for (position, agent) in listed.iter().enumerate() {
            let id =
                text(agent, "id").map_or_else(|| format!("#{position}"), |id| id.to_lowercase());
            let agent = match agents.contains_key(&id) {
                true => Err(EntryError("it is listed twice".into())),
                false => RegistryAgent::read(agent),
            };
            let agent = agent.map_err(|error| blame(&id, &error));
            agents.insert(id, agent);
        }
        Ok(Self { agents })
    }

    /// The agent of that id, in any letter case.
    ///
    /// # Errors
    ///
    /// What is wrong with its listing, or that there is none.
    pub fn get(&self, id: &str) -> Result<&RegistryAgent, EntryError> {
        match self.agents.get(&id.to_lowercase()) {
            Some(agent) => agent.as_ref().map_err(Clone::clone),
            None => Err(EntryError(format!(
                "the registry has no agent {id:?}; fetch its index again, or write a custom entry"
            ))),
        }
    }

    /// Each id in alphabetical order, with its agent or the reason why it cannot be used.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Result<&RegistryAgent, &EntryError>)> {
        self.agents
            .iter()
            .map(|(id, agent)| (id.as_str(), agent.as_ref()))
    }
}

impl RegistryAgent {
    fn read(agent: &Value) -> Result<Self, EntryError> {
        let name_part = |key| {
            text(agent, key)
                .filter(|it| distribution::is_name(it, "+"))
                .ok_or_else(|| {
                    EntryError(format!(
                        "{key:?} must be letters and digits, with . _ + or - between"
                    ))
                })
        };
        let (id, version) = (name_part("id")?, name_part("version")?);
        // The registry does not say which agents need this.
        let needs_empty_reads =
            super::preset_for(&id).is_some_and(|it| it.missing_files_read_empty);
        let base = AgentEntry::new("").missing_files_read_empty(needs_empty_reads);
        let ways = &agent["distribution"];
        Ok(Self {
            package: distribution::package(ways, &version, base.clone()),
            binary: distribution::binary(ways, base),
            name: text(agent, "name").unwrap_or_else(|| id.clone()),
            description: text(agent, "description").unwrap_or_default(),
            icon: text(agent, "icon"),
            website: text(agent, "website").or_else(|| text(agent, "repository")),
            license: text(agent, "license"),
            license_url: text(agent, "license_url"),
            id,
            version,
        })
    }

    /// The entry that runs one exact version through `npx`, or else `uvx`.
    ///
    /// # Errors
    ///
    /// If the agent comes only as a [`binary`](Self::binary), or its listing is faulty.
    pub fn entry(&self) -> Result<AgentEntry, EntryError> {
        let cause = match (&self.package, &self.binary) {
            (Ok(Some(entry)), _) => return Ok(entry.clone()),
            (Err(error), _) | (_, Err(error)) => error.0.clone(),
            (_, Ok(Some(_))) => "it comes as an archive; download and unpack that first".into(),
            (_, Ok(None)) => format!("it has no build for {}", distribution::platform()),
        };
        Err(blame(&self.id, &EntryError(cause)))
    }

    /// The archive for this system and processor, if there is a valid one.
    pub fn binary(&self) -> Option<&RegistryBinary> {
        self.binary.as_ref().ok()?.as_ref()
    }
}

fn text(object: &Value, key: &str) -> Option<String> {
    let text = object[key].as_str()?.trim();
    (!text.is_empty()).then(|| text.into())
}

fn blame(id: &str, error: &EntryError) -> EntryError {
    EntryError(format!("agent {id:?} of the registry: {error}"))
}
