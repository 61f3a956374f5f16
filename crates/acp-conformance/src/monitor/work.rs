//! The states of a session in version 2, which bracket its work as a prompt and its response
//! bracket a turn in version 1.
//!
//! ```text
//!            running                requires_action
//!   idle ─────────────▶ working ◀───────────────────▶ working, blocked
//!     ▲                    │            running              │
//!     └────────────────────┴─────────── idle ────────────────┘
//! ```
//!
//! `unknown`, or a private state, neither starts work nor ends it.

use serde_json::Value;

use super::cancel::{Ending, TurnEnd};
use super::connection::Connection;
use super::judge::{Findings, Judge, fault};
use super::recent::Key;
use super::session::Standing;
use super::{End, Progress};
use crate::Frame;

#[derive(Debug, Default)]
pub(super) struct Work {
    /// The prompt that the running work serves, or else the state that began it.
    began: Option<Frame>,
    /// The `requires_action` in force, and whether a question has been answered since.
    blocked: Option<(Frame, bool)>,
    /// The prompt that the next work will serve.
    pub(super) prompt: Option<Frame>,
    /// The echo of a message that was inserted while idle, until work begins.
    pub(super) inserted: Option<Frame>,
    /// Output that followed this echo with no state ahead of it.
    unannounced: Option<Frame>,
    /// The `idle` that ended the latest work, and whether that was cancelled.
    pub(super) ended: Option<(Frame, bool)>,
    /// A state other than `idle` that came ahead of the result of `session/new`.
    early: Option<Frame>,
}

impl Work {
    pub(super) fn is_running(&self) -> bool {
        self.began.is_some()
    }

    pub(super) fn question_answered(&mut self) {
        if let Some((_, answered)) = &mut self.blocked {
            *answered = true;
        }
    }
}

impl Connection {
    pub(super) fn state_reported(&mut self, judge: &mut Judge<'_>, key: Key, update: &Value) {
        let Some(state) = update["state"].as_str() else {
            return;
        };
        let list_changed = self.background_reported(judge, key, update);
        if self.sessions.entry(key).child.is_some() {
            return self.child_state_reported(judge, key, update);
        }
        let is_snapshot = self.snapshot_reported(judge, key);
        let session = self.sessions.entry(key);
        let work = &mut session.work;
        if session.standing == Standing::Unknown {
            work.early = (state != "idle").then(|| judge.frame.clone());
        } else if work.early.take().is_some() {
            judge.pass("session.initial-state");
        }
        if work.blocked.take().is_some() && matches!(state, "running" | "idle") {
            judge.pass("state.unblocked");
        }
        if state == "requires_action" {
            work.blocked = Some((judge.frame.clone(), false));
        }

        // A repeated `idle` may carry the last stop reason, but not right behind a new message.
        let claims_work = work.inserted.is_some()
            && !(is_snapshot || list_changed || update["stopReason"].is_null());
        let unannounced = work.unannounced.take();
        match state {
            "running" | "requires_action" if !work.is_running() => {
                self.work_began(judge, key, unannounced)
            }
            "idle" if work.is_running() && is_snapshot => drop(self.forget_work(key)),
            "idle" if work.is_running() => self.work_ended(judge, key, update),
            "idle" if unannounced.is_some() || claims_work => {
                // Work that is cancelled before it starts has nothing to announce.
                let evidence = (update["stopReason"] != "cancelled").then(|| judge.frame.clone());
                self.work_began(judge, key, unannounced.or(evidence));
                self.work_ended(judge, key, update);
            }
            _ => {}
        }
    }

    fn work_began(&mut self, judge: &mut Judge<'_>, key: Key, unannounced: Option<Frame>) {
        let session = self.sessions.entry(key);
        let work = &mut session.work;
        let inserted = work.inserted.take();
        match unannounced {
            Some(frame) => {
                let fault = fault("the agent works on a message without having reported `running`");
                let fault = inserted.iter().fold(fault, |fault, echo| fault.see(echo));
                judge.findings.about(&frame).fail("state.running", fault);
            }
            None => judge.pass("state.running"),
        }
        work.began = Some(work.prompt.take().unwrap_or_else(|| judge.frame.clone()));
        session.turns.began(judge.line());
    }

    /// Returns what began the work, and its tool calls.
    pub(super) fn forget_work(&mut self, key: Key) -> Option<(Frame, Vec<Key>)> {
        let session = self.sessions.entry(key);
        let began = session.work.began.take()?;
        session.work.blocked = None;
        session.stop = None;
        Some((began, self.turn_left(key).0))
    }

    fn work_ended(&mut self, judge: &mut Judge<'_>, key: Key, update: &Value) {
        let work = &self.sessions.entry(key).work;
        let Some(start) = work.began.clone() else {
            return;
        };
        // With no prompt to go by, any cancel since the last work may have been for this one.
        let since = match (&work.ended, start.side()) {
            (_, crate::Side::Client) => start.line(),
            (ended, _) => ended.as_ref().map_or(0, |(idle, _)| idle.line()),
        };
        let reason = &update["stopReason"];
        judge.pass("state.idle");
        judge.check("state.stop-reason", !reason.is_null(), || {
            fault("work ends with no stop reason").at("$.params.update.stopReason")
        });
        let ending = if reason == "error" {
            judge.check("state.error-detail", !update["error"].is_null(), || {
                fault("work stops with the reason `error`, but no `error`")
                    .at("$.params.update.error")
            });
            Ending::error(&update["error"], "$.params.update.stopReason")
        } else {
            self.reach(Progress::Turn);
            Ending::Reason(reason, "$.params.update.stopReason")
        };
        let end = TurnEnd {
            session: key,
            start: &start,
            since,
            ending,
            withdrawn: false,
            excused: self.excused_prompt == start.line(),
        };
        let cancelled = self.check_stop(judge, &end) && reason == "cancelled";
        if cancelled {
            judge.pass("cancel.updates-first");
            self.check_spared(judge, key);
        } else if self.sessions.entry(key).turns.streamed {
            judge.pass("prompt.updates-first");
        }
        let mut tools = self.forget_work(key).map_or(Vec::new(), |(_, tools)| tools);
        let session = self.sessions.entry(key);
        session.work.ended = Some((judge.frame.clone(), cancelled));
        if session.descendants.is_empty() {
            tools.retain(|tool| !session.background.lists(*tool));
            self.turn_left_tools(judge, &tools);
        }
        self.ended_work = true;
    }

    /// Sees what only foreground work sends. It `continues` a message or a tool call of the latest work.
    pub(super) fn work_progressed(&mut self, judge: &mut Judge<'_>, key: Key, continues: bool) {
        let session = self.sessions.entry(key);
        let work = &mut session.work;
        if work.is_running() {
            // What is flushed after a cancel is no progress.
            let is_answered = |(_, answered): &mut (Frame, bool)| *answered;
            if session.questions.is_empty()
                && session.turns.interrupted < session.turns.latest
                && let Some((blocked, _)) = work.blocked.take_if(is_answered)
            {
                let fault = fault("work goes on after `requires_action` with no `running`");
                judge.fail("state.unblocked", fault.see(&blocked));
            }
            self.streaming_turns += session.turns.stream();
        } else if let Some((idle, cancelled)) = work.ended.as_ref().filter(|_| continues) {
            let rule = if *cancelled {
                "cancel.updates-first"
            } else {
                "prompt.updates-first"
            };
            let late = fault("an update of finished work follows its `idle`");
            judge.fail(rule, late.expected("it before the `idle`").see(idle));
        } else if work.inserted.is_some() {
            work.unannounced.get_or_insert_with(|| judge.frame.clone());
        }
    }

    /// A close or a delete has succeeded.
    pub(super) fn work_closed(&mut self, judge: &mut Judge<'_>, key: Key) {
        let session = self.sessions.entry(key);
        let stop = session.stop.as_ref().filter(|_| session.work.is_running());
        let unfinished = stop.map(|stop| (stop.closing_rule(), stop.frame.clone()));
        session.is_silent = unfinished.is_none();
        session.work.inserted = None;
        session.background.close();
        if let Some((rule, request)) = unfinished {
            let early = fault("a session is closed with no `idle` for its running work");
            let early =
                early.expected("`idle` with the stop reason \"cancelled\" before the result");
            judge.fail(rule, early.at("$.result").see(&request));
        } else if let Some(question) = self.open_question(key) {
            let open = fault("a session is closed while one of its questions is open");
            let open = open.expected("`$/cancel_request` before the result");
            judge.fail("close.background", open.at("$.result").see(&question.frame));
        }
        judge.pass("close.silent");
        self.forget_work(key);
    }

    pub(super) fn finish_work(&self, findings: &mut Findings, end: End) {
        if end == End::Cut {
            return;
        }
        let sessions = &self.sessions.table;
        for session in sessions.in_order(|session| Some(session.work.early.as_ref()?.line())) {
            if let Some(state) = session
                .work
                .early
                .as_ref()
                .filter(|_| session.stray.is_none())
            {
                let fault = fault("a new session is not idle, and says so only before the result");
                findings.about(state).fail("session.initial-state", fault);
            }
        }
        // Work that waits for the client, or that lost it, cannot be expected to end.
        for session in sessions.in_order(|session| Some(session.work.began.as_ref()?.line())) {
            let could_end = session.questions.is_empty()
                && session.work.early.is_none()
                && self.interrupted != u64::MAX;
            if let Some(began) = session.work.began.as_ref().filter(|_| could_end) {
                let mut judge = findings.against(crate::Side::Agent, began);
                judge.fail("state.idle", fault("work never ends with `idle`"));
            }
        }
    }
}
