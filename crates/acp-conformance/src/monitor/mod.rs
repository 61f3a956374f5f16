//! The monitor: lines in, findings out, with no I/O, for either side, live or recorded.
//!
//! A line passes through three layers. [`framing`] makes messages of it. [`rpc`] checks each
//! envelope and pairs responses with requests. [`connection`] hands calls and answers to the
//! topics, one file each, which keep the state of sessions, turns, tools and terminals.
//!
//! It serves both versions of the protocol. A rule that carries over is written once, in the words
//! of version 1, and [`crate::version`] has the other names. [`work`], [`message`], [`replay`],
//! [`background`] and [`diff`] hold what only version 2 has.
//!
//! Three habits keep it from raising false alarms:
//! - A faulty message is judged once and then understood as well as it can be, so that its
//!   consequences are not reported as further faults.
//! - The two directions race. A side is blamed for ignoring a message only with evidence that it
//!   had read it.
//! - Every table is bounded. Once one has forgotten something, nothing is concluded from absence.

mod auth;
mod background;
mod calls;
mod cancel;
mod config;
mod connection;
mod diff;
mod elicitation;
mod file;
mod framing;
mod gates;
mod handshake;
mod json;
mod judge;
mod list;
mod message;
mod permission;
mod question;
mod recent;
mod refusal;
mod replay;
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
mod version;
mod work;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::report::{Criteria, FrameLog, Ledger, Protocol};
use crate::version::Version;
use crate::{Frame, Outcome, Side};
use calls::BySide;
pub(crate) use cancel::SITUATIONS;
use connection::Connection;
use framing::Framing;
use judge::{Findings, fault};
pub(crate) use message::message_kind;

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

/// The same for the rules that only version 2 has.
pub(crate) const DECIDED_IN_V2: &[&str] = &[
    "cancel.spares-background",
    "close.background",
    "delete.active",
    "delete.gone",
    "init.late",
    "item.cancel-refused",
    "key.malformed",
    "key.pending",
    "key.retry",
    "list.order",
    "mcp.refused",
    "prompt.content-refused",
    "replay.history-only",
    "resume.bad-cursor",
    "session.baseline",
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
        ("error.parse" | "error.invalid-request" | "error.batch", Side::Client) => {
            Some("a client does well to skip an agent's stray output in silence")
        }
        ("cancel.spares-background", Side::Client) => {
            Some("a client may dismiss any question, so its answer shows nothing")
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
    /// The version that it was judged by.
    pub(crate) version: Version,
    /// Whether it is the `idle` that ends a session's work.
    pub(crate) ends_work: bool,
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
    /// With `judged`, the other side's lines are understood but never faulted, and the version is
    /// that of `criteria`. Without, it is the one that the connection agrees on.
    pub(crate) fn new(
        criteria: &Criteria,
        source: impl Into<Arc<str>>,
        judged: Option<Side>,
    ) -> Self {
        Self {
            log: FrameLog::new(source.into(), criteria.timeline),
            line: 0,
            findings: Findings::new(judged, criteria.version),
            framing: BySide::default(),
            connection: Connection::new(criteria, judged.is_none()),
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
            version: self.connection.version(),
            ends_work: std::mem::take(&mut self.connection.ended_work),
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

    /// How the turn of `prompt` ends is for a probe to judge.
    pub(crate) fn excuse_turn(&mut self, prompt: &Frame) {
        self.connection.excused_prompt = prompt.line();
    }

    /// Whether a cancelled turn has ended with an error that may have another cause, such as a
    /// rate limit. It is then left to the caller, who can try that out.
    pub(crate) fn take_doubtful_error(&mut self) -> bool {
        self.connection.doubtful_error.take().is_some()
    }

    /// Whether a message was inserted into a session of version 2, and no work has begun since.
    pub(crate) fn awaits_work(&self, session: &str) -> bool {
        let session = self.connection.sessions.table.get(recent::Key::of(session));
        session.is_some_and(|session| session.work.inserted.is_some())
    }

    /// Whether a session of version 2 has reported work that has not ended.
    pub(crate) fn is_working(&self, session: &str) -> bool {
        let session = self.connection.sessions.table.get(recent::Key::of(session));
        session.is_some_and(|session| session.work.is_running())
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
        ledger.protocol(Protocol::of(&self.connection.schema));
        self.log.finish(&mut ledger);
        ledger
    }
}
