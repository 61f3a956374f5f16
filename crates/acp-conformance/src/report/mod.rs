//! Outcomes, the verdict, and the forms in which they are written.

mod baseline;
mod finding;
mod json;
mod junit;
mod ledger;
mod options;
mod rerun;
mod text;

use std::fmt;

use crate::{Rule, Side};
pub use finding::Finding;
pub(crate) use ledger::{Ledger, TIMELINE_FRAMES, Timeline};
pub(crate) use options::{Criteria, ReportArgs, print};
pub(crate) use rerun::Rerun;
pub(crate) use text::printable;

/// What a run showed about one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The rule's situation arose, and the rule was kept each time.
    Pass,
    /// A MUST was broken.
    Fail,
    /// A SHOULD was broken, or a MUST in a way that peers commonly tolerate.
    Warn,
    /// The rule does not bind a peer with these capabilities.
    NotApplicable,
    /// The rule's situation never arose.
    NotExercised,
}

impl Outcome {
    /// The outcome as the JSON report spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Warn => "warn",
            Self::NotApplicable => "not-applicable",
            Self::NotExercised => "not-exercised",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a run showed about its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// A session and a prompt ran, and no rule failed.
    Conformant,
    /// A rule failed.
    Nonconformant,
    /// No rule failed, but too little ran to tell.
    Inconclusive,
}

impl Verdict {
    /// The verdict as the JSON report spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Conformant => "conformant",
            Self::Nonconformant => "nonconformant",
            Self::Inconclusive => "inconclusive",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One rule with its outcome and evidence.
#[derive(Clone, Debug)]
pub struct RuleResult {
    rule: &'static Rule,
    outcome: Outcome,
    findings: Vec<Finding>,
    finding_count: u64,
    reason: Option<String>,
    known: bool,
}

impl RuleResult {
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

    /// Why the rule was not applicable or not exercised, where more can be said.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// Whether the baseline lists the rule.
    pub(crate) fn is_known(&self) -> bool {
        self.known
    }

    fn is_stale(&self) -> bool {
        self.known && self.outcome == Outcome::Pass
    }
}

/// What was judged.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) name: String,
    /// `None` where both sides were.
    pub(crate) side: Option<Side>,
    pub(crate) rerun: Option<Rerun>,
}

/// The result of a run. `Display` gives the text that the command prints.
#[derive(Clone, Debug)]
pub struct Report {
    subject: Subject,
    strict: bool,
    rules: Vec<RuleResult>,
    doubts: Vec<String>,
    notes: Vec<String>,
    timelines: Vec<Timeline>,
}

impl Report {
    pub(crate) fn new(mut ledger: Ledger, criteria: &Criteria, subject: Subject) -> Self {
        let sides = subject
            .side
            .map_or(vec![Side::Agent, Side::Client], |side| vec![side]);
        let rules: Vec<_> = Rule::all()
            .iter()
            .filter(|rule| {
                rule.is_observable()
                    && criteria.wants(rule.id())
                    && sides.iter().any(|side| rule.binds(*side))
            })
            .map(|rule| {
                let evidence = ledger.rules.remove(rule.id()).unwrap_or_default();
                let outcome = evidence.outcome();
                let reason = match outcome {
                    Outcome::NotApplicable => evidence
                        .reason()
                        .or_else(|| Some(format!("it applies when: {}", rule.gate()))),
                    Outcome::NotExercised => evidence.reason().or_else(|| match subject.side {
                        Some(side) => rule
                            .why_unchecked(side)
                            .map(|reason| format!("unchecked: {reason}")),
                        None => (!rule.is_monitored())
                            .then(|| "a transcript cannot decide it".to_owned()),
                    }),
                    _ => None,
                };
                let finding_count = evidence.finding_count;
                RuleResult {
                    rule,
                    outcome,
                    findings: evidence.into_findings(),
                    finding_count,
                    reason,
                    known: false,
                }
            })
            .collect();
        let decided = |result: &RuleResult| {
            matches!(
                result.outcome,
                Outcome::Pass | Outcome::Fail | Outcome::Warn
            )
        };
        if ledger.doubts.is_empty() && !rules.iter().any(decided) {
            ledger.inconclusive("none of the chosen rules was exercised");
        }
        Self {
            subject,
            strict: criteria.strict,
            rules,
            doubts: ledger.doubts,
            notes: ledger.notes,
            timelines: ledger.timelines,
        }
    }

    /// The judgement of the whole run.
    pub fn verdict(&self) -> Verdict {
        if self.rules.iter().any(|result| self.counts_against(result)) {
            Verdict::Nonconformant
        } else if self.doubts.is_empty() {
            Verdict::Conformant
        } else {
            Verdict::Inconclusive
        }
    }

    /// The command or the files that were judged.
    pub fn subject(&self) -> &str {
        &self.subject.name
    }

    /// Every observable rule that binds the subject and was not filtered out.
    pub fn rules(&self) -> &[RuleResult] {
        &self.rules
    }

    /// The result of the rule with this id.
    pub fn rule(&self, id: &str) -> Option<&RuleResult> {
        self.rules.iter().find(|result| result.rule.id() == id)
    }

    /// Facts about the run that are no findings.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Why too little ran for a `conformant` verdict. Empty if enough did.
    pub fn doubts(&self) -> &[String] {
        &self.doubts
    }

    /// The verdict and the count of each outcome, on one line.
    pub fn summary(&self) -> String {
        format!("{}: {}", self.verdict(), text::counts(self))
    }

    /// The report as JSON.
    pub fn to_json(&self) -> String {
        json::render(self)
    }

    /// The report as JUnit XML, with a test case for each rule.
    pub fn to_junit(&self) -> String {
        junit::render(self)
    }

    /// The report as one self-contained web page.
    pub fn to_html(&self) -> String {
        crate::html::render(self)
    }

    pub(crate) fn timelines(&self) -> &[Timeline] {
        &self.timelines
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.rules
            .iter()
            .filter(|result| result.outcome == outcome)
            .count()
    }

    /// Whether the outcome would fail the run if no baseline listed it.
    fn is_broken(&self, result: &RuleResult) -> bool {
        result.outcome == Outcome::Fail || (self.strict && result.outcome == Outcome::Warn)
    }

    fn counts_against(&self, result: &RuleResult) -> bool {
        result.is_stale() || (self.is_broken(result) && !result.known)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            anstream::adapter::strip_str(&text::render(self, false))
        )
    }
}
