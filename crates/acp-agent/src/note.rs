//! An update on its way out.

use std::sync::Arc;

use acp_types::v1::{Meta, SessionId, SessionNotification, SessionUpdate};

/// Viewers that are behind share the one copy. The `Arc` also keeps the code that frees an update,
/// which is long, out of every module that holds one.
pub(crate) type Note = Arc<SessionNotification>;

#[inline(never)]
pub(crate) fn note(session: &SessionId, update: SessionUpdate, meta: Option<Meta>) -> Note {
    let mut note = SessionNotification::new(session, update);
    note.meta = meta;
    Arc::new(note)
}

/// An update for one viewer. As with a [`Note`], the `Arc` keeps the code that frees it in one place.
#[inline(never)]
pub(crate) fn shared(update: impl Into<SessionUpdate>) -> Arc<SessionUpdate> {
    Arc::new(update.into())
}
