//! Sessions that the agent starts by itself.

use std::fmt;

use acp_types::v1;

use crate::{AgentConnection, Result, gate};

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
            .connection()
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
        let table = self.agent.connection().table();
        table.subagents.get(&self.id).is_some_and(|c| c.can_cancel)
    }

    /// Cancels its work, and answers its open questions as cancelled. Its parent goes on.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) unless it [can be](Self::can_cancel).
    pub fn cancel(&self) -> Result<()> {
        let mut table = self.agent.connection().table();
        let Some(child) = table.subagents.get_mut(&self.id).filter(|c| c.can_cancel) else {
            return Err(gate::unsupported(
                "the agent does not let this subagent be cancelled; cancel its session",
            ));
        };
        child.cancel();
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
