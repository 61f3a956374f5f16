//! Finds what a history leaves under way, as a killed process does, and ends it. No I/O.

use acp_types::v1::{self, CompactionStatus, Patch, SessionUpdate, StateUpdate, ToolCallStatus};

/// What has begun and not ended, oldest first, each with the session that reported it.
#[derive(Default)]
pub(super) struct Interrupted(Vec<(v1::SessionId, Work)>);

#[derive(PartialEq)]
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
        let entry = (note.session_id.clone(), work);
        match (self.0.iter().rposition(|it| *it == entry), under_way) {
            (None, true) => self.0.push(entry),
            (Some(at), false) => drop(self.0.remove(at)),
            _ => {}
        }
    }

    /// Newest first, so that a subagent's work ends before the subagent does.
    pub(super) fn endings(self) -> Vec<v1::SessionNotification> {
        let endings = self.0.into_iter().rev().map(|(session, work)| {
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
