//! Which rules a report lists, and what it says of each.

use std::collections::HashSet;

use super::ledger::{Evidence, Untried};
use super::{Criteria, Finding, Ledger, Outcome};
use crate::cli::has_flag;
use crate::{Rule, Side};

/// The flags that provoke whole topics, for the rules that no probe has named a flag for.
const TOPIC_FLAGS: &[(Side, &str, &str)] = &[
    (Side::Agent, "auth.unlocks", "--auth-method"),
    (Side::Agent, "background.", "--feature-prompt"),
    (Side::Agent, "cancel.", "--busy-prompt"),
    (Side::Agent, "compact.", "--feature-prompt"),
    (Side::Agent, "diff.", "--feature-prompt"),
    (Side::Agent, "elicit.", "--elicit-prompt"),
    (Side::Agent, "fs.", "--feature-prompt"),
    (Side::Agent, "item.", "--feature-prompt"),
    (Side::Agent, "notice.", "--feature-prompt"),
    (Side::Agent, "perm.", "--tool-prompt"),
    (Side::Agent, "plan.", "--feature-prompt"),
    (Side::Agent, "sub.", "--subagent-prompt"),
    (Side::Agent, "term.", "--feature-prompt"),
    (Side::Agent, "terminal.", "--feature-prompt"),
    (Side::Agent, "tool.", "--tool-prompt"),
];

const NOTHING_SENT: &str = "nothing that this rule is about was sent";

/// One rule with its outcome and evidence.
#[derive(Clone, Debug)]
pub struct RuleResult {
    pub(super) rule: &'static Rule,
    pub(super) outcome: Outcome,
    pub(super) findings: Vec<Finding>,
    pub(super) finding_count: u64,
    pub(super) reason: Option<String>,
    pub(super) known: bool,
    untried: Vec<Untried>,
    flags: Vec<String>,
}

/// The results of the chosen rules that bind `side`, or with `None` either side.
pub(super) fn collect(
    ledger: &mut Ledger,
    criteria: &Criteria,
    side: Option<Side>,
) -> Vec<RuleResult> {
    // Transcripts may be of both versions.
    let spoken = ledger.course.protocols.iter();
    let mut rules: Vec<_> = spoken
        .flat_map(|protocol| Rule::of_protocol(protocol.version))
        .collect();
    let was_probed = |rule: &&Rule| ledger.rules.contains_key(rule.id());
    rules.extend(Rule::of_transport().iter().filter(was_probed));
    let mut listed = HashSet::new();
    rules.retain(|rule| listed.insert(rule.id()));
    rules
        .into_iter()
        .filter(|rule| {
            rule.is_observable()
                && criteria.wants(rule.id())
                && side.is_none_or(|side| rule.binds(side))
        })
        .map(|rule| {
            RuleResult::new(
                rule,
                ledger.rules.remove(rule.id()).unwrap_or_default(),
                side,
            )
        })
        .collect()
}

impl RuleResult {
    fn new(rule: &'static Rule, evidence: Evidence, side: Option<Side>) -> Self {
        let rule = evidence.broken.unwrap_or(rule);
        let outcome = evidence.outcome();
        let mut flags = Vec::new();
        let reason = match outcome {
            Outcome::NotApplicable => evidence
                .reason()
                .or_else(|| Some(format!("it applies when: {}", rule.gate()))),
            Outcome::NotExercised => evidence
                .reason()
                .or_else(|| why_unchecked(rule, side))
                .or_else(|| {
                    flags.extend(topic_flag(rule, side).map(str::to_owned));
                    Some(NOTHING_SENT.to_owned())
                }),
            _ => None,
        };
        let untried: Vec<_> = match outcome {
            Outcome::NotApplicable => Vec::new(),
            _ => evidence.untried().cloned().collect(),
        };
        if outcome == Outcome::NotExercised || !untried.is_empty() {
            let reasons = reason.iter().chain(untried.iter().map(|part| &part.reason));
            for flag in reasons.flat_map(|reason| flags_in(reason)) {
                if !flags.iter().any(|known| known == flag) {
                    flags.push(flag.to_owned());
                }
            }
        } else {
            flags.clear();
        }
        Self {
            rule,
            outcome,
            finding_count: evidence.finding_count,
            findings: evidence.into_findings(),
            reason,
            known: false,
            untried,
            flags,
        }
    }

    /// A rule that an interrupted run never came to needs no flag.
    pub(super) fn cut_short(&mut self) {
        if self.reason() == Some(NOTHING_SENT) {
            self.reason = Some("the run was interrupted before it came to this rule".to_owned());
            self.flags.clear();
        }
    }

    /// The rule that was judged.
    pub fn rule(&self) -> &'static Rule {
        self.rule
    }

    /// What the run showed.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The first findings: at most 20 failures and 20 warnings for each side.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// How often the rule was broken, repeats included.
    pub fn finding_count(&self) -> u64 {
        self.finding_count
    }

    /// Why the rule was not applicable or not exercised.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// The parts of the rule that the run did not try, each with the reason.
    pub fn untried(&self) -> impl Iterator<Item = (&str, &str)> {
        self.untried
            .iter()
            .map(|untried| (untried.part, &*untried.reason))
    }

    /// The flags of the command line, such as `--tool-prompt`, that would exercise what this run did not.
    pub fn flags(&self) -> impl Iterator<Item = &str> {
        self.flags.iter().map(String::as_str)
    }

    /// Whether the baseline lists the rule.
    pub(crate) fn is_known(&self) -> bool {
        self.known
    }
}

fn why_unchecked(rule: &Rule, side: Option<Side>) -> Option<String> {
    match side {
        Some(side) => rule
            .why_unchecked(side)
            .map(|reason| format!("unchecked: {reason}")),
        None => (!rule.is_monitored()).then(|| "a transcript cannot decide it".to_owned()),
    }
}

fn topic_flag(rule: &Rule, side: Option<Side>) -> Option<&'static str> {
    TOPIC_FLAGS
        .iter()
        .find(|(of, start, _)| side == Some(*of) && rule.id().starts_with(start))
        .map(|(.., flag)| *flag)
}

/// The suites' flags that `reason` names. It may also quote a peer, whose flags are not ours.
fn flags_in(reason: &str) -> impl Iterator<Item = &str> {
    reason
        .split(|c: char| !c.is_ascii_lowercase() && c != '-')
        .filter(|word| {
            word.strip_prefix("--")
                .is_some_and(|flag| has_flag("agent", flag) || has_flag("client", flag))
        })
}
