//! Judging recorded connections.

use std::io::BufRead;

use crate::monitor::{End, Monitor, Progress};
use crate::report::{Criteria, Ledger, Rerun, Subject};
use crate::transcript::Reader;
use crate::{Report, Result};

/// Judges both sides of transcripts, as `acp-conformance check` does.
///
/// A transcript is one connection, as JSON lines of `{"from": "client", "message": {…}}`.
/// It is read a line at a time, so its size does not matter.
///
/// ```
/// use acp_conformance::{Check, Side};
///
/// let transcript = r#"{"from":"client","message":{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}}"#;
/// let report = Check::new().read("run.jsonl", transcript.as_bytes())?.report();
///
/// let finding = &report.rule("shape.params").unwrap().findings()[0];
/// assert_eq!(finding.side(), Side::Client);
/// assert_eq!(finding.json_path(), Some("$.params.protocolVersion"));
/// # Ok::<(), acp_conformance::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Check {
    criteria: Criteria,
    complete: bool,
    ledger: Ledger,
    names: Vec<String>,
    /// How far the best of the connections got.
    progress: Progress,
}

impl Check {
    /// A check by the official schema and every rule.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with_criteria(criteria: Criteria) -> Self {
        Self {
            criteria,
            ..Self::default()
        }
    }

    /// Lets warnings make the verdict `nonconformant`.
    pub fn strict(mut self, strict: bool) -> Self {
        self.criteria.strict = strict;
        self
    }

    /// States that the transcripts read from now on were not cut off. A request that is still
    /// unanswered at the end, or a terminal that is still held, is then a fault.
    pub fn complete(mut self, complete: bool) -> Self {
        self.complete = complete;
        self
    }

    /// Judges one transcript. Findings point at `name` and a line number.
    ///
    /// Fails if the input cannot be read or holds a line that is no transcript entry.
    pub fn read(mut self, name: &str, transcript: impl BufRead) -> Result<Self> {
        let mut reader = Reader::new(name, transcript);
        let mut monitor = Monitor::new(&self.criteria, name, None);
        let mut empty = true;
        while let Some(entry) = reader.next_entry()? {
            monitor.feed_numbered(entry.number, entry.from, &entry.line, entry.time);
            empty = false;
        }
        if empty {
            self.ledger.inconclusive(format!("{name} holds no entries"));
        }
        if reader.is_torn() {
            self.ledger.note(format!(
                "{name} was cut off in the middle of its last line, which is ignored"
            ));
        }
        self.progress = self.progress.max(monitor.progress());
        let end = if self.complete && !reader.is_torn() {
            End::Settled
        } else {
            End::Cut
        };
        self.ledger.merge(monitor.finish(end));
        self.names.push(name.to_owned());
        Ok(self)
    }

    /// The judgement of all that was read. It is `conformant` only if some transcript got as far as a prompt turn.
    pub fn report(self) -> Report {
        self.report_with(None)
    }

    pub(crate) fn report_with(mut self, rerun: Option<Rerun>) -> Report {
        let missing = match self.progress {
            Progress::Nothing => Some("no `initialize` agreed on protocol version 1"),
            Progress::Initialized => Some("no session was set up"),
            Progress::Session => Some("no prompt was answered with a stop reason"),
            Progress::SignInNeeded => {
                Some("no prompt turn ran, because the agent asked for a sign-in")
            }
            Progress::Turn => None,
        };
        if let Some(missing) = missing {
            self.ledger.inconclusive(missing);
        }
        let name = match &self.names[..] {
            [first, others @ ..] if others.len() > 2 => {
                format!("{first} and {} more transcripts", others.len())
            }
            names => names.join(", "),
        };
        Report::new(
            self.ledger,
            &self.criteria,
            Subject {
                name,
                side: None,
                rerun,
            },
        )
    }
}
