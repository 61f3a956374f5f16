//! Recording passes and faults against the side that is on trial.

use crate::report::Ledger;
use crate::schema::quote;
use crate::version::Version;
use crate::{Finding, Frame, Side};

/// The faults in one field that leave the rest of a message fit to be judged by other rules.
const ASIDES: &[&str] = &[
    "background.always",
    "command.names",
    "config.current-listed",
    "config.ids-unique",
    "ext.enum-prefix",
    "init.agent-info",
    "replay.complete",
    "resume.state",
    "shape.timestamps",
    "sub.replay-complete",
];

/// A finding that still lacks its side and offending frame.
#[derive(Debug)]
pub(super) struct Fault {
    message: String,
    path: Option<String>,
    expected: Option<String>,
    context: Vec<Frame>,
}

pub(super) fn fault(message: impl Into<String>) -> Fault {
    Fault {
        message: message.into(),
        path: None,
        expected: None,
        context: Vec::new(),
    }
}

/// A peer's string, in quotes and short enough for a sentence.
pub(super) fn quoted(text: &str) -> String {
    quote(&text.into())
}

impl Fault {
    pub(super) fn at(mut self, path: impl Into<String>) -> Self {
        self.path = Some(path.into());
        self
    }

    pub(super) fn expected(mut self, expected: impl Into<String>) -> Self {
        self.expected = Some(expected.into());
        self
    }

    /// Adds a frame that explains the fault.
    pub(super) fn see(mut self, frame: &Frame) -> Self {
        self.context.push(frame.clone());
        self
    }
}

#[derive(Debug)]
pub(super) struct Findings {
    pub(super) ledger: Ledger,
    judged: Option<Side>,
}

impl Findings {
    pub(super) fn new(judged: Option<Side>, version: Version) -> Self {
        Self {
            ledger: Ledger::new(version),
            judged,
        }
    }

    pub(super) fn judges(&self, side: Side) -> bool {
        self.judged.is_none_or(|judged| judged == side)
    }

    /// Judges the sender of `frame`.
    pub(super) fn about<'a>(&'a mut self, frame: &'a Frame) -> Judge<'a> {
        self.against(frame.side(), frame)
    }

    /// Judges `side` for what it did, or failed to do, about `frame`.
    pub(super) fn against<'a>(&'a mut self, side: Side, frame: &'a Frame) -> Judge<'a> {
        Judge {
            findings: self,
            side,
            frame,
            blamed: false,
        }
    }
}

/// Judges one side over one frame.
#[derive(Debug)]
pub(super) struct Judge<'a> {
    pub(super) findings: &'a mut Findings,
    pub(super) side: Side,
    pub(super) frame: &'a Frame,
    blamed: bool,
}

impl Judge<'_> {
    pub(super) fn line(&self) -> u64 {
        self.frame.line()
    }

    pub(super) fn is_on_trial(&self) -> bool {
        self.findings.judges(self.side)
    }

    pub(super) fn pass(&mut self, id: &'static str) {
        if self.is_on_trial() {
            self.findings.ledger.pass(id);
        }
    }

    pub(super) fn fail(&mut self, id: &'static str, fault: Fault) {
        if self.is_on_trial() {
            self.blamed |= self.findings.ledger.is_must(id) && !ASIDES.contains(&id);
            let finding = self.finding(fault);
            self.findings.ledger.fail(id, finding);
        }
    }

    /// For a breach of a MUST that only warns.
    pub(super) fn warn(&mut self, id: &'static str, fault: Fault) {
        if self.is_on_trial() {
            let finding = self.finding(fault);
            self.findings.ledger.warn(id, finding);
        }
    }

    /// Passes or fails the rule, and hands `kept` back.
    pub(super) fn check(
        &mut self,
        id: &'static str,
        kept: bool,
        fault: impl FnOnce() -> Fault,
    ) -> bool {
        if kept {
            self.pass(id)
        } else {
            self.fail(id, fault())
        }
        kept
    }

    /// The rule's situation may have arisen, but the frames cannot tell.
    pub(super) fn undecided(&mut self, id: &'static str, reason: &'static str) {
        if self.is_on_trial() {
            self.findings.ledger.not_exercised(id, reason);
        }
    }

    /// The connection was cut off before the rule's last case was decided.
    pub(super) fn cut_short(&mut self, id: &'static str) {
        if self.is_on_trial() {
            let reason = "the connection was cut off while the end may have been still to come";
            self.findings.ledger.untried(id, "the last case", reason);
        }
    }

    /// Keeps probes from reporting the same fault under a rule of theirs.
    pub(super) fn blame(&mut self) {
        self.blamed |= self.is_on_trial();
    }

    pub(super) fn has_blamed(&self) -> bool {
        self.blamed
    }

    fn finding(&self, fault: Fault) -> Finding {
        let mut finding = Finding::new(self.side, fault.message).frame(self.frame);
        finding = fault.context.iter().fold(finding, Finding::frame);
        finding = fault.path.into_iter().fold(finding, Finding::path);
        fault.expected.into_iter().fold(finding, Finding::expected)
    }
}
