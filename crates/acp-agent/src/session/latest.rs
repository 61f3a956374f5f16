//! What a link that attaches must be told although no replay has it. No I/O.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use acp_types::v1::{self, Patch, SessionUpdate};

use super::recipient::LinkId;
use super::viewer::TurnEvent;
use crate::journal::Position;
use crate::note::{Note, note};
use crate::signal::Signal;

pub(super) struct RunningTurn {
    /// `None` if the agent started the turn itself.
    pub(super) prompter: Option<LinkId>,
    /// Where it begins in the journal of a shared session.
    pub(super) start: Option<Position>,
    pub(super) stop: Arc<Signal>,
    pub(super) is_cancelled: bool,
    pub(super) open_questions: usize,
}

impl RunningTurn {
    /// What a viewer that attaches now has missed since the start.
    pub(super) fn state(&self) -> impl Iterator<Item = TurnEvent> + use<> {
        let waiting = (self.open_questions > 0).then_some(TurnEvent::Waiting(true));
        let cancelled = self.is_cancelled.then_some(TurnEvent::Cancelled);
        waiting.into_iter().chain(cancelled)
    }
}

#[derive(Default)]
pub(super) struct Latest {
    commands: Option<Note>,
    subagents: HashMap<v1::SessionId, Subagent>,
    announcements: u64,
    /// The message that each prompt with a key became.
    pub(super) keys: HashMap<String, v1::MessageId>,
}

struct Subagent {
    /// Parents are announced before their children.
    order: u64,
    /// It is live for as long as the agent has a handle to it.
    session: Weak<dyn Send + Sync>,
    parent: v1::SessionId,
    state: v1::SubagentUpdate,
}

impl Latest {
    /// Follows a subagent's updates from now on.
    pub(super) fn watch(
        &mut self,
        parent: &v1::SessionId,
        id: &v1::SessionId,
        it: Weak<dyn Send + Sync>,
    ) {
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

    pub(super) fn follow(&mut self, note: &Note) {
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

    /// The commands, and the live subagents if no replay has announced them.
    pub(super) fn for_newcomer(&self, with_subagents: bool) -> Vec<Note> {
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
