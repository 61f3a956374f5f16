//! The evidence gathered so far, per rule, in bounded memory.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Finding, Outcome};
use crate::{Frame, Level, rules};

/// Findings kept for one rule and side, and as many again that say something new. The rest are counted.
const KEPT_FINDINGS: usize = 10;
/// Frames kept for the timelines of one report.
pub(crate) const TIMELINE_FRAMES: usize = 200_000;

/// The frames of one connection.
#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub(crate) source: Arc<str>,
    pub(crate) frames: Vec<Frame>,
    /// How many frames came after the kept ones.
    pub(crate) omitted: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    passed: bool,
    failures: Vec<Finding>,
    warnings: Vec<Finding>,
    pub(super) finding_count: u64,
    not_exercised: Option<String>,
    not_applicable: Option<String>,
    /// Whether the rule's gate was open on any connection. `None` until a gate has been seen.
    gate_open: Option<bool>,
}

impl Evidence {
    pub(super) fn outcome(&self) -> Outcome {
        if !self.failures.is_empty() {
            Outcome::Fail
        } else if !self.warnings.is_empty() {
            Outcome::Warn
        } else if self.passed {
            Outcome::Pass
        } else if self.not_exercised.is_none()
            && (self.not_applicable.is_some() || self.gate_open == Some(false))
        {
            Outcome::NotApplicable
        } else {
            Outcome::NotExercised
        }
    }

    pub(super) fn reason(&self) -> Option<String> {
        self.not_exercised
            .clone()
            .or_else(|| self.not_applicable.clone())
    }

    pub(super) fn into_findings(self) -> Vec<Finding> {
        self.failures.into_iter().chain(self.warnings).collect()
    }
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
        kept.push(finding);
    }
}

/// What monitors and probes have seen. A failure outranks a warning, which outranks a pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    pub(super) rules: HashMap<&'static str, Evidence>,
    pub(super) doubts: Vec<String>,
    pub(super) notes: Vec<String>,
    pub(super) timelines: Vec<Timeline>,
}

impl Ledger {
    #[track_caller]
    fn evidence(&mut self, id: &'static str) -> &mut Evidence {
        self.rules.entry(id).or_insert_with(|| {
            rules::get(id);
            Evidence::default()
        })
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
        } else if rules::get(id).level() == Level::Must {
            let evidence = self.evidence(id);
            evidence.finding_count += 1;
            keep(&mut evidence.failures, finding);
        } else {
            self.warn(id, finding);
        }
    }

    /// The rule was broken in a way that only warns, whatever its level.
    pub(crate) fn warn(&mut self, id: &'static str, finding: Finding) {
        let evidence = self.evidence(id);
        evidence.finding_count += 1;
        keep(&mut evidence.warnings, finding);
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

    pub(crate) fn not_exercised(&mut self, id: &'static str, reason: impl Into<String>) {
        self.evidence(id)
            .not_exercised
            .get_or_insert_with(|| reason.into());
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

    pub(crate) fn add_timeline(&mut self, mut timeline: Timeline) {
        let room = TIMELINE_FRAMES
            - self
                .timelines
                .iter()
                .map(|kept| kept.frames.len())
                .sum::<usize>();
        timeline.omitted += timeline.frames.len().saturating_sub(room) as u64;
        timeline.frames.truncate(room);
        timeline.frames.shrink_to_fit();
        self.timelines.push(timeline);
    }

    pub(crate) fn outcome(&self, id: &str) -> Outcome {
        self.rules
            .get(id)
            .map_or(Outcome::NotExercised, Evidence::outcome)
    }

    pub(crate) fn merge(&mut self, other: Ledger) {
        for (id, theirs) in other.rules {
            let ours = self.evidence(id);
            ours.passed |= theirs.passed;
            ours.finding_count += theirs.finding_count;
            ours.gate_open = ours.gate_open.max(theirs.gate_open);
            ours.not_exercised = ours.not_exercised.take().or(theirs.not_exercised);
            ours.not_applicable = ours.not_applicable.take().or(theirs.not_applicable);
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
        other.notes.into_iter().for_each(|text| self.note(text));
        other
            .timelines
            .into_iter()
            .for_each(|timeline| self.add_timeline(timeline));
    }
}

fn push_new(lines: &mut Vec<String>, line: String) {
    if !lines.contains(&line) {
        lines.push(line);
    }
}
