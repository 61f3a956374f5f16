//! The table of rules.

mod coverage;
mod selection;
mod table;

use std::fmt;

use serde::Serialize;

use crate::Side;
use crate::version::Version;
pub(crate) use coverage::Coverage;
pub(crate) use selection::{Selection, unknown_id};

use table::Table;

/// How firmly the specification asks for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// Breaking the rule is a failure.
    Must,
    /// Breaking the rule is a warning.
    Should,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Must => "MUST",
            Self::Should => "SHOULD",
        })
    }
}

/// One requirement of the protocol.
///
/// ```
/// use acp_conformance::{Level, Rule, Side};
///
/// let rule = Rule::find("cancel.stop-reason").unwrap();
/// assert_eq!(rule.level(), Level::Must);
/// assert!(rule.binds(Side::Agent) && rule.is_checked(Side::Agent));
/// ```
#[derive(Debug)]
pub struct Rule {
    version: Version,
    id: &'static str,
    topic: &'static str,
    side: Option<Side>,
    level: Level,
    observation: &'static str,
    page: &'static str,
    basis: &'static str,
    gate: &'static str,
    sentence: &'static str,
}

impl Rule {
    /// Every rule of protocol version 1, grouped by topic.
    pub fn all() -> &'static [Rule] {
        Version::V1.rules()
    }

    /// Every rule of this version of the protocol. There are none for an unknown version.
    ///
    /// Version 2 is a preview, so its rules follow its makers' changes.
    pub fn of_protocol(version: u16) -> &'static [Rule] {
        Version::from_number(version.into()).map_or(&[], Version::rules)
    }

    /// The rules for a server of the remote transport, which only `agent --url` judges.
    pub fn of_transport() -> &'static [Rule] {
        &Table::of_transport().rules
    }

    /// The rule with this id in version 1, or else in version 2 or of the transport.
    pub fn find(id: &str) -> Option<&'static Rule> {
        (Table::of(Version::V1).get(id))
            .or_else(|| Table::of(Version::V2).get(id))
            .or_else(|| Table::of_transport().get(id))
    }

    /// The id, such as `cancel.stop-reason`. Ids never change.
    pub fn id(&self) -> &'static str {
        self.id
    }

    /// The heading that the rule is listed under.
    pub fn topic(&self) -> &'static str {
        self.topic
    }

    /// Whether breaking the rule fails or warns.
    pub fn level(&self) -> Level {
        self.level
    }

    /// Whether `side` has to keep the rule.
    pub fn binds(&self, side: Side) -> bool {
        self.side.is_none_or(|bound| bound == side)
    }

    /// What the rule asks for.
    pub fn sentence(&self) -> &'static str {
        self.sentence
    }

    /// When the rule applies. `A.` stands for `agentCapabilities.` and `C.` for `clientCapabilities.`,
    /// or in version 2 for that side's `capabilities.`.
    pub fn gate(&self) -> &'static str {
        self.gate
    }

    /// The address of the page that the rule comes from.
    pub fn link(&self) -> String {
        match self.page {
            "RFD" => "https://agentclientprotocol.com/rfds/streamable-http-websocket-transport"
                .to_owned(),
            "JSON-RPC" => "https://www.jsonrpc.org/specification".to_owned(),
            page => format!(
                "https://agentclientprotocol.com/protocol/v{}/{page}",
                self.version.number()
            ),
        }
    }

    /// Whether the page describes the behaviour without a MUST or SHOULD, so that the level is our judgement.
    pub fn is_implied(&self) -> bool {
        self.basis.ends_with("implied")
    }

    /// Whether anything on a connection can show that the rule is kept.
    pub fn is_observable(&self) -> bool {
        self.observation != "none"
    }

    /// What a reader should know about how firm the rule is.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = &'static str> {
        let implied = "the specification implies this without a MUST or SHOULD, so the level is our judgement";
        let schema = "only the schema or a draft page confirms this rule";
        [
            (self.is_implied() && !self.is_of_transport(), implied),
            (
                self.is_of_transport(),
                "the transport is not yet stable, so this only warns",
            ),
            (
                self.basis == "practice",
                "its RFD is silent on this, so it is advice",
            ),
            (self.basis.starts_with("schema"), schema),
        ]
        .into_iter()
        .filter_map(|(applies, caveat)| applies.then_some(caveat))
    }

    pub(crate) fn is_of_transport(&self) -> bool {
        self.page == "RFD"
    }

    pub(crate) fn version(&self) -> Version {
        self.version
    }

    /// The gate, with the capabilities named as they are on the wire.
    pub(crate) fn gate_in_full(&self) -> String {
        let agent = self
            .version
            .pick("`agentCapabilities.", "the agent's `capabilities.");
        let client = self
            .version
            .pick("`clientCapabilities.", "the client's `capabilities.");
        self.gate.replace("`A.", agent).replace("`C.", client)
    }

    /// `agent`, `client` or `both`.
    pub(crate) fn sides(&self) -> &'static str {
        self.side.map_or("both", Side::as_str)
    }
}

impl Version {
    pub(crate) fn rules(self) -> &'static [Rule] {
        &Table::of(self).rules
    }

    /// What a rule whose id is written in our own code comes to in this version, if it applies.
    #[track_caller]
    pub(crate) fn rule(self, id: &str) -> Option<&'static Rule> {
        let rule = Table::of(self).get(self.rule_id(id));
        let rule = rule.or_else(|| Table::of_transport().get(id));
        assert!(
            rule.is_some() || Rule::find(id).is_some(),
            "`{id}` is not in the table of rules"
        );
        rule
    }
}
