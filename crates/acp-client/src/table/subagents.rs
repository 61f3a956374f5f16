//! The sessions that the agent has started by itself.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use acp_types::{Patch, v1};

use super::entry::Entry;
use super::steps::Steps;
use crate::context::History;
use crate::scope::Scope;
use crate::sync::serial;
use crate::{Error, Limits, Result, gate};

/// Deeper trees are not followed, which bounds every walk towards the root.
const MAX_DEPTH: usize = 64;

/// With the limit on their number, these bound what subagents can make us keep.
pub(crate) const MAX_ID_BYTES: usize = 1024;
const MAX_CWD_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Subagents {
    children: HashMap<v1::SessionId, Child>,
    /// Those that have finished, oldest first. They stay until a new one needs the room.
    finished: BTreeMap<u64, v1::SessionId>,
}

pub(crate) struct Child {
    pub(crate) scope: Arc<Scope>,
    /// The app's session at the top of the tree.
    pub(crate) root: v1::SessionId,
    pub(crate) can_cancel: bool,
    work: Work,
    /// Its key in `finished`, if it is there.
    finished: Option<u64>,
}

#[derive(PartialEq, Eq)]
enum Work {
    NoneKnown,
    Busy,
    /// We have cancelled it, and it has yet to stop.
    Cancelled,
}

impl Child {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.work == Work::Cancelled
    }

    pub(crate) fn cancel(&mut self) {
        if self.work == Work::Busy {
            self.set_work(Work::Cancelled);
        }
        self.scope.withdraw_questions();
    }

    fn set_work(&mut self, work: Work) {
        self.work = work;
        self.scope.set_cancelled(self.is_cancelled());
    }

    fn note_state(&mut self, state: Option<&v1::StateUpdate>) {
        use v1::StateUpdate::{Idle, RequiresAction, Running};

        self.set_work(match state {
            Some(Running(_) | RequiresAction(_)) if self.is_cancelled() => Work::Cancelled,
            Some(Running(_) | RequiresAction(_)) => Work::Busy,
            _ => Work::NoneKnown,
        });
        if let Some(Idle(idle)) = state
            && matches!(idle.stop_reason, Some(v1::IdleStopReason::Cancelled(_)))
        {
            self.scope.withdraw_questions();
        }
    }
}

impl Subagents {
    pub(crate) fn len(&self) -> usize {
        self.children.len()
    }

    pub(crate) fn get(&self, id: &v1::SessionId) -> Option<&Child> {
        self.children.get(id)
    }

    pub(crate) fn get_mut(&mut self, id: &v1::SessionId) -> Option<&mut Child> {
        self.children.get_mut(id)
    }

    /// Refuses a call that is only for the app's own sessions.
    pub(crate) fn refuse(&self, id: &v1::SessionId) -> Result<()> {
        if self.children.contains_key(id) {
            return Err(Error::misuse(
                "that is the id of a subagent; name the session that started it",
            ));
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, id: &v1::SessionId, steps: &mut Steps) -> Option<Child> {
        let child = self.children.remove(id)?;
        child.finished.map(|key| self.finished.remove(&key));
        steps.end(&child.scope);
        Some(child)
    }

    pub(super) fn note(
        &mut self,
        parent: &Arc<Scope>,
        update: &v1::SubagentUpdate,
        history: History,
        sessions: &mut HashMap<v1::SessionId, Entry>,
        limits: &Limits,
        steps: &mut Steps,
    ) {
        let id = &update.session_id;
        if !self.children.contains_key(id) && !parent.is_ended() && !sessions.contains_key(id) {
            if self.len() >= limits.subagents
                && let Some((_, oldest)) = self.finished.pop_first()
                && let Some(child) = self.remove(&oldest, steps)
                && let Some(root) = sessions.get_mut(&child.root)
            {
                root.descendants.remove(&oldest);
            }
            self.adopt(parent, id, sessions, limits);
        }
        // Only its own parent speaks for a child.
        let is_own = |child: &&mut Child| {
            let own_parent = child.scope.parent.as_ref();
            own_parent.is_some_and(|own| own.session_id == parent.session_id)
        };
        let Some(child) = self.children.get_mut(id).filter(is_own) else {
            return;
        };
        if !update.cwd.is_keep() {
            let cwd = update.cwd.value().filter(|cwd| gate::is_absolute(cwd));
            let cwd = cwd.filter(|cwd| cwd.as_os_str().len() <= MAX_CWD_BYTES);
            child.scope.report_cwd(cwd.cloned());
        }
        let has_state = !matches!(update.state, Patch::Keep);
        if has_state {
            child.finished.take().map(|key| self.finished.remove(&key));
        }
        // A replay need not say how a subagent ended. One that still runs is announced again.
        let is_idle = matches!(update.state.value(), Some(v1::StateUpdate::Idle(_)));
        if is_idle || history != History::Live {
            let key = *child.finished.get_or_insert_with(serial);
            self.finished.insert(key, id.clone());
        }
        if history != History::Live {
            return;
        }
        if !update.capabilities.is_keep() {
            let capabilities = update.capabilities.value();
            child.can_cancel = capabilities.is_some_and(|allowed| allowed.cancel.is_some());
        }
        if has_state {
            child.note_state(update.state.value());
        }
    }

    fn adopt(
        &mut self,
        parent: &Arc<Scope>,
        id: &v1::SessionId,
        sessions: &mut HashMap<v1::SessionId, Entry>,
        limits: &Limits,
    ) {
        if self.len() >= limits.subagents
            || parent.lineage().count() > MAX_DEPTH
            || id.as_str().len() > MAX_ID_BYTES
        {
            tracing::warn!("a subagent is past a limit, and gets no files or terminals");
            return;
        }
        if let Some(root) = parent
            .lineage()
            .last()
            .and_then(|top| top.session_id.clone())
            && let Some(entry) = sessions.get_mut(&root)
        {
            entry.descendants.insert(id.clone());
            let child = Child {
                scope: parent.child(id.clone()),
                root,
                can_cancel: false,
                work: Work::NoneKnown,
                finished: None,
            };
            self.children.insert(id.clone(), child);
        }
    }
}
