//! A shared session's latest commands, and the state of its live subagents. No I/O.

use std::collections::HashMap;
use std::sync::Weak;

use acp_types::v1::{self, Patch, SessionUpdate};

use super::briefing::Briefing;
use crate::note::{Note, note};

#[derive(Default)]
pub(crate) struct Latest {
    commands: Option<Note>,
    subagents: HashMap<v1::SessionId, Subagent>,
    announcements: u64,
}

struct Subagent {
    /// Parents are announced before their children.
    order: u64,
    /// It is live for as long as the agent has a handle to it.
    session: Weak<dyn Send + Sync>,
    parent: v1::SessionId,
    state: v1::SubagentUpdate,
}

impl Briefing for Latest {
    fn watch(&mut self, parent: &v1::SessionId, id: &v1::SessionId, it: Weak<dyn Send + Sync>) {
        if self.subagents.len() == self.subagents.capacity() {
            self.subagents.retain(|_, it| it.session.strong_count() > 0);
        }
        self.announcements += 1;
        let known = self
            .subagents
            .entry(id.clone())
            .or_insert_with(|| Subagent {
                order: self.announcements,
                session: Weak::<()>::new(),
                parent: parent.clone(),
                state: v1::SubagentUpdate::new(id.clone()),
            });
        known.session = it;
    }

    fn follow(&mut self, note: &Note) {
        match &note.update {
            SessionUpdate::AvailableCommandsUpdate(_)
                if !self.subagents.contains_key(&note.session_id) =>
            {
                self.commands = Some(note.clone());
            }
            SessionUpdate::SubagentUpdate(update) => {
                if let Some(subagent) = self.subagents.get_mut(&update.session_id) {
                    merge(&mut subagent.state, update);
                }
            }
            _ => {}
        }
    }

    fn for_newcomer(&self, with_subagents: bool) -> Vec<Note> {
        let subagents = self.subagents.values();
        let live = subagents.filter(|it| with_subagents && it.session.strong_count() > 0);
        let mut live = Vec::from_iter(live);
        live.sort_unstable_by_key(|it| it.order);
        let announcements = live.into_iter();
        announcements
            .map(|it| note(&it.parent, it.state.clone().into(), None))
            .chain(self.commands.clone())
            .collect()
    }
}

fn merge(state: &mut v1::SubagentUpdate, update: &v1::SubagentUpdate) {
    fn take<T: Clone>(stored: &mut Patch<T>, patch: &Patch<T>) {
        if !patch.is_keep() {
            stored.clone_from(patch);
        }
    }
    take(&mut state.title, &update.title);
    take(&mut state.description, &update.description);
    take(&mut state.capabilities, &update.capabilities);
    take(&mut state.state, &update.state);
    take(&mut state.cwd, &update.cwd);
    take(
        &mut state.additional_directories,
        &update.additional_directories,
    );
    take(&mut state.meta, &update.meta);
}
