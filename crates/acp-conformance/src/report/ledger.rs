//! The evidence gathered so far, per rule, in bounded memory.

use std::collections::HashMap;

use super::course::Course;
use super::timeline::{Room, Timeline};
use super::{Finding, Outcome};
use crate::version::Version;
use crate::{Frame, Level, Rule};

/// Findings kept for one rule and side, and as many again that say something new. The rest are counted.
const KEPT_FINDINGS: usize = 10;

/// A part or situation of a rule that a run did not try.
#[derive(Clone, Debug)]
pub(super) struct Untried {
    pub(super) part: &'static str,
    pub(super) reason: String,
    /// Whether the rule cannot pass without it.
    withholds_pass: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    /// The rule as the version has it in which it was broken.
    pub(super) broken: Option<&'static Rule>,
    passed: bool,
    failures: Vec<Finding>,
    warnings: Vec<Finding>,
    pub(super) finding_count: u64,
    not_exercised: Option<String>,
    not_applicable: Option<String>,
    /// Whether the rule's gate was open on any connection. `None` until a gate has been seen.
    gate_open: Option<bool>,
    untried: Vec<Untried>,
    tried: Vec<&'static str>,
}

impl Evidence {
    pub(super) fn outcome(&self) -> Outcome {
        if !self.failures.is_empty() {
            Outcome::Fail
        } else if !self.warnings.is_empty() {
            Outcome::Warn
        } else if self.missing().next().is_some() && (self.passed || !self.is_inapplicable()) {
            Outcome::NotExercised
        } else if self.passed {
            Outcome::Pass
        } else if self.is_inapplicable() {
            Outcome::NotApplicable
        } else {
            Outcome::NotExercised
        }
    }

    fn is_inapplicable(&self) -> bool {
        self.not_exercised.is_none()
            && (self.not_applicable.is_some() || self.gate_open == Some(false))
    }

    pub(super) fn reason(&self) -> Option<String> {
        let missing = self.missing().next();
        match missing {
            Some(Untried { part, reason, .. }) if self.passed => Some(format!(
                "it was kept where it was tried, but one part was not tried ({part}): {reason}"
            )),
            _ => (self.not_exercised.clone())
                .or_else(|| self.not_applicable.clone())
                .or_else(|| missing.map(|untried| untried.reason.clone())),
        }
    }

    pub(super) fn untried(&self) -> impl Iterator<Item = &Untried> {
        let is_open = |untried: &&Untried| !self.tried.contains(&untried.part);
        self.untried.iter().filter(is_open)
    }

    /// The untried parts that keep the rule from passing.
    fn missing(&self) -> impl Iterator<Item = &Untried> {
        self.untried().filter(|untried| untried.withholds_pass)
    }

    fn add_untried(&mut self, new: Untried) {
        if self.untried.iter().all(|known| known.part != new.part) {
            self.untried.push(new);
        }
    }

    pub(super) fn into_findings(self) -> Vec<Finding> {
        self.failures.into_iter().chain(self.warnings).collect()
    }
}

/// A rule may be a SHOULD in one version, and a MUST in the other.
fn firmer(a: Option<&'static Rule>, b: Option<&'static Rule>) -> Option<&'static Rule> {
    a.into_iter()
        .chain(b)
        .min_by_key(|rule| rule.level() != Level::Must)
}

/// Past the limit only a new message is kept, so that a flood of one fault cannot crowd out another.
fn keep(kept: &mut Vec<Finding>, finding: Finding) {
    let same_side = || {
        kept.iter()
            .filter(|earlier| earlier.side() == finding.side())
    };
    let is_new = || same_side().all(|earlier| earlier.message() != finding.message());
    let count = same_side().count();
    if count < KEPT_FINDINGS || (count < 2 * KEPT_FINDINGS && is_new()) {
        kept.push(finding.located());
    }
}

/// What monitors and probes have seen. A failure outranks a warning, which outranks a pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// What a rule that this version lacks comes to is dropped.
    version: Version,
    dropped: Evidence,
    pub(super) rules: HashMap<&'static str, Evidence>,
    pub(super) doubts: Vec<String>,
    pub(super) notes: Vec<String>,
    pub(super) timelines: Vec<Timeline>,
    pub(super) room: Room,
    pub(super) course: Course,
}

impl Ledger {
    pub(crate) fn new(version: Version) -> Self {
        Self {
            version,
            ..Self::default()
        }
    }

    /// From now on, rules have the ids and levels of `version`.
    pub(crate) fn judge_by(&mut self, version: Version) {
        self.version = version;
    }

    #[track_caller]
    fn evidence(&mut self, id: &'static str) -> &mut Evidence {
        match self.version.rule(id) {
            Some(rule) => self.rules.entry(rule.id()).or_default(),
            None => &mut self.dropped,
        }
    }

    pub(crate) fn is_must(&self, id: &str) -> bool {
        self.version
            .rule(id)
            .is_some_and(|rule| rule.level() == Level::Must)
    }

    fn breach(&mut self, id: &'static str) -> &mut Evidence {
        let rule = self.version.rule(id);
        let evidence = self.evidence(id);
        evidence.broken = firmer(evidence.broken, rule);
        evidence.finding_count += 1;
        evidence
    }

    /// The rule's situation arose, and the rule was kept.
    pub(crate) fn pass(&mut self, id: &'static str) {
        self.evidence(id).passed = true;
    }

    /// The rule was broken: a MUST fails and a SHOULD warns. One fault fails one rule, so a
    /// finding about a frame that is already blamed decides nothing.
    pub(crate) fn fail(&mut self, id: &'static str, finding: Finding) {
        if finding.frames().first().is_some_and(Frame::is_blamed) {
            self.not_exercised(id, "the frame that would decide it broke another rule");
        } else if self.is_must(id) {
            keep(&mut self.breach(id).failures, finding);
        } else {
            self.warn(id, finding);
        }
    }

    /// The rule was broken in a way that only warns, whatever its level.
    pub(crate) fn warn(&mut self, id: &'static str, finding: Finding) {
        keep(&mut self.breach(id).warnings, finding);
    }

    /// Takes back the warning about `frame`, whose fault has turned out to be another rule's.
    pub(crate) fn retract(&mut self, id: &'static str, frame: &Frame) {
        let is_about = |finding: &Finding| {
            let offender = finding.frames().first();
            offender.is_some_and(|offender| offender.line() == frame.line())
        };
        let evidence = self.evidence(id);
        if let Some(index) = evidence.warnings.iter().position(is_about) {
            evidence.warnings.remove(index);
            evidence.finding_count -= 1;
        }
    }

    pub(crate) fn not_applicable(&mut self, id: &'static str, reason: impl Into<String>) {
        self.evidence(id)
            .not_applicable
            .get_or_insert_with(|| reason.into());
    }

    /// Forgets what was seen of a rule that turns out not to apply.
    pub(crate) fn void(&mut self, id: &'static str, reason: &str) {
        *self.evidence(id) = Evidence::default();
        self.not_applicable(id, reason);
    }

    pub(crate) fn not_exercised(&mut self, id: &'static str, reason: impl Into<String>) {
        self.evidence(id)
            .not_exercised
            .get_or_insert_with(|| reason.into());
    }

    /// One `part` of the rule was not tried, so the rule cannot pass unless it is [`Self::tried`] elsewhere.
    pub(crate) fn untried(
        &mut self,
        id: &'static str,
        part: &'static str,
        reason: impl Into<String>,
    ) {
        self.evidence(id).add_untried(Untried {
            part,
            reason: reason.into(),
            withholds_pass: true,
        });
    }

    /// As [`Self::untried`], for a part that cannot be tried with this peer. A pass stands, and
    /// the report says what it leaves out.
    pub(crate) fn partly(
        &mut self,
        id: &'static str,
        part: &'static str,
        reason: impl Into<String>,
    ) {
        self.evidence(id).add_untried(Untried {
            part,
            reason: reason.into(),
            withholds_pass: false,
        });
    }

    /// That `part` of the rule was tried, whether before or after it was recorded as untried.
    pub(crate) fn tried(&mut self, id: &'static str, part: &'static str) {
        push_new(&mut self.evidence(id).tried, part);
    }

    /// Records whether the capabilities of one connection make the rule apply.
    pub(crate) fn gate(&mut self, id: &'static str, open: bool) {
        let evidence = self.evidence(id);
        evidence.gate_open = evidence.gate_open.max(Some(open));
    }

    /// Too little ran for the verdict to be `conformant`.
    pub(crate) fn inconclusive(&mut self, reason: impl Into<String>) {
        push_new(&mut self.doubts, reason.into());
    }

    /// A line for the report that is no finding.
    pub(crate) fn note(&mut self, text: impl Into<String>) {
        push_new(&mut self.notes, text.into());
    }

    pub(crate) fn outcome(&self, id: &str) -> Outcome {
        self.rules
            .get(self.version.rule_id(id))
            .map_or(Outcome::NotExercised, Evidence::outcome)
    }

    pub(crate) fn merge(&mut self, other: Ledger) {
        for (id, theirs) in other.rules {
            let ours = self.rules.entry(id).or_default();
            ours.broken = firmer(ours.broken, theirs.broken);
            ours.passed |= theirs.passed;
            ours.finding_count += theirs.finding_count;
            ours.gate_open = ours.gate_open.max(theirs.gate_open);
            ours.not_exercised = ours.not_exercised.take().or(theirs.not_exercised);
            ours.not_applicable = ours.not_applicable.take().or(theirs.not_applicable);
            for untried in theirs.untried {
                ours.add_untried(untried);
            }
            for part in theirs.tried {
                push_new(&mut ours.tried, part);
            }

            theirs
                .failures
                .into_iter()
                .for_each(|finding| keep(&mut ours.failures, finding));
            theirs
                .warnings
                .into_iter()
                .for_each(|finding| keep(&mut ours.warnings, finding));
        }
        other
            .doubts
            .into_iter()
            .for_each(|reason| self.inconclusive(reason));
        self.course.merge(other.course);
        other.notes.into_iter().for_each(|text| self.note(text));
        other
            .timelines
            .into_iter()
            .for_each(|timeline| self.add_timeline(timeline));
    }
}

fn push_new<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}
