//! The handle to one session, which outlives its turns.
//!
//! Locks are taken in this order: a turn's own, a session's options or its subagents, the outlet,
//! the table.

pub(crate) mod adapt;
mod change;
mod options;
mod outlet;
mod restore;
mod subagent;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard, OnceLock};

use acp_types::v1::{self, SessionUpdate};

pub(crate) use self::change::Choice;
pub use self::change::OptionChange;
use self::options::Options;
pub(crate) use self::outlet::{Keep, Outlet, Params};
pub use self::subagent::SubagentHandle;
pub(crate) use self::subagent::running;
#[cfg(feature = "store")]
use crate::journal::Values;
use crate::signal::Signal;
use crate::turn::Templates;
use crate::unwind::Lock;
use crate::{ClientConnection, Error, Result, unique_id};

/// One session: its folders, its modes and options, and updates that belong to no turn.
///
/// It is cheap to clone and may be kept. Once the session has closed, sending fails with
/// [`ErrorKind::Closed`](crate::ErrorKind::Closed).
#[derive(Clone)]
pub struct SessionHandle(Arc<Shared>);

struct Shared {
    family: Arc<Family>,
    id: OnceLock<v1::SessionId>,
    cwd: PathBuf,
    additional_directories: Vec<PathBuf>,
    parent: Option<SessionHandle>,
    options: Lock<Options>,
    templates: Templates,
}

/// What a session shares with its subagents.
struct Family {
    client: ClientConnection,
    outlet: Lock<Outlet>,
    closing: Signal,
    /// The parent of each subagent.
    parents: Lock<HashMap<v1::SessionId, v1::SessionId>>,
}

impl SessionHandle {
    pub(crate) fn new(client: &ClientConnection, cwd: &Path, additional: &[PathBuf]) -> Self {
        let family = Family {
            client: client.clone(),
            outlet: Lock::new(Outlet::new()),
            closing: Signal::default(),
            parents: Lock::default(),
        };
        Self(Arc::new(Shared {
            family: Arc::new(family),
            id: OnceLock::new(),
            cwd: cwd.to_owned(),
            additional_directories: additional.to_vec(),
            parent: None,
            options: Lock::default(),
            templates: Templates::default(),
        }))
    }

    /// The session's id.
    #[inline]
    pub fn id(&self) -> &v1::SessionId {
        self.0.id.get_or_init(|| unique_id().into())
    }

    /// The session's working folder. It is always one of the folders that the agent may use.
    pub fn cwd(&self) -> &Path {
        &self.0.cwd
    }

    /// The session's other workspace folders.
    pub fn additional_directories(&self) -> &[PathBuf] {
        &self.0.additional_directories
    }

    /// Makes a relative path absolute, against [`cwd`](Self::cwd). It confines nothing.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.cwd().join(path)
    }

    /// The client that has this session open.
    #[inline]
    pub fn client(&self) -> &ClientConnection {
        &self.0.family.client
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
        self.closing().wait().await;
    }

    async fn send_between_turns(
        &self,
        update: SessionUpdate,
        meta: Option<v1::Meta>,
    ) -> Result<()> {
        self.client().peer().room().await?;
        self.send(update, meta.as_ref(), Keep::Yes, || Ok(()))?;
        self.outlet().flush()
    }

    /// Sends an update now, provided that `admit`, which runs under the outlet's lock, agrees.
    pub(crate) fn send(
        &self,
        update: SessionUpdate,
        meta: Option<&v1::Meta>,
        keep: Keep,
        admit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let update = match adapt::update(self.client().capabilities(), self.cwd(), update)? {
            SessionUpdate::CurrentModeUpdate(update) => {
                let choice = Choice::Mode(update.current_mode_id);
                return self.edit_options(update.meta, admit, |options| choice.make(options));
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                let list = update.config_options;
                return self.edit_options(update.meta, admit, |options| options.replace(list));
            }
            update => update,
        };
        if let SessionUpdate::SubagentUpdate(child) = &update {
            self.note_subagent(child)?;
        }
        let mut outlet = self.outlet();
        admit()?;
        let keep = if crate::journal::is_history(&update) {
            keep
        } else {
            Keep::No
        };
        let params = Params {
            session_id: self.id(),
            update: &update,
            meta,
        };
        outlet.send(self.client(), &params, keep)?;
        if let Some(journal) = outlet.journal.as_ref().filter(|_| keep != Keep::No) {
            journal.record(self.id(), &update, meta);
        }
        Ok(())
    }

    pub(crate) async fn replay(
        &self,
        id: &v1::SessionId,
        entry: SessionUpdate,
        meta: Option<v1::Meta>,
    ) -> Result<()> {
        let client = self.client();
        if id != self.id() && client.capabilities().subagents.is_none() {
            return Ok(());
        }
        let Some(update) = adapt::history(client.capabilities(), self.cwd(), entry) else {
            return Ok(());
        };
        if id != self.id() && !self.0.family.parents.lock().contains_key(id) {
            let message = "Replay a subagent's announcement before its history";
            return Err(Error::misuse(message));
        }
        if let SessionUpdate::SubagentUpdate(child) = &update {
            self.adopt(id, &child.session_id)?;
        }
        client.peer().room().await?;
        let params = Params {
            session_id: id,
            update: &update,
            meta: meta.as_ref(),
        };
        self.outlet().replay(client, &params)
    }

    pub(crate) fn set_id(&self, id: v1::SessionId) -> Result<()> {
        if *self.0.id.get_or_init(|| id.clone()) == id {
            return Ok(());
        }
        let message = "The session already has an id; call `set_id` before anything else";
        Err(Error::misuse(message))
    }

    #[inline]
    pub(crate) fn outlet(&self) -> MutexGuard<'_, Outlet> {
        self.0.family.outlet.lock()
    }

    #[inline]
    pub(crate) fn templates(&self) -> &Templates {
        &self.0.templates
    }

    pub(crate) fn closing(&self) -> &Signal {
        &self.0.family.closing
    }

    pub(crate) fn stop_holding(&self) {
        self.outlet().open(self.client());
    }

    pub(crate) fn record_prompt(&self, prompt: &[v1::ContentBlock]) -> Result<()> {
        let journal = self.outlet().journal.clone();
        journal.map_or(Ok(()), |journal| {
            journal.record_prompt(prompt, &unique_id().into(), None)
        })
    }

    /// Waits until all that was recorded is on disk.
    pub(crate) async fn commit(&self) -> Result<()> {
        let journal = self.outlet().journal.clone();
        match journal {
            Some(journal) => journal.commit().await,
            None => Ok(()),
        }
    }
}

impl fmt::Debug for SessionHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionHandle")
            .field("id", &self.0.id.get())
            .field("cwd", &self.0.cwd)
            .finish_non_exhaustive()
    }
}

/// Closes a session and its subagents when dropped, however many handles remain.
pub(crate) struct Closer(Arc<Family>);

impl Closer {
    pub(crate) fn new(session: &SessionHandle) -> Self {
        Self(session.0.family.clone())
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        let family = &self.0;
        family.closing.trip();
        family.outlet.lock().close();
        for (child, _) in family.parents.lock().drain() {
            family.client.table().remove_child(&child);
        }
    }
}
