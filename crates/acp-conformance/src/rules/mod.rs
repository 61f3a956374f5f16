//! The table of rules.

mod coverage;
mod selection;

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use serde::Serialize;

use crate::Side;
pub(crate) use coverage::Coverage;
pub(crate) use selection::{Selection, unknown_id};

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| parse(include_str!("catalogue.tsv")));
static BY_ID: LazyLock<HashMap<&str, &Rule>> =
    LazyLock::new(|| RULES.iter().map(|rule| (rule.id, rule)).collect());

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
    /// Every rule, grouped by topic.
    pub fn all() -> &'static [Rule] {
        &RULES
    }

    /// The rule with this id.
    pub fn find(id: &str) -> Option<&'static Rule> {
        BY_ID.get(id).copied()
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

    /// When the rule applies. `A.` stands for `agentCapabilities.` and `C.` for `clientCapabilities.`.
    pub fn gate(&self) -> &'static str {
        self.gate
    }

    /// The address of the page that the rule comes from.
    pub fn link(&self) -> String {
        match self.page {
            "JSON-RPC" => "https://www.jsonrpc.org/specification".to_owned(),
            page => format!("https://agentclientprotocol.com/protocol/v1/{page}"),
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
            (self.is_implied(), implied),
            (self.basis.starts_with("schema"), schema),
        ]
        .into_iter()
        .filter_map(|(applies, caveat)| applies.then_some(caveat))
    }

    /// `agent`, `client` or `both`.
    pub(crate) fn sides(&self) -> &'static str {
        self.side.map_or("both", Side::as_str)
    }
}

/// The rule with an id that is written in our own code.
#[track_caller]
pub(crate) fn get(id: &str) -> &'static Rule {
    match Rule::find(id) {
        Some(rule) => rule,
        None => panic!("`{id}` is not in the table of rules"),
    }
}

fn parse(table: &'static str) -> Vec<Rule> {
    let mut topic = "";
    let mut rules = Vec::new();
    for line in table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if line.starts_with('[') {
            topic = line.trim_matches(['[', ']']);
            continue;
        }
        let columns: Vec<_> = line.split('\t').collect();
        let [id, side, level, observation, page, basis, gate, sentence] = columns[..] else {
            panic!("a rule has eight columns: {line}");
        };
        let side = [Side::Agent, Side::Client]
            .into_iter()
            .find(|known| known.as_str() == side);
        let level = if level == "must" {
            Level::Must
        } else {
            Level::Should
        };
        rules.push(Rule {
            id,
            topic,
            side,
            level,
            observation,
            page,
            basis,
            gate,
            sentence,
        });
    }
    rules
}
