//! `session/update`: the gate of each kind, plans and compactions.

use serde_json::Value;

use super::End;
use super::background::item_key;
use super::calls::Call;
use super::connection::Connection;
use super::judge::{Findings, Judge, fault};
use super::message::message_kind;
use super::recent::Key;
use crate::{Frame, Side};

#[derive(Debug)]
pub(super) struct Compaction {
    session: Key,
    /// Its first update, until it has a final status.
    open: Option<Frame>,
}

impl Connection {
    pub(super) fn update_sent(&mut self, judge: &mut Judge<'_>, call: &Call, update: &Value) {
        let (Some(session), Some(kind)) = (call.session, update["sessionUpdate"].as_str()) else {
            return;
        };
        let gate = match kind {
            "plan_update" | "plan_removed" => Some(("plan.ops-gated", "plan")),
            "notice" => Some(("notice.gated", "session.notices")),
            "compaction_update" | "compaction_summary_chunk" => {
                Some(("compact.gated", "session.compaction"))
            }
            "subagent_update" | "session_message" | "session_message_chunk" => {
                Some(("sub.gated", "subagents"))
            }
            _ => None,
        };
        let allowed = gate.is_none_or(|(rule, capability)| {
            self.handshake.require(
                judge,
                rule,
                capability,
                &format!("the update `{kind}`"),
                "$.params.update.sessionUpdate",
            )
        });
        let is_v2 = self.version().is_v2();
        self.check_keys_private(judge);
        match kind {
            _ if self.version().other().owns_update(kind) => {}
            _ if message_kind(kind).is_some() => {
                match is_v2 {
                    true => self.message_sent(judge, session, kind, update),
                    false => self.content_sent(judge, session, kind),
                }
                self.child_spoke(judge, session, kind);
            }
            "tool_call" | "tool_call_update" | "tool_call_content_chunk" => {
                self.tool_updated(judge, session, kind, update)
            }
            "terminal_update" | "terminal_output_chunk" => {
                self.item_reported(judge, session, update, true)
            }
            "state_update" => self.state_reported(judge, session, update),
            "replay_complete" => self.marker_sent(judge, session),
            "session_info_update" if !is_v2 => self.turn_marked(judge, session, update),
            "current_mode_update" => self.mode_reported(judge, session, update),
            "config_option_update" => {
                self.options_reported(judge, call.session, update, "$.params.update")
            }
            "subagent_update" => self.subagent_updated(judge, session, update),
            _ if !allowed => {}
            "plan" | "plan_update" => self.plan_sent(judge, session, kind),
            "compaction_update" | "compaction_summary_chunk" => {
                self.compaction_reported(judge, session, update)
            }
            "session_message" => self.message_stated(judge, session, update),
            "session_message_chunk" => self.message_streamed(judge, session, update),
            _ => {}
        }
    }

    fn tool_updated(&mut self, judge: &mut Judge<'_>, key: Key, kind: &str, update: &Value) {
        let is_foreground = !self.is_background(key, update);
        let is_live = !self.sessions.is_replaying(key);
        if !self.version().is_v2() {
            if is_foreground || !is_live || kind == "tool_call" {
                self.content_sent(judge, key, kind);
            }
            return self.tool_reported(judge, key, update);
        }
        // An agent may have background work that it does not list, so only two things tell: a
        // call that runs while the work is blocked, and one that is cancelled behind its `idle`.
        let was_running = item_key(key, update, false).is_some_and(|tool| self.is_running(tool));
        let session = self.sessions.entry(key);
        let tells = match session.work.is_running() {
            true => update["status"] == "in_progress" || update["status"] == "completed",
            false => {
                let was_cancelled = session
                    .work
                    .ended
                    .as_ref()
                    .is_some_and(|(_, cancelled)| *cancelled);
                was_cancelled && was_running && update["status"] == "cancelled"
            }
        };
        if tells
            && is_foreground
            && is_live
            && session.child.is_none()
            && session.stop.as_ref().is_none_or(|stop| stop.is_cancel())
        {
            self.work_progressed(judge, key, true);
        }
        self.tool_reported(judge, key, update);
        self.item_reported(judge, key, update, false);
    }

    fn plan_sent(&self, judge: &mut Judge<'_>, session: Key, kind: &str) {
        if self.handshake.offers(Side::Client, "plan") == Some(true)
            && !self.sessions.is_replaying(session)
        {
            judge.check("plan.prefer-ops", kind == "plan_update", || {
                fault("`plan` is sent to a client that takes `plan_update`")
                    .at("$.params.update.sessionUpdate")
            });
        }
    }

    fn compaction_reported(&mut self, judge: &mut Judge<'_>, session: Key, update: &Value) {
        let Some(id) = update["compactionId"].as_str() else {
            return;
        };
        let live = !self.sessions.is_replaying(session);
        let first = || Compaction {
            session,
            open: live.then(|| judge.frame.clone()),
        };
        let compaction = self.compactions.entry(Key::of((session, id)), first);
        // The set of statuses is open, so one that we do not know may be final too.
        if let Some(status) = update["status"]
            .as_str()
            .filter(|status| *status != "in_progress")
        {
            compaction.open = None;
            if matches!(status, "completed" | "failed" | "cancelled") {
                judge.pass("compact.ends");
            }
        }
    }

    pub(super) fn finish_compactions(&self, findings: &mut Findings, end: End) {
        for compaction in self
            .compactions
            .in_order(|compaction| compaction.open.as_ref().map(Frame::line))
        {
            let Some(frame) = &compaction.open else {
                continue;
            };
            self.left_open(
                &mut findings.about(frame),
                "compact.ends",
                compaction.session,
                end,
                "a compaction never gets a final status",
            );
        }
    }

    /// Fails `rule` over something that never ended, unless its end may have been still to come.
    pub(super) fn left_open(
        &self,
        judge: &mut Judge<'_>,
        rule: &'static str,
        session: Key,
        end: End,
        message: &str,
    ) {
        if end == End::Settled
            && self
                .sessions
                .root(session)
                .is_none_or(|root| !root.turns.is_open())
        {
            judge.fail(rule, fault(message));
        } else {
            judge.cut_short(rule);
        }
    }
}
