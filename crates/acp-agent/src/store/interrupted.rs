//! Finds what a history leaves under way, as a killed process does, and ends it. No I/O.

use std::cmp::Reverse;
use std::collections::HashMap;

use acp_types::v1::{self, CompactionStatus, Patch, SessionUpdate, StateUpdate, ToolCallStatus};

#[derive(Default)]
pub(super) struct Interrupted {
    /// What has begun and not ended, under the session that reported it, and when it began.
    open: HashMap<(v1::SessionId, Work), u64>,
    clock: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Work {
    Tool(v1::ToolCallId),
    Compaction(v1::CompactionId),
    Subagent(v1::SessionId),
}

impl Interrupted {
    pub(super) fn follow(&mut self, note: &v1::SessionNotification) {
        let Some((work, under_way)) = progress(&note.update) else {
            return;
        };
        let key = (note.session_id.clone(), work);
        self.clock += 1;
        if under_way {
            self.open.entry(key).or_insert(self.clock);
        } else {
            self.open.remove(&key);
        }
    }

    /// Newest first, so that a subagent's work ends before the subagent does.
    pub(super) fn endings(self) -> Vec<v1::SessionNotification> {
        let mut open = Vec::from_iter(self.open);
        open.sort_unstable_by_key(|&(_, began)| Reverse(began));
        let endings = open.into_iter().map(|((session, work), _)| {
            let update: SessionUpdate = match work {
                Work::Tool(id) => v1::ToolCallUpdate::new(id)
                    .status(ToolCallStatus::Failed)
                    .into(),
                Work::Compaction(id) => {
                    v1::CompactionUpdate::new(id, CompactionStatus::Failed).into()
                }
                Work::Subagent(id) => {
                    let mut child = v1::SubagentUpdate::new(id);
                    child.state = Patch::Set(StateUpdate::Idle(v1::IdleStateUpdate::new()));
                    child.into()
                }
            };
            v1::SessionNotification::new(session, update)
        });
        endings.collect()
    }
}

/// The work whose status an update gives, and whether it is still under way.
fn progress(update: &SessionUpdate) -> Option<(Work, bool)> {
    let tool = |id: &v1::ToolCallId, status: &ToolCallStatus| {
        let under_way = matches!(status, ToolCallStatus::Pending | ToolCallStatus::InProgress);
        (Work::Tool(id.clone()), under_way)
    };
    match update {
        SessionUpdate::ToolCall(call) => Some(tool(&call.tool_call_id, &call.status)),
        SessionUpdate::ToolCallUpdate(patch) => {
            Some(tool(&patch.tool_call_id, patch.status.as_ref()?))
        }
        SessionUpdate::CompactionUpdate(compaction) => Some((
            Work::Compaction(compaction.compaction_id.clone()),
            compaction.status == CompactionStatus::InProgress,
        )),
        SessionUpdate::SubagentUpdate(child) => {
            let under_way = match &child.state {
                Patch::Keep => return None,
                Patch::Set(StateUpdate::Running(_) | StateUpdate::RequiresAction(_)) => true,
                _ => false,
            };
            Some((Work::Subagent(child.session_id.clone()), under_way))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_open_calls_end_newest_first_and_finished_ones_not_at_all() {
        let ids = || (0..100_000).map(|n| n.to_string());
        let note = |update: SessionUpdate| v1::SessionNotification::new("s", update);
        let set = |id, status| note(v1::ToolCallUpdate::new(id).status(status).into());

        let mut interrupted = Interrupted::default();
        for id in ids() {
            interrupted.follow(&note(v1::ToolCall::new(id, "Read").into()));
        }
        interrupted.follow(&set("0".to_owned(), ToolCallStatus::Completed));
        interrupted.follow(&set("1".to_owned(), ToolCallStatus::InProgress));

        let expected = ids().skip(1).rev();
        let expected = expected.map(|id| set(id, ToolCallStatus::Failed));
        assert!(interrupted.endings().into_iter().eq(expected));
    }
}
