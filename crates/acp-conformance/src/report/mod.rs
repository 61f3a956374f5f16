//! Outcomes, the verdict, and the forms in which they are written.

mod advice;
mod baseline;
mod course;
mod criteria;
mod finding;
mod github;
mod json;
mod junit;
mod ledger;
mod offence;
mod options;
mod rerun;
mod results;
mod text;
mod timeline;

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use crate::Side;
pub(crate) use course::Protocol;
use course::{Course, IdlePrompt};
pub(crate) use criteria::Criteria;
pub use finding::Finding;
pub(crate) use github::inert;
pub(crate) use ledger::Ledger;
pub(crate) use offence::Offence;
pub(crate) use options::{ReportArgs, print};
pub(crate) use rerun::Rerun;
pub use results::RuleResult;
pub(crate) use text::{STALE, printable};
pub(crate) use timeline::{FrameLog, Moment, Timeline};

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

/// What was judged.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) name: String,
    /// `None` where both sides were.
    pub(crate) side: Option<Side>,
    pub(crate) rerun: Option<Rerun>,
}

/// The options of the command line that a report speaks of.
#[derive(Clone, Debug, Default)]
struct Invocation {
    only: Vec<String>,
    baseline: Option<String>,
    html: Option<String>,
}

/// The result of a run. `Display` gives the text that the command prints.
#[derive(Clone, Debug)]
pub struct Report {
    subject: Subject,
    invocation: Invocation,
    strict: bool,
    /// Whether some rules were left out by choice.
    narrowed: bool,
    rules: Vec<RuleResult>,
    doubts: Vec<String>,
    notes: Vec<String>,
    timelines: Vec<Timeline>,
    course: Course,
    started: Timestamp,
    time: Duration,
}

impl Report {
    pub(crate) fn new(mut ledger: Ledger, criteria: &Criteria, subject: Subject) -> Self {
        let now = Timestamp::now();
        ledger.course.end_probe(now);
        if ledger.course.protocols.is_empty() {
            ledger.protocol(Protocol::of(&criteria.schema));
        }
        for idle in ledger.course.idle_prompts.clone() {
            if idle.given && criteria.strict {
                ledger.inconclusive(idle.to_string());
            }
        }
        let mut rules = results::collect(&mut ledger, criteria, subject.side);
        if ledger.course.interrupted {
            rules.iter_mut().for_each(RuleResult::cut_short);
        }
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
            invocation: Invocation::default(),
            strict: criteria.strict,
            narrowed: criteria
                .version
                .rules()
                .iter()
                .any(|rule| !criteria.wants(rule.id())),
            rules,
            doubts: ledger.doubts,
            notes: ledger.notes,
            timelines: ledger.timelines,
            course: ledger.course,
            started: criteria.started,
            time: course::since(criteria.started, now),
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

    pub(crate) fn protocols(&self) -> impl Iterator<Item = &Protocol> {
        self.course.protocols.iter()
    }

    /// The prompts that provoked nothing, but for those that are among the doubts.
    pub(crate) fn idle_prompts(&self) -> impl Iterator<Item = &IdlePrompt> {
        let idle = self.course.idle_prompts.iter();
        idle.filter(|idle| !(idle.given && self.strict))
    }

    /// The command that judges this rule alone, where a command made the report.
    pub(crate) fn rerun(&self, result: &RuleResult) -> Option<String> {
        let rerun = self.subject.rerun.as_ref()?;
        Some(rerun.only(result.rule.id()))
    }

    pub(crate) fn count(&self, outcome: Outcome) -> usize {
        self.rules
            .iter()
            .filter(|result| result.outcome == outcome)
            .count()
    }

    /// Whether the outcome would fail the run if no baseline listed it.
    fn is_broken(&self, result: &RuleResult) -> bool {
        result.outcome == Outcome::Fail || (self.strict && result.outcome == Outcome::Warn)
    }

    /// Whether the baseline lists a rule that passes. The rest of an interrupted run might have broken it.
    pub(crate) fn is_stale(&self, result: &RuleResult) -> bool {
        result.known && result.outcome == Outcome::Pass && !self.course.interrupted
    }

    pub(crate) fn counts_against(&self, result: &RuleResult) -> bool {
        self.is_stale(result) || (self.is_broken(result) && !result.known)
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
