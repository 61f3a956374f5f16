//! What a session needs of its storage. These are traits so that the rest of the crate is the same
//! with and without the feature `store`, which implements them.

mod oversize;

use std::any::Any;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use acp_types::v1::{self, MessageId, SessionId, SessionUpdate};
use async_trait::async_trait;

pub(crate) use self::oversize::smaller;
use crate::error::Result;
use crate::note::Note;

/// Whether this build can store sessions, and so share them. The tests for either start with it, which
/// lets the compiler leave that code out of an agent that cannot.
pub(crate) const CAN_STORE: bool = cfg!(feature = "store");

/// Values, by the id of their option.
pub(crate) type Values = HashMap<String, v1::SessionConfigOptionValue>;

pub(crate) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// All stored sessions. An `owner` of `None` is the default user. To any other owner a session does
/// not exist, so two of them may use the same id.
#[async_trait]
pub(crate) trait Archive: Send + Sync {
    /// A new session's journal, which records in memory until [`Journal::begin`].
    fn draft(&self, owner: Option<&str>, cwd: &Path, additional: &[PathBuf]) -> Arc<dyn Journal>;

    /// Takes a session's lease, and checks every record.
    async fn open(&self, owner: Option<&str>, id: &SessionId) -> Result<Restored>;

    /// Copies a session's history, saved lists and options, and opens the copy as `new`.
    async fn fork(
        &self,
        owner: Option<&str>,
        source: Source<'_>,
        new: &SessionId,
    ) -> Result<Restored>;

    async fn list(
        &self,
        owner: Option<&str>,
        request: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse>;

    /// Refuses a session whose journal is open, here or elsewhere.
    async fn delete(&self, owner: Option<&str>, id: &SessionId) -> Result<()>;
}

/// The session that a fork copies.
pub(crate) enum Source<'a> {
    Open(&'a dyn Journal),
    Stored(&'a SessionId),
}

/// A stored session, apart from its history.
pub(crate) struct Restored {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) options: Values,
    /// Each subagent's parent and id, once, parents first.
    pub(crate) subagents: Vec<(SessionId, SessionId)>,
    /// The idempotency key of each prompt that had one, with the id of its message.
    pub(crate) prompt_keys: Vec<(String, MessageId)>,
    /// Updates that end what a killed process left under way. They are yet to be recorded.
    pub(crate) endings: Vec<Note>,
}

/// The history of one open session and its subagents.
///
/// The methods that do not wait take only the journal's own lock and call nothing back, so they
/// may run under the session's.
#[async_trait]
pub(crate) trait Journal: Any + Send + Sync {
    /// Gives a draft its id, its place in the store and its lease. Positions count from here on.
    async fn begin(&self, id: &SessionId) -> Result<()>;

    /// What a writer must wait for, if the store is behind or its last commit failed.
    fn backlog(&self) -> Option<Pending<'static, ()>>;

    /// Fails if the journal cannot be written and has no room to take more.
    fn check_room(&self) -> Result<()>;

    /// Takes an update whatever the store's state, unless it is no [history](is_history).
    fn record(&self, session: &SessionId, update: &SessionUpdate, meta: Option<&v1::Meta>);

    /// Takes a chunk of plain text whatever the store's state, since viewers have been sent it by
    /// now. Only a closed journal refuses.
    fn record_text(
        &self,
        session: &SessionId,
        voice: Voice,
        message_id: Option<&MessageId>,
        text: &str,
    ) -> Result<()>;

    /// Takes a prompt as user chunks and flushes it. On failure nothing of it is kept.
    fn record_prompt(
        &self,
        prompt: &[v1::ContentBlock],
        message_id: &MessageId,
        key: Option<&str>,
    ) -> Result<()>;

    fn record_options(&self, values: Values);

    fn record_folders(&self, cwd: &Path, additional: &[PathBuf]);

    /// Hands what it has taken to the store.
    fn flush(&self) -> Result<()>;

    /// Waits until all that it has taken is durable. After a failure the next call tries again.
    async fn commit(&self) -> Result<()>;

    /// The end of the history. Chunks on either side of a position are never joined.
    fn position(&self) -> Position;

    /// The first part of the history between two positions.
    async fn read(&self, from: Position, to: Position) -> Result<Page>;

    /// The latest values that are held back, which complete the history up to its end.
    fn unwritten(&self) -> Vec<Note>;

    /// Waits until another process has the lease. From then on nothing can be recorded.
    async fn lost(&self);

    /// Commits and checks every record, to restore the session without letting go of its lease.
    /// After a failure this journal goes on as before.
    async fn reopen(&self) -> Result<Box<dyn Reopening>>;

    /// Commits, and lets another process have the session even if that fails.
    async fn close(&self) -> Result<()>;

    /// Closes as far as that goes without waiting, and leaves the rest to a task.
    fn abandon(&self);
}

/// The lease of a session that is being restored while it is still open.
#[async_trait]
pub(crate) trait Reopening: Send + Sync {
    /// Closes the earlier journal, and restores the session with all that it recorded.
    async fn finish(self: Box<Self>) -> Result<Restored>;
}

/// A place between two entries of a history. It stays valid for as long as the session is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Position(pub(crate) u64);

impl Position {
    pub(crate) const START: Self = Self(0);
}

/// A part of a history. It may have no entries although more follow.
pub(crate) struct Page {
    pub(crate) entries: Vec<Note>,
    pub(crate) next: Position,
}

/// Which of the agent's two streams a chunk of text belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) enum Voice {
    #[serde(rename = "agent_message_chunk")]
    Message,
    #[serde(rename = "agent_thought_chunk")]
    Thought,
}

/// Whether a load should replay this. The rest is state that a session reports afresh.
pub(crate) fn is_history(update: &SessionUpdate) -> bool {
    !matches!(
        update,
        SessionUpdate::Notice(_)
            | SessionUpdate::AvailableCommandsUpdate(_)
            | SessionUpdate::CurrentModeUpdate(_)
            | SessionUpdate::ConfigOptionUpdate(_)
    )
}
