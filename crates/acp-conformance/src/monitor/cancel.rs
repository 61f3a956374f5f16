//! Cancelling a turn, by `session/cancel` or `session/close`.

use super::calls::{Answer, Call, crossed, millis_between};
use super::connection::Connection;
use super::judge::{Judge, fault};
use super::refusal::{AUTH_REQUIRED, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, NOT_FOUND};
use crate::schema::quote;
use crate::{Frame, Side};

/// A turn that goes on this long after a cancel did not just happen to finish first.
const RACE_MILLIS: i64 = 5_000;
const RACED: &str = "the turn may have ended before the agent read the cancel";

/// The client's first attempt to stop a session's latest turn.
#[derive(Debug)]
pub(super) struct Stop {
    frame: Frame,
    by_close: bool,
    /// Whether there was exactly one turn to stop. What a cancel does to a queued prompt is undefined.
    one_turn: bool,
    /// How far the client had read when it sent this.
    client_had_read: u64,
    /// Whether the turn was waiting for a permission that the client answered only afterwards.
    /// The agent then read the cancel before the turn could go on.
    turn_was_held: bool,
}

impl Connection {
    pub(super) fn stop_sent(&mut self, judge: &mut Judge<'_>, call: &Call) {
        let client_had_read = self.calls[Side::Client].has_read;
        let Some(session) = self.sessions.of(call) else {
            return;
        };
        session.turns.interrupted = judge.line();
        let repeats = session.turns.open > 0
            && session
                .stop
                .as_ref()
                .is_some_and(|stop| stop.frame.line() > session.turns.latest);
        if call.sound
            && call.valid
            && call.refusals.is_empty()
            && call.method != "session/delete"
            && !repeats
        {
            session.stop = Some(Box::new(Stop {
                frame: call.frame.clone(),
                by_close: call.method == "session/close",
                one_turn: session.turns.open == 1,
                client_had_read,
                turn_was_held: false,
            }));
        }
    }

    /// Judges how a turn ended. Returns whether the client had asked for it to stop.
    pub(super) fn check_stop(
        &mut self,
        judge: &mut Judge<'_>,
        call: &Call,
        answer: Answer<'_>,
    ) -> bool {
        let (asked, interrupted) = (call.frame.line(), self.interrupted);
        let Some(session) = self.sessions.of(call) else {
            return false;
        };
        let reason = answer.map(|result| &result["stopReason"]);
        let cancelled = reason.is_ok_and(|reason| reason == "cancelled");
        if cancelled {
            let caused = call.withdrawn || interrupted.max(session.turns.interrupted) > asked;
            judge.check("cancel.only-when-asked", caused, || {
                fault("a turn ends as `cancelled`, but the client did not cancel it")
                    .at("$.result.stopReason")
                    .see(&call.frame)
            });
        }
        let Some(stop) = session
            .stop
            .as_ref()
            .filter(|stop| stop.frame.line() > asked)
        else {
            return false;
        };
        let (reason_rule, error_rule) = if stop.by_close {
            ("close.cancels", "close.cancels")
        } else {
            ("cancel.stop-reason", "cancel.not-an-error")
        };
        let ends = |how: String| {
            fault(format!("a cancelled turn ends with {how}"))
                .expected("the stop reason \"cancelled\"")
                .see(&stop.frame)
                .see(&call.frame)
        };
        match reason {
            _ if cancelled => {
                judge.pass(reason_rule);
                judge.pass(error_rule);
            }
            _ if !stop.one_turn || !call.sound || call.withdrawn || judge.has_blamed() => {}
            Ok(reason)
                if stop.turn_was_held
                    || millis_between(&stop.frame, judge.frame) > Some(RACE_MILLIS) =>
            {
                judge.fail(
                    reason_rule,
                    ends(format!("the stop reason {}", quote(reason))).at("$.result.stopReason"),
                );
            }
            Ok(_) => judge.undecided(reason_rule, RACED),
            // These refuse the prompt itself, so they were on their way before the cancel.
            Err(Some(
                AUTH_REQUIRED | NOT_FOUND | INVALID_PARAMS | INVALID_REQUEST | METHOD_NOT_FOUND,
            )) if !stop.turn_was_held => {
                judge.undecided(error_rule, RACED);
            }
            Err(_) => judge.fail(error_rule, ends("an error".to_owned()).at("$.error")),
        }
        true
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
        if dismissed {
            session.turns.interrupted = judge.line();
        }
        let (asked, in_turn) = (call.frame.line(), call.frame.line() > session.turns.latest);
        let Some(stop) = session
            .stop
            .as_mut()
            .filter(|stop| stop.frame.line() > asked)
        else {
            return;
        };
        stop.turn_was_held |=
            in_turn && !call.withdrawn && call.method == "session/request_permission";
        if dismissed {
            judge.pass(rule);
        } else if stop.by_close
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
