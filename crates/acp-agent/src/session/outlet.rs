//! The one way out for a session's updates: held, sent or refused, and written to the journal.

use std::sync::Arc;

use acp_types::{Notification, v1};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::journal::Journal;
use crate::{ClientConnection, Error, ErrorKind, Result};

const METHOD: &str = v1::SessionNotification::METHOD;

/// What the journal does with an update.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    /// It is no history.
    No,
    /// It is refused unless the journal can take it.
    Yes,
    /// It ends something that is open, so it goes out whatever the journal's state.
    Regardless,
}

/// Shared by a session and its subagents, so that their updates keep one order.
pub(crate) struct Outlet {
    phase: Phase,
    pub(crate) journal: Option<Arc<dyn Journal>>,
}

enum Phase {
    /// The client cannot know the session yet.
    Holding(Vec<Box<RawValue>>, usize),
    Open,
    Closed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Params<'a, U> {
    pub(crate) session_id: &'a v1::SessionId,
    pub(crate) update: &'a U,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub(crate) meta: Option<&'a v1::Meta>,
}

impl Outlet {
    pub(super) fn new() -> Self {
        Self {
            phase: Phase::Holding(Vec::new(), 0),
            journal: None,
        }
    }

    /// Whether an update needs nothing but sending.
    #[inline]
    pub(crate) fn is_direct(&self, keep: Keep) -> bool {
        matches!(self.phase, Phase::Open) && (self.journal.is_none() || keep == Keep::No)
    }

    pub(crate) fn send<U: Serialize>(
        &mut self,
        client: &ClientConnection,
        params: &Params<'_, U>,
        keep: Keep,
    ) -> Result<()> {
        if self.is_direct(keep) {
            return Ok(client.peer().notify_now_untyped(METHOD, params)?);
        }
        self.send_raw(client, to_raw_value(params)?, keep)
    }

    fn send_raw(
        &mut self,
        client: &ClientConnection,
        raw: Box<RawValue>,
        keep: Keep,
    ) -> Result<()> {
        let journal = self.journal.as_ref().filter(|_| keep != Keep::No);
        if let (Some(journal), Keep::Yes) = (journal, keep) {
            journal.check_room()?;
        }
        match &mut self.phase {
            Phase::Closed => return Err(closed()),
            Phase::Open => client.peer().notify_now_untyped(METHOD, &raw)?,
            Phase::Holding(held, bytes) => {
                let limit = client.table().limits().early_update_bytes;
                if *bytes + raw.get().len() > limit {
                    let message = format!("Over {limit} bytes were sent before the session opened");
                    return Err(Error::new(ErrorKind::Overloaded, message));
                }
                *bytes += raw.get().len();
                held.push(raw.clone());
            }
        }
        Ok(())
    }

    /// Sends history, which is neither held nor recorded again.
    pub(super) fn replay(
        &self,
        client: &ClientConnection,
        params: &Params<'_, v1::SessionUpdate>,
    ) -> Result<()> {
        self.check_not_closed()?;
        Ok(client.peer().notify_now_untyped(METHOD, params)?)
    }

    /// Sends what was held, and holds no more.
    pub(super) fn open(&mut self, client: &ClientConnection) {
        if let Phase::Holding(held, _) = &self.phase {
            for update in held {
                // This fails only when the client has gone, or the update could never be sent.
                let _ = client.peer().notify_now_untyped(METHOD, update);
            }
            self.phase = Phase::Open;
        }
    }

    pub(super) fn close(&mut self) {
        self.phase = Phase::Closed;
        if let Some(journal) = self.journal.take() {
            journal.abandon();
        }
    }

    pub(crate) fn check_not_closed(&self) -> Result<()> {
        match self.phase {
            Phase::Closed => Err(closed()),
            _ => Ok(()),
        }
    }

    /// Fails unless the client knows the session, as it must for a request that names it.
    pub(crate) fn check_open(&self) -> Result<()> {
        match self.phase {
            Phase::Holding(..) => Err(Error::misuse(
                "The client does not know this session yet; ask once it has opened",
            )),
            _ => self.check_not_closed(),
        }
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.journal.as_ref().map_or(Ok(()), |it| it.flush())
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "The session is closed")
}
