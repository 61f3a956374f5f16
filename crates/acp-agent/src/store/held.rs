//! Keeps a store from growing with values that are replaced again and again. No I/O.
//!
//! Version 1 can only replace a plan or a tool call's content whole, so each line of progress
//! repeats the diff above it. Such a value is written while it is small, and after that only when it
//! has outgrown all its earlier versions together by two to one. Otherwise the latest is held back,
//! and written when its call ends or the journal commits. So a value costs at most two and a half
//! times its largest size in a turn, plus a few KiB, and every line is an ordinary update.

use std::collections::HashMap;

use acp_types::v1::{self, SessionId, SessionUpdate, ToolCallUpdate};
use serde::Serialize;

use crate::note::{Note, note};
use crate::size::json_size;

/// Until this much of a value has been written, every version is.
const ALLOWANCE: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Held {
    calls: HashMap<(SessionId, v1::ToolCallId), Call>,
    /// The plan that each session changed last.
    plans: HashMap<SessionId, Plan>,
}

#[derive(Default)]
struct Call {
    content: Field<Vec<v1::ToolCallContent>>,
    locations: Field<Vec<v1::ToolCallLocation>>,
    raw_input: Field<serde_json::Value>,
    raw_output: Field<serde_json::Value>,
    title: Field<String>,
    is_finished: bool,
}

#[derive(Default)]
struct Plan {
    id: Option<v1::PlanId>,
    update: Field<SessionUpdate>,
}

struct Field<T> {
    written: usize,
    held: Option<T>,
}

impl<T> Default for Field<T> {
    fn default() -> Self {
        let (written, held) = (0, None);
        Self { written, held }
    }
}

impl<T: Serialize> Field<T> {
    /// Takes `value` out if it is to be held back. At the `end` it is completed instead.
    fn sift(&mut self, value: &mut Option<T>, end: bool) {
        if end && value.is_none() {
            *value = self.held.take();
        }
        let Some(size) = value.as_ref().map(json_size) else {
            return;
        };
        if end || self.written <= ALLOWANCE + size / 2 {
            (self.written, self.held) = (self.written + size, None);
        } else {
            self.held = value.take();
        }
    }
}

impl Held {
    /// Gives `write` what is to be written for an update: all of it, a part, or nothing.
    pub(super) fn sift(
        &mut self,
        session: &SessionId,
        update: &SessionUpdate,
        meta: Option<&v1::Meta>,
        mut write: impl FnMut(&SessionUpdate, Option<&v1::Meta>),
    ) {
        let plan_id = match update {
            SessionUpdate::ToolCallUpdate(patch) => {
                let rest = self.sift_patch(session, patch);
                let is_emptied = rest == ToolCallUpdate::new(patch.tool_call_id.clone());
                if meta.is_some() || !is_emptied || rest == *patch {
                    write(&rest.into(), meta);
                }
                return;
            }
            SessionUpdate::ToolCall(call) => {
                let key = (session.clone(), call.tool_call_id.clone());
                if let Some(earlier) = self.calls.remove(&key).and_then(|it| it.patch(&key.1)) {
                    write(&earlier, None);
                }
                return write(update, meta);
            }
            SessionUpdate::Plan(_) => None,
            SessionUpdate::PlanUpdate(update) => Some(update.plan.plan_id()),
            SessionUpdate::PlanRemoved(removed) => Some(removed.plan_id.clone()),
            _ => return write(update, meta),
        };
        let plan = self.plans.entry(session.clone()).or_default();
        let must_write = meta.is_some() || matches!(update, SessionUpdate::PlanRemoved(_));
        if plan.id != plan_id || must_write {
            if let Some(earlier) = std::mem::take(plan).update.held {
                write(&earlier, None);
            }
            plan.id = plan_id;
        }
        let mut update = Some(update.clone());
        plan.update.sift(&mut update, must_write);
        if let Some(update) = update {
            write(&update, meta);
        }
    }

    fn sift_patch(&mut self, session: &SessionId, patch: &ToolCallUpdate) -> ToolCallUpdate {
        let key = (session.clone(), patch.tool_call_id.clone());
        let mut call = self.calls.remove(&key).unwrap_or_default();
        let finishes = patch.status.as_ref().is_some_and(|it| it.is_finished());
        let end = finishes && !call.is_finished;
        call.is_finished |= finishes;

        let mut rest = patch.clone();
        call.content.sift(&mut rest.content, end);
        call.locations.sift(&mut rest.locations, end);
        call.raw_input.sift(&mut rest.raw_input, end);
        call.raw_output.sift(&mut rest.raw_output, end);
        call.title.sift(&mut rest.title, end);
        // Most calls end small and for good, and a turn may have any number of them.
        if !end || call.written() > ALLOWANCE {
            self.calls.insert(key, call);
        }
        rest
    }

    /// The updates that bring the written history up to date.
    pub(super) fn updates(&self) -> Vec<Note> {
        let calls = self.calls.iter();
        let calls = calls.filter_map(|((session, id), call)| Some((session, call.patch(id)?)));
        let plans = self.plans.iter();
        let plans = plans.filter_map(|(session, plan)| Some((session, plan.update.held.clone()?)));
        let note = |(session, update)| note(session, update, None);
        calls.chain(plans).map(note).collect()
    }
}

impl Call {
    fn written(&self) -> usize {
        let raw = self.raw_input.written + self.raw_output.written;
        self.content.written + self.locations.written + raw + self.title.written
    }

    fn patch(&self, id: &v1::ToolCallId) -> Option<SessionUpdate> {
        let mut patch = ToolCallUpdate::new(id.clone());
        patch.content = self.content.held.clone();
        patch.locations = self.locations.held.clone();
        patch.raw_input = self.raw_input.held.clone();
        patch.raw_output = self.raw_output.held.clone();
        patch.title = self.title.held.clone();
        (patch != ToolCallUpdate::new(id.clone())).then(|| patch.into())
    }
}
