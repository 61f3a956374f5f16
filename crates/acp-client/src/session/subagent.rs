//! Sessions that the agent starts by itself.

use std::fmt;
use std::sync::Arc;

use acp_types::{Patch, v1};

use crate::connection::gate;
use crate::connection::table::Table;
use crate::serve::context::History;
use crate::session::scope::Scope;
use crate::{AgentConnection, Error, Limits, Result};

/// Deeper trees are not followed, which bounds every walk towards the root.
const MAX_DEPTH: usize = 64;

/// A session that the agent has started by itself, from [`AgentConnection::subagent`].
///
/// Its updates, questions, files and terminals come through the same handlers as its parent's,
/// under its own id. All that the app can do to it is cancel it, where the agent allows that.
///
/// When showing one, offer neither its commands nor a change of its options, and do not add its
/// cost to its parent's, which has it already.
#[derive(Clone)]
pub struct Subagent {
    agent: AgentConnection,
    id: v1::SessionId,
    parent_id: v1::SessionId,
}

impl AgentConnection {
    /// The subagent of this id, if the agent has announced it and its session is still open.
    pub fn subagent(&self, id: &v1::SessionId) -> Option<Subagent> {
        let parent = self
            .shared()
            .table()
            .subagents
            .get(id)?
            .scope
            .parent
            .clone()?;
        Some(Subagent {
            agent: self.clone(),
            id: id.clone(),
            parent_id: parent.session_id.clone()?,
        })
    }
}

impl Subagent {
    /// The id that its updates carry.
    pub fn id(&self) -> &v1::SessionId {
        &self.id
    }

    /// The session or subagent that started it.
    pub fn parent_id(&self) -> &v1::SessionId {
        &self.parent_id
    }

    /// Whether the agent allows a cancel now. What a replay says of that does not count.
    pub fn can_cancel(&self) -> bool {
        let table = self.agent.shared().table();
        table.subagents.get(&self.id).is_some_and(|c| c.can_cancel)
    }

    /// Cancels its work, and answers its open questions as cancelled. Its parent goes on.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) unless it [can be](Self::can_cancel).
    pub fn cancel(&self) -> Result<()> {
        let mut table = self.agent.shared().table();
        let Some(child) = table.subagents.get_mut(&self.id).filter(|c| c.can_cancel) else {
            return Err(gate::unsupported(
                "the agent does not let this subagent be cancelled; cancel its session",
            ));
        };
        if child.work == Work::Busy {
            child.work = Work::Cancelled;
        }
        let scope = child.scope.clone();
        table.send_cancel(&scope, self.agent.meta());
        Ok(())
    }
}

impl fmt::Debug for Subagent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subagent")
            .field("id", &self.id)
            .field("parent_id", &self.parent_id)
            .finish_non_exhaustive()
    }
}

pub(crate) struct Child {
    pub(crate) scope: Arc<Scope>,
    /// The app's session at the top of the tree.
    pub(crate) root: v1::SessionId,
    can_cancel: bool,
    work: Work,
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

    fn note_state(&mut self, state: Option<&v1::StateUpdate>) {
        use v1::StateUpdate::{Idle, RequiresAction, Running};

        self.work = match state {
            Some(Running(_) | RequiresAction(_)) if self.is_cancelled() => Work::Cancelled,
            Some(Running(_) | RequiresAction(_)) => Work::Busy,
            _ => Work::NoneKnown,
        };
        if let Some(Idle(idle)) = state
            && matches!(idle.stop_reason, Some(v1::IdleStopReason::Cancelled(_)))
        {
            self.scope.withdraw_questions();
        }
    }
}

impl Table {
    pub(crate) fn refuse_subagent(&self, id: &v1::SessionId) -> Result<()> {
        if self.subagents.contains_key(id) {
            return Err(Error::misuse(
                "that is the id of a subagent; name the session that started it",
            ));
        }
        Ok(())
    }

    pub(crate) fn note_subagent(
        &mut self,
        parent: &Arc<Scope>,
        update: &v1::SubagentUpdate,
        history: History,
        limits: &Limits,
    ) {
        let id = &update.session_id;
        if !self.subagents.contains_key(id) {
            self.adopt(parent, id, limits);
        }
        // Only its own parent speaks for a child.
        let is_own = |child: &&mut Child| {
            child.scope.lineage().nth(1).unwrap_or(&child.scope).key == parent.key
        };
        let Some(child) = self.subagents.get_mut(id).filter(is_own) else {
            return;
        };
        if !update.cwd.is_keep() {
            let cwd = update.cwd.value().filter(|cwd| gate::is_absolute(cwd));
            child.scope.report_cwd(cwd.cloned());
        }
        if history != History::Live {
            return;
        }
        if !update.capabilities.is_keep() {
            let capabilities = update.capabilities.value();
            child.can_cancel = capabilities.is_some_and(|allowed| allowed.cancel.is_some());
        }
        if !matches!(update.state, Patch::Keep) {
            child.note_state(update.state.value());
        }
    }

    fn adopt(&mut self, parent: &Arc<Scope>, id: &v1::SessionId, limits: &Limits) {
        if parent.is_ended() || self.sessions.contains_key(id) {
            return;
        }
        if self.subagents.len() >= limits.subagents || parent.lineage().count() > MAX_DEPTH {
            tracing::warn!("a subagent is past the limit, and gets no files or terminals");
            return;
        }
        if let Some(root) = parent
            .lineage()
            .last()
            .and_then(|top| top.session_id.clone())
            && let Some(entry) = self.sessions.get_mut(&root)
        {
            entry.descendants.push(id.clone());
            let child = Child {
                scope: parent.child(id.clone()),
                root,
                can_cancel: false,
                work: Work::NoneKnown,
            };
            self.subagents.insert(id.clone(), child);
        }
    }
}
