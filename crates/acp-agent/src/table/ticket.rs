//! A request's hold on the table: room for a new session, or a place in the queue of one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use acp_types::v1::SessionId;

use super::queue::{Place, Purpose};
use super::{Live, Owned, Table};
use crate::Result;
use crate::session::{LinkId, Outlet};
use crate::signal::Signal;

/// Room for one more session or subagent.
pub(crate) struct Reservation(pub(super) Arc<Table>);

impl Reservation {
    /// Trades the room for the first ticket of a session that now has its id.
    pub(crate) fn claim(self, id: &SessionId, link: LinkId) -> Result<Ticket> {
        let mut inner = self.0.inner.lock();
        inner.check_unused(id)?;
        Ok(self.0.issue(&mut inner, id, Purpose::Open, Some(link)))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.inner.lock().reserved -= 1;
    }
}

/// A place in a session's queue. Dropping it lets the next request in.
pub(crate) struct Ticket {
    table: Arc<Table>,
    id: SessionId,
    place: Arc<Place>,
    has_left: bool,
}

impl Ticket {
    pub(super) fn new(table: Arc<Table>, id: SessionId, place: Arc<Place>) -> Self {
        Self {
            table,
            id,
            place,
            has_left: false,
        }
    }

    pub(crate) fn id(&self) -> &SessionId {
        &self.id
    }

    /// Answers and leaves in one step, so that a client which has the answer finds the room too.
    pub(crate) fn leave(mut self, respond: impl FnOnce()) {
        let mut inner = self.table.inner.lock();
        respond();
        self.table.remove(&mut inner, &self.id, &self.place);
        self.has_left = true;
    }

    pub(crate) async fn ready(&self) {
        self.place.go.wait().await;
    }

    /// The signal that cancels this ticket's turn.
    pub(crate) fn stop(&self) -> &Arc<Signal> {
        &self.place.stop
    }

    /// Whether the prompt was cancelled while it waited for another request.
    pub(crate) fn never_started(&self) -> bool {
        self.place.never_started.load(Relaxed)
    }

    /// A callback that cancels this one prompt and lets it leave the queue at once.
    pub(crate) fn withdrawal(&self) -> impl FnOnce() + Send + 'static {
        let place = self.place.clone();
        move || {
            place.cancel(None);
            place.go.trip();
        }
    }

    /// Whether nothing that uses the session is ahead.
    pub(crate) fn is_first(&self) -> bool {
        let inner = self.table.inner.lock();
        let mut queue = inner
            .slots
            .get(&self.id)
            .into_iter()
            .flat_map(|it| &it.queue);
        let first = queue.find(|it| !matches!(it.purpose, Purpose::Leave | Purpose::Release));
        first.is_some_and(|first| Arc::ptr_eq(first, &self.place))
    }

    pub(crate) fn is_behind_turn(&self) -> bool {
        let inner = self.table.inner.lock();
        let slot = inner.slots.get(&self.id);
        slot.is_some_and(|slot| slot.turns().next().is_some())
    }

    pub(crate) fn live(&self) -> Result<Live> {
        self.table.live(&self.id)
    }

    pub(crate) fn outlet(&self) -> Option<Arc<Outlet>> {
        self.table.inner.lock().slots.get(&self.id)?.outlet()
    }

    pub(crate) fn take(&self) -> Option<Owned> {
        let mut inner = self.table.inner.lock();
        inner.slots.get_mut(&self.id)?.session.take()
    }

    /// Takes the session out if it has no viewer and no other request wants it. Later requests wait
    /// for the ticket that comes with it.
    #[inline]
    pub(crate) fn take_if_unwanted(&self) -> Option<(Owned, Ticket)> {
        let mut inner = self.table.inner.lock();
        let slot = inner.slots.get_mut(&self.id)?;
        let mut queue = slot.queue.iter();
        let is_wanted = queue.any(|it| !matches!(it.purpose, Purpose::Leave | Purpose::Release));
        if is_wanted || !slot.outlet()?.lock().is_deserted() {
            return None;
        }
        let session = slot.session.take()?;
        Some((
            session,
            self.table.issue(&mut inner, &self.id, Purpose::End, None),
        ))
    }

    /// Opens the session to other requests. After the table's end it is closed instead.
    pub(crate) fn put(&self, session: Owned) {
        let mut inner = self.table.inner.lock();
        let is_drained = inner.is_drained;
        let left_over = match inner.slots.get_mut(&self.id) {
            Some(slot) if !is_drained => {
                slot.outlet = Arc::downgrade(session.0.session.outlet());
                slot.session.replace(session)
            }
            _ => Some(session),
        };
        drop(inner);
        drop(left_over);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.has_left {
            let table = &self.table;
            table.remove(&mut table.inner.lock(), &self.id, &self.place);
        }
    }
}
