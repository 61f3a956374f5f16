//! The requests that wait for an answer, and the other input that might draw one.

use std::collections::{HashSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::time::Duration;

use serde_json::Value;

use super::End;
use super::judge::{Findings, fault, quoted};
use super::recent::{Key, Recent};
use super::refusal::Refusal;
use crate::{Frame, Side};

const MAX_BAD_INPUTS: usize = 256;
const MAX_SHARING_AN_ID: usize = 8;
/// Two messages that were seen less than this far apart may have crossed on the wire.
const CROSSING_MILLIS: i64 = 250;

/// One value for each side.
#[derive(Debug, Default)]
pub(super) struct BySide<T>([T; 2]);

impl<T> Index<Side> for BySide<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self.0[side as usize]
    }
}

impl<T> IndexMut<Side> for BySide<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self.0[side as usize]
    }
}

/// A result, or the code of an error if it has one.
pub(super) type Answer<'a> = Result<&'a Value, Option<i64>>;

/// A request or notification, with what has to be remembered until it is answered.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) frame: Frame,
    pub(super) id: Option<Key>,
    pub(super) method: String,
    /// Whether the method is in the schema and went the right way.
    pub(super) standard: bool,
    pub(super) session: Option<Key>,
    /// The params, where the answer is judged by them. Prompts and file contents are not kept.
    pub(super) params: Value,
    /// Whether a receiver has to take this for a call: its line and envelope are in order.
    pub(super) sound: bool,
    /// Whether its params match the schema.
    pub(super) valid: bool,
    /// Whether they hold keys that the schema lacks.
    pub(super) has_extra_keys: bool,
    /// Whether leaving it unanswered is a fault that has yet to be reported.
    pub(super) owed: bool,
    /// Whether its sender followed it with `$/cancel_request`.
    pub(super) withdrawn: bool,
    /// The reasons for which it ought to be refused.
    pub(super) refusals: Vec<Refusal>,
}

/// Input that its receiver may answer with an error although it is no open request.
#[derive(Debug)]
pub(super) struct BadInput {
    pub(super) frame: Frame,
    /// The rule and code for that error, where the specification names one.
    pub(super) expected: Option<(&'static str, i64)>,
}

/// What one side has sent.
#[derive(Debug, Default)]
pub(super) struct Sent {
    /// More than one call waits under an id only where a sender reused it.
    pub(super) open: Recent<Vec<Call>>,
    /// The line on which each id was answered.
    pub(super) answered: Recent<u64>,
    pub(super) bad_inputs: VecDeque<BadInput>,
    pub(super) last_request: u64,
    pub(super) last_notification: Option<Frame>,
    /// The last notification that was unknown or malformed.
    pub(super) odd_notification: Option<Frame>,
    pub(super) sent_batch: bool,
    /// The last line that may have been meant as a response but matched no request.
    pub(super) lost_response: u64,
    /// The latest request that this side has answered. It has read every line up to there.
    pub(super) has_read: u64,
}

impl Sent {
    pub(super) fn bad_input(&mut self, frame: &Frame, expected: Option<(&'static str, i64)>) {
        if self.bad_inputs.len() == MAX_BAD_INPUTS {
            self.bad_inputs.pop_front();
        }
        self.bad_inputs.push_back(BadInput {
            frame: frame.clone(),
            expected,
        });
    }

    pub(super) fn await_answer(&mut self, id: Key, mut call: Call) {
        self.last_request = call.frame.line();
        let sharing = self.open.entry(id, || Vec::with_capacity(1));
        // Nobody can tell which of two calls with one id an answer is for.
        for earlier in sharing.iter_mut() {
            (earlier.sound, earlier.owed) = (false, false);
            (call.sound, call.owed) = (false, false);
        }
        if sharing.len() < MAX_SHARING_AN_ID {
            sharing.push(call);
        } else {
            self.open.lose_track();
        }
    }

    /// Whether this side ever sent a request with this id. `None` if that has been forgotten.
    pub(super) fn has_sent(&self, id: &Value) -> Option<bool> {
        match (
            self.open.contains(id_key(id)),
            self.answered.contains(id_key(id)),
        ) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (open, answered) => open.and(answered),
        }
    }
}

/// `1` and `"1"` are different ids.
pub(super) fn id_key(id: &Value) -> Key {
    Key::of(id.to_string())
}

/// Whether the sender of `later` may not yet have read `earlier`, having read up to line `has_read`.
/// Without times there is no telling, and the order of the lines stands.
pub(super) fn crossed(earlier: &Frame, later: &Frame, has_read: u64) -> bool {
    has_read < earlier.line()
        && millis_between(earlier, later).is_some_and(|gap| gap < CROSSING_MILLIS)
}

pub(super) fn millis_between(earlier: &Frame, later: &Frame) -> Option<i64> {
    Some(later.time()?.as_millisecond() - earlier.time()?.as_millisecond())
}

pub(super) type Calls = BySide<Sent>;

impl Calls {
    pub(super) fn excuse(&mut self, asker: Side, id: &Value) {
        for call in self[asker].open.get_mut(id_key(id)).into_iter().flatten() {
            call.owed = false;
        }
    }

    pub(super) fn overdue(
        &mut self,
        findings: &mut Findings,
        asker: Side,
        id: &Value,
        waited: Duration,
    ) {
        for call in self[asker].open.get(id_key(id)).into_iter().flatten() {
            self.unanswered(findings, call, &format!("got no answer in {waited:.1?}"));
        }
        self.excuse(asker, id);
    }

    pub(super) fn finish(&self, findings: &mut Findings, end: End) {
        if end == End::Cut {
            return;
        }
        // An agent cannot finish a turn while the client owes it an answer in that session.
        let asked = self[Side::Agent].open.values().flatten();
        let held_up: HashSet<_> = asked
            .filter(|call| call.owed)
            .map(|call| call.session)
            .collect();
        for asker in [Side::Client, Side::Agent] {
            for call in self[asker]
                .open
                .in_order(|calls| Some(calls.first()?.frame.line()))
                .into_iter()
                .flatten()
            {
                if call.method != "session/prompt" || !held_up.contains(&call.session) {
                    self.unanswered(findings, call, "was never answered");
                }
            }
        }
    }

    fn unanswered(&self, findings: &mut Findings, call: &Call, how: &str) {
        let debtor = call.frame.side().other();
        // A response that was garbled or misaddressed has already failed a rule of its own.
        if call.owed && self[debtor].lost_response < call.frame.line() {
            let message = format!("the request {} {how}", quoted(&call.method));
            findings.against(debtor, &call.frame).fail(
                "rpc.answer",
                fault(message).expected("a result or an error"),
            );
        }
    }
}
