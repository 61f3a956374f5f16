//! Reads the rules of each version from their files.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{Level, Rule};
use crate::Side;
use crate::version::{CAPABILITY_GROUPS, Version};

/// What a gate of version 1 comes to in version 2, beside the renamed groups of capabilities.
const V2_GATES: &[(&str, &str)] = &[
    (
        "`A.sessionCapabilities.delete` and `.list`",
        "`A.session.delete`",
    ),
    ("`A.mcpCapabilities.http` or `.sse`", "`A.session.mcp.http`"),
    ("`A.sessionCapabilities.close`", "`A.session`"),
    ("`A.sessionCapabilities.list`", "`A.session`"),
    ("`A.sessionCapabilities.resume`", "`A.session`"),
    ("`A.loadSession`", "`replayFrom` given"),
    ("`A.auth.logout`", "`authMethods` listed"),
    ("load or resume", "resume"),
    ("`C.subagents`, ", ""),
    ("`C.subagents`", "always"),
    ("`C.plan`", "always"),
    ("`C.session.compaction`", "always"),
    ("`C.session.notices`", "always"),
];

pub(super) struct Table {
    pub(super) rules: Vec<Rule>,
    places: HashMap<&'static str, usize>,
}

impl Table {
    pub(super) fn of(version: Version) -> &'static Self {
        static V1: LazyLock<Table> =
            LazyLock::new(|| Table::new(parse(include_str!("catalogue.tsv"), Version::V1)));
        static V2: LazyLock<Table> = LazyLock::new(|| V1.amended(include_str!("v2.tsv")));
        match version {
            Version::V1 => &V1,
            Version::V2 => &V2,
        }
    }

    /// The rules for a server of the remote transport, which hold in either version.
    pub(super) fn of_transport() -> &'static Self {
        static TABLE: LazyLock<Table> =
            LazyLock::new(|| Table::new(parse(include_str!("remote.tsv"), Version::V1)));
        &TABLE
    }

    fn new(rules: Vec<Rule>) -> Self {
        let places = rules.iter().map(Rule::id).zip(0..).collect();
        Self { rules, places }
    }

    pub(super) fn get(&self, id: &str) -> Option<&Rule> {
        self.places.get(id).map(|place| &self.rules[*place])
    }

    fn amended(&self, changes: &'static str) -> Self {
        let dropped: Vec<_> = changes
            .lines()
            .filter_map(|line| line.strip_prefix('-'))
            .flat_map(str::split_whitespace)
            .collect();
        let is_dropped = |rule: &&Rule| {
            dropped.iter().any(|name| match name.strip_suffix('*') {
                Some(family) => rule.id.starts_with(family),
                None => rule.id == *name,
            })
        };
        let kept = self.rules.iter().filter(|rule| !is_dropped(rule));
        let mut rules: Vec<_> = kept.map(carried_over).collect();
        // A new topic follows the topic that comes before it in the file.
        let mut next = 0;
        for rule in parse(changes, Version::V2) {
            let last_of_topic = rules.iter().rposition(|other| other.topic == rule.topic);
            next = last_of_topic.map_or(next, |last| last + 1);
            match rules.iter_mut().find(|other| other.id == rule.id) {
                Some(replaced) => *replaced = rule,
                None => {
                    rules.insert(next, rule);
                    next += 1;
                }
            }
        }
        Self::new(rules)
    }
}

fn carried_over(rule: &Rule) -> Rule {
    let renames = V2_GATES.iter().chain(&CAPABILITY_GROUPS);
    let gate = renames.fold(rule.gate.to_owned(), |gate, (old, new)| {
        gate.replace(old, new)
    });
    Rule {
        version: Version::V2,
        gate: gate.leak(),
        page: match rule.page {
            "prompt-turn" => "prompt-lifecycle",
            page => page,
        },
        ..*rule
    }
}

fn parse(table: &'static str, version: Version) -> Vec<Rule> {
    let mut topic = "";
    let mut rules = Vec::new();
    for line in table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with(['#', '-']))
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
            version,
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
