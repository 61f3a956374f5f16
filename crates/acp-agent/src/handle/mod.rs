//! The handle to one session: the session, and the link through which the handle was obtained.

mod change;
mod own_turn;
pub(crate) mod paths;
#[cfg(feature = "store")]
mod restore;
mod subagent;
pub(crate) mod support;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard};

use acp_types::v1::{self, SessionUpdate};

use self::change::Edit;
pub use self::change::OptionChange;
pub(crate) use self::change::{Changed, Choice};
pub use self::subagent::SubagentHandle;
use crate::note::note;
use crate::session::{Audience, Keep, LinkId, Session};
use crate::{ClientConnection, Error, Result};

/// Decides, under the outlet's lock, whether something may still be sent.
pub(crate) type Admit<'a> = &'a dyn Fn() -> Result<()>;

/// One session: its folders, its modes and options, and updates that belong to no turn.
///
/// It is cheap to clone and may be kept. Once the session has closed, sending fails with
/// [`ErrorKind::Closed`](crate::ErrorKind::Closed).
#[derive(Clone)]
pub struct SessionHandle {
    session: Arc<Session>,
    client: ClientConnection,
}

impl SessionHandle {
    pub(crate) fn new(session: Arc<Session>, client: ClientConnection) -> Self {
        Self { session, client }
    }

    /// The session's id.
    #[inline]
    pub fn id(&self) -> &v1::SessionId {
        self.session.id()
    }

    /// The session's working folder. It is always one of the folders that the agent may use.
    pub fn cwd(&self) -> &Path {
        &self.session.cwd
    }

    /// The session's other workspace folders.
    pub fn additional_directories(&self) -> &[PathBuf] {
        &self.session.additional_directories
    }

    /// Makes a relative path absolute, against [`cwd`](Self::cwd). It confines nothing.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.cwd().join(path)
    }

    /// The client through which this handle was obtained: the one that opened the session, or that
    /// prompted the turn.
    ///
    /// In a shared session, updates reach every viewer. Once this client has gone they still do, and
    /// none is unsupported; only calls to the client fail, as closed.
    #[inline]
    pub fn client(&self) -> &ClientConnection {
        &self.client
    }

    /// Sends an update at any time: commands, a title, usage, a notice. For a turn's own content
    /// use [`Turn::update`](crate::Turn::update), which keeps it ahead of the turn's response.
    ///
    /// Relative paths are resolved, and a checklist goes out in the form that the client prefers.
    /// What the client did not advertise fails with
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
    ///
    /// The protocol leaves these to the agent:
    /// - Report plans and their progress, each time as the whole plan, and remove a dropped one.
    /// - Put nothing essential in a notice, which the user may never see.
    /// - Give one message one `messageId`, and no other message the same.
    /// - Label money with an ISO 4217 code, times in ISO 8601, and binary data in base64.
    /// - Put your own data in `_meta`, never credentials; start private enum values with `_`.
    pub async fn update(&self, update: impl Into<SessionUpdate>) -> Result<()> {
        self.send_between_turns(update.into(), None).await
    }

    /// Like [`update`](Self::update), with `_meta` on the notification itself.
    pub async fn update_with_meta(
        &self,
        update: impl Into<SessionUpdate>,
        meta: v1::Meta,
    ) -> Result<()> {
        self.send_between_turns(update.into(), Some(meta)).await
    }

    /// Waits until the session begins to close, so that its background work can stop.
    pub async fn closed(&self) {
        self.session.family.closing.wait().await;
    }

    async fn send_between_turns(
        &self,
        update: SessionUpdate,
        meta: Option<v1::Meta>,
    ) -> Result<()> {
        self.room().await?;
        self.send(update, meta, Keep::Yes, &|| Ok(()))?;
        self.session.outlet().lock().flush()
    }

    /// Waits until this handle's client and the store have caught up.
    #[inline]
    pub(crate) async fn room(&self) -> Result<()> {
        let delay = self.session.outlet().lock().delay(self.link());
        match delay {
            Some(delay) => delay.await,
            None => Ok(()),
        }
    }

    /// Like [`room`](Self::room), before an update that goes out whatever the store's state.
    pub(crate) async fn room_to_finish(&self) {
        let _ = self.room().await;
    }

    /// Sends an update now, provided that `admit`, which runs under the outlet's lock, agrees.
    pub(crate) fn send(
        &self,
        mut update: SessionUpdate,
        meta: Option<v1::Meta>,
        keep: Keep,
        admit: Admit<'_>,
    ) -> Result<()> {
        self.client.check(|it| support::update(it, &update))?;
        paths::of_update(self.cwd(), &mut update);
        let update = match update {
            SessionUpdate::CurrentModeUpdate(update) => {
                let choice = Choice::Mode(update.current_mode_id);
                return self.edit_options(update.meta, admit, Edit::Pick(choice));
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                let list = update.config_options;
                return self.edit_options(update.meta, admit, Edit::Options(list));
            }
            update => update,
        };
        if let SessionUpdate::SubagentUpdate(child) = &update {
            self.note_subagent(child)?;
        }
        let note = note(self.id(), update, meta);
        self.lock(admit)?.send(self.link(), &note, keep)
    }

    /// Sends an entry of the history that the agent keeps itself.
    pub(crate) async fn replay(&self, mut entry: v1::SessionNotification) -> Result<()> {
        let is_subagents = entry.session_id != *self.id();
        let announces = matches!(entry.update, SessionUpdate::SubagentUpdate(_));
        let is_hidden =
            (is_subagents || announces) && self.client.capabilities().subagents.is_none();
        if is_hidden || matches!(entry.update, SessionUpdate::Notice(_)) {
            return Ok(());
        }
        let parents = &self.session.family.parents;
        if is_subagents && !parents.lock().contains_key(&entry.session_id) {
            let message = "Replay a subagent's announcement before its history";
            return Err(Error::misuse(message));
        }
        if let SessionUpdate::SubagentUpdate(child) = &entry.update {
            self.adopt(&entry.session_id, &child.session_id)?;
        }
        paths::of_update(self.cwd(), &mut entry.update);
        self.client.peer().room().await?;
        self.session.lock()?.replay(self.link(), &entry)
    }

    /// Takes the outlet's lock if `admit` agrees under it. Its refusal comes before the session's
    /// being closed, so that a turn which outlives its session is told that it is over.
    #[inline]
    pub(crate) fn lock(
        &self,
        admit: impl FnOnce() -> Result<()>,
    ) -> Result<MutexGuard<'_, Audience>> {
        let audience = self.session.lock();
        admit().and(audience)
    }

    #[inline]
    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.session
    }

    #[inline]
    pub(crate) fn link(&self) -> LinkId {
        self.client.id()
    }
}

impl fmt::Debug for SessionHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionHandle")
            .field("id", &self.session.fixed_id())
            .field("cwd", &self.session.cwd)
            .finish_non_exhaustive()
    }
}
