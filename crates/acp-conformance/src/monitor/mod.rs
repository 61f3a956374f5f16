//! The monitor: lines in, findings out, with no I/O, for either side, live or recorded.
//!
//! A line passes through three layers. [`framing`] makes messages of it. [`rpc`] checks each
//! envelope and pairs responses with requests. [`connection`] hands calls and answers to the
//! topics, one file each, which keep the state of sessions, turns, tools and terminals.
//!
//! Three habits keep it from raising false alarms:
//! - A faulty message is judged once and then understood as well as it can be, so that its
//!   consequences are not reported as further faults.
//! - The two directions race. A side is blamed for ignoring a message only with evidence that it
//!   had read it.
//! - Every table is bounded. Once one has forgotten something, nothing is concluded from absence.

mod auth;
mod calls;
mod cancel;
mod config;
mod connection;
mod elicitation;
mod file;
mod framing;
mod gates;
mod handshake;
mod json;
mod judge;
mod list;
mod permission;
mod recent;
mod refusal;
mod response;
mod rpc;
mod session;
mod setup;
mod shape;
mod subagent;
mod subagent_message;
mod terminal;
mod tool;
mod turn;
mod update;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::report::{Criteria, FrameLog, Ledger};
use crate::{Frame, Outcome, Side};
use calls::BySide;
use connection::Connection;
use framing::Framing;
use judge::{Findings, fault};

/// The rules that need a stimulus, but that a transcript holding the stimulus can show to be
/// broken. The monitor decides these beside every rule that is observed on the wire alone.
pub(crate) const DECIDED: &[&str] = &[
    "auth.logout-works",
    "auth.unlocks",
    "cancel.not-an-error",
    "cancel.stop-reason",
    "cancel.updates-first",
    "close.cancels",
    "close.works",
    "config.set-unknown",
    "config.set-works",
    "delete.unlisted",
    "delete.works",
    "elicit.bad-mode",
    "elicit.served",
    "error.before-init",
    "error.invalid-params",
    "error.invalid-request",
    "error.parse",
    "error.unadvertised-method",
    "error.unknown-method",
    "error.unknown-session",
    "error.unknown-session-data",
    "fs.read",
    "fs.read-range",
    "fs.write",
    "init.respond",
    "init.version-fallback",
    "list.works",
    "load.replay-first",
    "load.works",
    "mode.set-unknown",
    "mode.set-works",
    "perm.served",
    "prompt.text",
    "resume.no-replay",
    "resume.works",
    "rpc.notification-silent",
    "rpc.null-id-error",
    "session.new",
    "sub.no-close",
    "sub.reject-requests",
    "sub.unlisted",
    "sysprompt.bad-content",
    "sysprompt.bad-mode",
    "sysprompt.error-code",
    "term.all-methods",
    "term.limit",
    "term.unknown",
];

/// Why the monitor does not hold `side` to a rule that would otherwise be its to decide.
pub(crate) fn exemption(id: &str, side: Side) -> Option<&'static str> {
    match (id, side) {
        ("transport.custom", _) => {
            Some("the harness sees lines, and not the transport that carried them")
        }
        ("init.omitted-unsupported", _) => {
            Some("each breach fails the `*.gated` rule of its capability")
        }
        ("error.parse" | "error.invalid-request", Side::Client) => {
            Some("a client does well to skip an agent's stray output in silence")
        }
        _ => None,
    }
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// We stopped listening. What is still open is nobody's fault.
    Cut,
    /// The peers had their time, or died by themselves. What is still open never ended.
    Settled,
}

/// How far a connection got towards a prompt turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    #[default]
    Nothing,
    Initialized,
    Session,
    SignInNeeded,
    Turn,
}

/// What the monitor made of one line.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) frame: Frame,
    /// `None` if the line is not JSON and no message could be recovered from it.
    pub(crate) message: Option<Value>,
}

/// Judges one connection.
#[derive(Debug)]
pub(crate) struct Monitor {
    log: FrameLog,
    line: u64,
    findings: Findings,
    framing: BySide<Framing>,
    connection: Connection,
}

impl Monitor {
    /// With `judged`, the other side's lines are understood but never faulted.
    pub(crate) fn new(
        criteria: &Criteria,
        source: impl Into<Arc<str>>,
        judged: Option<Side>,
    ) -> Self {
        Self {
            log: FrameLog::new(source.into(), criteria.timeline),
            line: 0,
            findings: Findings::new(judged),
            framing: BySide::default(),
            connection: Connection::new(Arc::clone(&criteria.schema)),
        }
    }

    /// Takes the next line of the connection, without its LF.
    pub(crate) fn feed(&mut self, from: Side, line: &[u8], time: Option<Timestamp>) -> Seen {
        self.feed_numbered(self.line + 1, from, line, time)
    }

    /// Like [`Self::feed`], for a line that has a number of its own. Numbers must rise.
    pub(crate) fn feed_numbered(
        &mut self,
        number: u64,
        from: Side,
        line: &[u8],
        time: Option<Timestamp>,
    ) -> Seen {
        self.line = number;
        let mut frame = self.log.frame(number, from, time, line);
        let mut judge = self.findings.about(&frame);
        let mut read = self.framing[from].read(&mut judge, line);
        read.value.iter_mut().for_each(json::unify_integers);
        let message = read.value.as_ref();
        let label = || self.connection.label(from, message);
        self.log.record(&frame, message, label);
        self.connection.line(&mut judge, &read);
        if judge.has_blamed() {
            frame.blame();
        }
        Seen {
            frame,
            message: read.value,
        }
    }

    /// The sender ended by itself without finishing this line.
    pub(crate) fn unterminated(&mut self, frame: &Frame) {
        self.findings.about(frame).fail(
            "stdio.one-per-line",
            fault("the last line has no LF at its end"),
        );
    }

    /// The harness has closed the agent's input, so turns may end as `cancelled` unasked.
    pub(crate) fn hung_up(&mut self) {
        self.connection.interrupted = u64::MAX;
    }

    /// The deadline for the answer to a request has passed.
    pub(crate) fn overdue(&mut self, asker: Side, id: &Value, waited: Duration) {
        self.connection
            .calls
            .overdue(&mut self.findings, asker, id, waited);
    }

    /// A request need not be answered after all.
    pub(crate) fn excuse(&mut self, asker: Side, id: &Value) {
        self.connection.calls.excuse(asker, id);
    }

    /// A probe has found why the turn that `response` ends was cancelled, and reports it itself.
    pub(crate) fn explain_stop(&mut self, response: &Frame) {
        self.findings
            .ledger
            .retract("cancel.only-when-asked", response);
    }

    /// How the rule stands on this connection so far.
    pub(crate) fn outcome(&self, id: &str) -> Outcome {
        self.findings.ledger.outcome(id)
    }

    /// Whether `side` advertised a capability, such as `sessionCapabilities.resume`.
    pub(crate) fn offers(&self, side: Side, capability: &str) -> bool {
        self.connection.handshake.offers(side, capability) == Some(true)
    }

    pub(crate) fn progress(&self) -> Progress {
        self.connection.progress()
    }

    pub(crate) fn finish(mut self, end: End) -> Ledger {
        for side in [Side::Agent, Side::Client] {
            self.framing[side].finish(&mut self.findings, end);
        }
        self.connection.finish(&mut self.findings, end);
        let mut ledger = self.findings.ledger;
        self.log.finish(&mut ledger);
        ledger
    }
}
