//! What a handler learns about the message in its hands.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use acp_types::v1;

use crate::scope::Scope;
use crate::{AgentEntry, ContextKey};

/// Where a message from the agent belongs.
///
/// A context is cheap to clone and never keeps the agent alive, so a handler may store it.
#[derive(Clone)]
pub struct Context {
    pub(crate) scope: Arc<Scope>,
    pub(crate) history: History,
    /// What the message counts for in a queue, in bytes.
    pub(crate) size: usize,
}

/// Whether an update tells of the past, and on whose request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum History {
    Live,
    Replay,
    Repeat,
}

impl Context {
    pub(crate) fn new(scope: Arc<Scope>) -> Self {
        Self {
            scope,
            history: History::Live,
            size: 0,
        }
    }

    pub(crate) fn sized(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// The session or subagent. `None` if the message names none, or one that is unknown here.
    ///
    /// It is always there for a [`FileSystem`](crate::FileSystem) and for
    /// [`Terminals`](crate::Terminals).
    pub fn session_id(&self) -> Option<&v1::SessionId> {
        self.scope.session_id.as_ref()
    }

    /// For a subagent, the session that started it.
    pub fn parent_id(&self) -> Option<&v1::SessionId> {
        self.scope.parent.as_ref()?.session_id.as_ref()
    }

    /// Whether this update is history, sent while the session is being loaded.
    pub fn is_replay(&self) -> bool {
        self.history != History::Live
    }

    /// Whether this update is history that the app has had before: the library is restoring the
    /// session. Skip these, and nothing shows twice.
    pub fn is_repeat(&self) -> bool {
        self.history == History::Repeat
    }

    /// The folders that the app gave the session: its `cwd`, then any additional directories.
    ///
    /// A subagent has those of the session at the top of its tree, whatever the agent reports
    /// for it, so an agent cannot widen them.
    pub fn folders(&self) -> &[PathBuf] {
        &self.scope.folders
    }

    /// The working directory. A subagent's is the agent's word and may lie outside
    /// [`folders`](Self::folders).
    pub fn cwd(&self) -> Option<PathBuf> {
        self.scope.cwd()
    }

    /// The entry that the agent was started from, if it was.
    pub fn entry(&self) -> Option<&AgentEntry> {
        self.scope.origin.entry.as_ref()
    }

    /// The name that [`Connector::report_as`](crate::Connector::report_as) gave the agent.
    pub fn agent_name(&self) -> Option<&str> {
        self.scope.origin.name.as_deref()
    }

    /// The key under which to keep what belongs to this session, such as its terminals.
    pub fn key(&self) -> ContextKey {
        self.scope.key
    }

    /// Whether the session was closed, or the run of the agent that it belonged to has ended.
    ///
    /// This turns true before [`Terminals::session_ended`](crate::Terminals::session_ended) is
    /// called.
    pub fn is_ended(&self) -> bool {
        self.scope.is_ended()
    }

    /// Resolves once the session's running turn is cancelled, at once if it is already, or when the
    /// session [ends](Self::is_ended). Work that is done for the turn should stop then.
    pub fn turn_cancelled(&self) -> impl Future<Output = ()> + Send + use<> {
        let (scope, epoch) = (self.scope.clone(), self.scope.epoch());
        let is_over = scope.is_cancelled() || scope.is_ended();
        async move {
            if !is_over {
                scope.withdrawn(epoch).await;
            }
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("session_id", &self.session_id())
            .field("history", &self.history)
            .finish_non_exhaustive()
    }
}
