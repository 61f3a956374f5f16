//! Cancelling a turn, by `session/cancel` or by closing its session.

use serde_json::Value;

use super::calls::{Call, crossed, millis_between};
use super::connection::Connection;
use super::judge::{Fault, Findings, Judge, fault};
use super::question::Question;
use super::recent::Key;
use super::refusal::{
    AUTH_REQUIRED, CANCELLED, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, NOT_FOUND,
};
use crate::schema::quote;
use crate::{Frame, Side};

/// A turn that goes on this long after a cancel did not just happen to finish first.
const RACE_MILLIS: i64 = 5_000;
const RACED: &str = "the turn may have ended before the agent read the cancel";

/// What a turn may be doing when it is stopped. An agent has other code for each.
pub(crate) const SITUATIONS: [&str; 3] = [
    "while the turn streams",
    "while a question is open",
    "after a question is answered",
];
/// The rules that are kept only if they are kept in each of those.
const SITUATION_RULES: [&str; 4] = [
    "cancel.stop-reason",
    "cancel.not-an-error",
    "cancel.updates-first",
    "close.cancels",
];

/// The client's first attempt to stop a session's latest turn.
#[derive(Debug)]
pub(super) struct Stop {
    pub(super) frame: Frame,
    /// The rule of a close or a delete that acts as a cancel.
    closing: Option<&'static str>,
    situation: &'static str,
    /// Whether there was exactly one turn to stop. What a cancel does to a queued prompt is undefined.
    one_turn: bool,
    /// How far the client had read when it sent this.
    client_had_read: u64,
    /// Whether the turn was waiting for a permission that the client answered only afterwards.
    /// The agent then read the cancel before the turn could go on.
    turn_was_held: bool,
}

impl Stop {
    pub(super) fn is_cancel(&self) -> bool {
        self.closing.is_none()
    }

    pub(super) fn closing_rule(&self) -> &'static str {
        self.closing.unwrap_or("close.cancels")
    }
}

/// How a turn ended, and the path that says so.
#[derive(Clone, Copy)]
pub(super) enum Ending<'a> {
    Reason(&'a Value, &'static str),
    Error {
        code: Option<i64>,
        digest: Key,
        path: &'static str,
    },
}

impl Ending<'_> {
    pub(super) fn error(error: &Value, path: &'static str) -> Self {
        let code = error["code"].as_i64();
        let digest = Key::of((code, error["message"].as_str()));
        Self::Error { code, digest, path }
    }
}

/// The end of a turn, which is a prompt's response in version 1 and an `idle` in version 2.
pub(super) struct TurnEnd<'a> {
    pub(super) session: Key,
    pub(super) start: &'a Frame,
    /// A cancel behind this line may have been meant for the turn.
    pub(super) since: u64,
    pub(super) ending: Ending<'a>,
    pub(super) withdrawn: bool,
    pub(super) excused: bool,
}

/// An error that ended a cancelled turn. If the next turn fails in the same way, the cancel was not its cause.
#[derive(Debug)]
pub(super) struct DoubtfulError {
    rule: &'static str,
    frame: Frame,
    fault: Fault,
    digest: Key,
}

impl DoubtfulError {
    fn settle(self, findings: &mut Findings, other_error: Option<Key>) {
        let mut judge = findings.about(&self.frame);
        if other_error == Some(self.digest) {
            judge.undecided(self.rule, "a turn that nobody cancelled got the same error");
        } else {
            judge.fail(self.rule, self.fault);
        }
    }
}

impl Connection {
    pub(super) fn stop_sent(&mut self, judge: &mut Judge<'_>, call: &Call) {
        let (client_had_read, is_v2) = (self.calls[Side::Client].has_read, self.version().is_v2());
        let Some(session) = self.sessions.of(call) else {
            return;
        };
        session.turns.interrupted = judge.line();
        let closing = match &*call.method {
            "session/close" => Some("close.cancels"),
            "session/delete" if is_v2 => Some("delete.active"),
            "session/delete" => return,
            _ => None,
        };
        let repeats = session.turns.open > 0
            && session
                .stop
                .as_ref()
                .is_some_and(|stop| stop.frame.line() > session.turns.latest);
        let [streaming, held, answered] = SITUATIONS;
        let situation = match session.questions.iter().any(|open| open.holds_turn) {
            true => held,
            false if session.turns.has_asked => answered,
            false => streaming,
        };
        if call.sound && call.valid && call.refusals.is_empty() && !repeats {
            session.stop = Some(Box::new(Stop {
                frame: call.frame.clone(),
                closing,
                situation,
                one_turn: is_v2 || session.turns.open == 1,
                client_had_read,
                turn_was_held: false,
            }));
        }
    }

    /// Judges how a turn ended. Returns whether the client had asked for it to stop.
    pub(super) fn check_stop(&mut self, judge: &mut Judge<'_>, end: &TurnEnd<'_>) -> bool {
        let Some(session) = self.sessions.table.get(end.session) else {
            return false;
        };
        if let Ending::Reason(reason, path) = end.ending
            && reason == "cancelled"
        {
            let caused =
                end.withdrawn || self.interrupted.max(session.turns.interrupted) > end.since;
            judge.check("cancel.only-when-asked", caused, || {
                fault("a turn ends as `cancelled`, but the client did not cancel it")
                    .at(path)
                    .see(end.start)
            });
        }
        let Some(stop) = session
            .stop
            .as_ref()
            .filter(|stop| stop.frame.line() > end.start.line())
        else {
            self.latest_error = match end.ending {
                Ending::Error { digest, .. } => Some(digest),
                Ending::Reason(..) => None,
            };
            if let Some(doubtful) = self.doubtful_error.take() {
                doubtful.settle(judge.findings, self.latest_error);
            }
            return false;
        };
        let reason_rule = stop.closing.unwrap_or("cancel.stop-reason");
        let error_rule = stop.closing.unwrap_or("cancel.not-an-error");
        let still_waits = session.questions.iter().any(|open| {
            open.holds_turn && (end.start.line()..stop.frame.line()).contains(&open.frame.line())
        });
        let was_held = stop.turn_was_held || still_waits;
        let ends = |how: String| {
            fault(format!("a cancelled turn ends with {how}"))
                .expected("the stop reason \"cancelled\"")
                .see(&stop.frame)
                .see(end.start)
        };
        match end.ending {
            Ending::Reason(reason, _) if reason == "cancelled" => {
                judge.pass(reason_rule);
                judge.pass(error_rule);
                let late_rule = stop.closing.unwrap_or("cancel.updates-first");
                for rule in [reason_rule, error_rule, late_rule] {
                    judge.findings.ledger.tried(rule, stop.situation);
                }
            }
            _ if !stop.one_turn || end.excused || end.withdrawn || judge.has_blamed() => {}
            Ending::Reason(reason, path)
                if was_held || millis_between(&stop.frame, judge.frame) > Some(RACE_MILLIS) =>
            {
                let how = match reason {
                    Value::Null => "no stop reason".to_owned(),
                    _ => format!("the stop reason {}", quote(reason)),
                };
                judge.fail(reason_rule, ends(how).at(path));
            }
            Ending::Reason(..) => judge.undecided(reason_rule, RACED),
            Ending::Error { code, path, .. } if was_held || code == Some(CANCELLED) => {
                judge.fail(error_rule, ends("an error".to_owned()).at(path));
            }
            // These refuse the prompt itself, so they were on their way before the cancel.
            Ending::Error {
                code:
                    Some(
                        AUTH_REQUIRED | NOT_FOUND | INVALID_PARAMS | INVALID_REQUEST
                        | METHOD_NOT_FOUND,
                    ),
                ..
            } => judge.undecided(error_rule, RACED),
            Ending::Error { digest, path, .. } => {
                let doubtful = DoubtfulError {
                    rule: error_rule,
                    frame: judge.frame.clone(),
                    fault: ends("an error".to_owned()).at(path),
                    digest,
                };
                let due = match self.latest_error == Some(digest) {
                    true => Some(doubtful),
                    false => self.doubtful_error.replace(doubtful),
                };
                if let Some(due) = due {
                    due.settle(judge.findings, self.latest_error);
                }
            }
        }
        true
    }

    pub(super) fn finish_stops(&mut self, findings: &mut Findings) {
        if let Some(doubtful) = self.doubtful_error.take() {
            doubtful.settle(findings, None);
        }
        // Nobody chose what a recording holds, so its passes stand, and say what they leave out.
        for rule in SITUATION_RULES {
            if self.follows_version && findings.ledger.outcome(rule) == crate::Outcome::Pass {
                for situation in SITUATIONS {
                    findings
                        .ledger
                        .partly(rule, situation, "no turn was stopped then");
                }
            }
        }
    }

    /// Judges the client's answer to a question that was open when it cancelled the session.
    pub(super) fn check_dismissed(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        rule: &'static str,
        dismissed: bool,
        expected: &str,
    ) {
        let Some(session) = self.sessions.of(call) else {
            return;
        };
        session.work.question_answered();
        if dismissed {
            session.turns.interrupted = judge.line();
        }
        let asked = call.frame.line();
        let Some(stop) = session
            .stop
            .as_mut()
            .filter(|stop| stop.frame.line() > asked)
        else {
            return;
        };
        let holds_turn = |open: &Question| open.holds_turn && open.frame.line() == asked;
        stop.turn_was_held |=
            asked > session.turns.latest && session.questions.iter().any(holds_turn);
        if dismissed {
            judge.pass(rule);
        } else if !stop.is_cancel()
            || call.withdrawn
            || !call.sound
            || !call.valid
            || crossed(&call.frame, &stop.frame, stop.client_had_read)
        {
            judge.undecided(
                rule,
                "the client may have cancelled before it read the request",
            );
        } else {
            let message = format!(
                "`{}` was open when the client cancelled, and is not answered as cancelled",
                call.method
            );
            judge.fail(
                rule,
                fault(message)
                    .expected(expected)
                    .see(&stop.frame)
                    .see(&call.frame),
            );
        }
    }
}
