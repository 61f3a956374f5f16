//! `session/update`: the gate of each kind, plans and compactions.

use serde_json::Value;

use super::End;
use super::calls::Call;
use super::connection::Connection;
use super::judge::{Findings, Judge, fault};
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
        match kind {
            "user_message_chunk" | "agent_message_chunk" | "agent_thought_chunk" => {
                self.content_sent(judge, session, kind);
                self.child_spoke(judge, session, kind);
            }
            "tool_call" | "tool_call_update" => {
                self.content_sent(judge, session, kind);
                self.tool_reported(judge, session, update, kind == "tool_call");
            }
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
                .is_none_or(|root| root.turns.open == 0)
        {
            judge.fail(rule, fault(message));
        } else {
            judge.undecided(
                rule,
                "the connection was cut off while the end may have been still to come",
            );
        }
    }
}
