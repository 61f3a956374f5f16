//! What a handler gets while it opens a session.

use std::fmt;
use std::sync::Arc;

use acp_types::v1;

use crate::unwind::Lock;
use crate::{Accepted, Context, Elicitation, Result, SessionHandle};

/// Which request opens a session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Opening {
    New,
    Load,
    Resume,
    Fork,
}

/// A session that is being opened.
///
/// Modes and options set on [`session`](Self::session) go into the response. Updates sent through
/// it are held until the response has gone; in a load, until just before that. A load's history
/// goes through [`replay`](Self::replay), which is never held.
#[derive(Clone)]
pub struct Setup(Arc<SetupState>);

struct SetupState {
    opening: Opening,
    context: Context,
    session: SessionHandle,
    meta: Lock<Option<v1::Meta>>,
}

impl Setup {
    pub(crate) fn new(opening: Opening, context: Context, session: SessionHandle) -> Self {
        Self(Arc::new(SetupState {
            opening,
            context,
            session,
            meta: Lock::default(),
        }))
    }

    /// The session's handle. Keep a clone to send updates between turns.
    pub fn session(&self) -> &SessionHandle {
        &self.0.session
    }

    /// Whether this is an earlier session being loaded, resumed or forked.
    pub fn is_restored(&self) -> bool {
        self.0.opening != Opening::New
    }

    /// Gives a new session a wrapped runtime's own id, in place of a UUID. No other session may
    /// ever have had it.
    ///
    /// Call it before sending an update or reading the id, since either fixes the id.
    pub fn set_id(&self, id: impl Into<v1::SessionId>) -> Result<()> {
        self.session().session().set_id(id.into())
    }

    /// Sets the response's `_meta`. Keep credentials out of it.
    pub fn set_meta(&self, meta: v1::Meta) {
        *self.0.meta.lock() = Some(meta);
    }

    /// Sends one entry of the session's history, if this is a load, and otherwise nothing.
    ///
    /// Notices, terminals and whatever this client does not support are left out. Replay a tool
    /// call that was interrupted as failed, or the client shows it as running for ever.
    pub async fn replay(&self, update: impl Into<v1::SessionUpdate>) -> Result<()> {
        // Reading the id would fix it, and a new session may yet be given another.
        if self.0.opening != Opening::Load {
            return Ok(());
        }
        let entry = v1::SessionNotification::new(self.session().id(), update.into());
        self.replay_with(entry).await
    }

    /// Like [`replay`](Self::replay), with `_meta` or for the history of a subagent.
    ///
    /// Replay a subagent's announcement on its parent first, keep ids and order as they were, and
    /// say so where history is missing.
    pub async fn replay_with(&self, entry: v1::SessionNotification) -> Result<()> {
        if self.0.opening != Opening::Load {
            return Ok(());
        }
        self.session().replay(entry).await
    }

    /// Asks the user something before the session opens. See [`Elicitation`].
    pub async fn elicit(&self, elicitation: Elicitation) -> Result<Accepted> {
        self.0.context.elicit(elicitation).await
    }

    /// Takes the session's list called `name`: empty in a new session, and as it was left in a
    /// restored one. With no store it lives in memory only.
    #[cfg(feature = "store")]
    pub fn saved<T>(&self, name: &str) -> Result<crate::store::Saved<T>>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        crate::store::Saved::take(self.session().session().outlet().journal(), name)
    }

    pub(crate) fn take_meta(&self) -> Option<v1::Meta> {
        self.0.meta.lock().take()
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup")
            .field("opening", &self.0.opening)
            .field("session", self.session())
            .finish_non_exhaustive()
    }
}
