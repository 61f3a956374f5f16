//! The open sessions of one connection or, if they are shared, of one user, and the order in which
//! requests get at each. No I/O.
//!
//! Every request that names a session takes a [`Ticket`] on the reader, so the queue of a session
//! is in wire order whatever the scheduler does.
//!
//! The author's values are never dropped under the lock, since their `Drop` may call back in.

mod queue;
mod ticket;

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use acp_types::v1::{Meta, SessionId};
use tokio::sync::{Notify, OwnedSemaphorePermit};

pub(crate) use self::queue::Purpose;
use self::queue::{Place, promote};
pub(crate) use self::ticket::{Reservation, Ticket};
use crate::journal::CAN_STORE;
use crate::session::{LinkId, Outlet, Session};
use crate::signal::Signal;
use crate::unwind::Lock;
use crate::{Error, ErrorKind, Limits, Result};

/// An [`Agent::Session`](crate::Agent::Session).
pub(crate) type State = Arc<dyn Any + Send + Sync>;

/// An open session.
#[derive(Clone)]
pub(crate) struct Live {
    pub(crate) state: State,
    pub(crate) session: Arc<Session>,
}

/// An open session and the duty to close it.
pub(crate) type Owned = (Live, Closer);

pub(crate) struct Table {
    limits: Limits,
    is_shared: bool,
    /// The user's turns that run with no viewer.
    unwatched: AtomicUsize,
    inner: Lock<Inner>,
    /// Tells that the last turn has ended, or the last session has closed.
    settled: Notify,
}

#[derive(Default)]
struct Inner {
    slots: HashMap<SessionId, Slot>,
    children: HashMap<SessionId, Child>,
    /// Sessions being created, which have no id yet, and subagents that have work ahead of them.
    reserved: usize,
    turns: usize,
    prompt_bytes: usize,
    /// No more turns or sessions are taken.
    is_stopping: bool,
    is_drained: bool,
}

/// Stays in the table only while it has a session or a ticket.
#[derive(Default)]
struct Slot {
    session: Option<Owned>,
    /// Stays while the session is out to be set up again, since its viewers stay too.
    outlet: Weak<Outlet>,
    queue: VecDeque<Arc<Place>>,
}

/// A subagent, which takes no requests.
struct Child {
    outlet: Weak<Outlet>,
    cancellable: bool,
    turn: Option<Arc<Signal>>,
}

impl Slot {
    fn turns(&self) -> impl Iterator<Item = &Arc<Place>> {
        self.queue.iter().filter(|place| place.is_turn())
    }

    fn outlet(&self) -> Option<Arc<Outlet>> {
        self.outlet.upgrade()
    }

    /// Whether `link` has the session attached, or is about to.
    fn has(&self, link: LinkId) -> bool {
        let attaches = |it: &Arc<Place>| {
            it.link == Some(link) && matches!(it.purpose, Purpose::Attach | Purpose::Open)
        };
        self.queue.iter().any(attaches) || self.outlet().is_some_and(|it| it.lock().has(link))
    }

    /// Cancels the running turn, and the waiting ones that `picks`.
    fn cancel(&self, by: Option<LinkId>, meta: Option<&Arc<Meta>>, picks: impl Fn(&Place) -> bool) {
        if let Some(outlet) = self.outlet() {
            outlet.lock().cancel_turn(by, meta);
        }
        let picked = self.turns().filter(|place| picks(place));
        picked.for_each(|place| place.cancel(meta));
        promote(&self.queue);
    }
}

impl Inner {
    fn check_room(&self, limit: usize) -> Result<()> {
        if self.slots.len() + self.reserved < limit {
            return Ok(());
        }
        let message = format!("The limit of {limit} open sessions is reached; close one first");
        Err(Error::new(ErrorKind::Overloaded, message))
    }

    fn check_unused(&self, id: &SessionId) -> Result<()> {
        if self.slots.contains_key(id) || self.children.contains_key(id) {
            return Err(Error::misuse("The agent gave two sessions the same id"));
        }
        Ok(())
    }

    fn check_running(&self) -> Result<()> {
        match self.is_stopping {
            true => Err(Error::new(ErrorKind::Closed, "The agent is shutting down")),
            false => Ok(()),
        }
    }
}

impl Table {
    pub(crate) fn new(limits: Limits, is_shared: bool) -> Arc<Self> {
        Arc::new(Self {
            limits,
            is_shared,
            unwatched: AtomicUsize::new(0),
            inner: Lock::default(),
            settled: Notify::new(),
        })
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    pub(crate) fn is_shared(&self) -> bool {
        CAN_STORE && self.is_shared
    }

    /// Queues a request of `link`'s behind the earlier ones for its session, or refuses it.
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        id: &SessionId,
        purpose: Purpose,
        link: Option<LinkId>,
    ) -> Result<Ticket> {
        let mut inner = self.inner.lock();
        if inner.children.contains_key(id) {
            let message = "This session is a subagent; send the request to its parent";
            return Err(Error::invalid_params(message));
        }
        let slot = inner.slots.get(id);
        if let Purpose::Turn(_) | Purpose::Change | Purpose::SetUp = purpose {
            let is_stranger =
                |it: &Slot| self.is_shared() && link.is_some_and(|link| !it.has(link));
            if slot.is_none_or(is_stranger) {
                return Err(Error::unknown_session(id));
            }
        }
        if let Purpose::Turn(_) | Purpose::Open | Purpose::Attach = purpose {
            inner.check_running()?;
        }
        match (slot, purpose) {
            (None, Purpose::Open | Purpose::Attach) => inner.check_room(self.limits.sessions)?,
            (Some(slot), Purpose::Turn(_)) => self.check_turn(&inner, slot)?,
            (Some(slot), Purpose::Open | Purpose::End) => slot.cancel(link, None, |_| true),
            (Some(slot), Purpose::Leave) => {
                if slot.turns().next().is_some_and(|first| first.link == link) {
                    slot.cancel(link, None, |place| place.link == link);
                }
                let own = slot.turns().filter(|place| place.link == link);
                own.for_each(|place| place.cancel(None));
            }
            _ => {}
        }
        Ok(self.issue(&mut inner, id, purpose, link))
    }

    fn check_turn(&self, inner: &Inner, slot: &Slot) -> Result<()> {
        let Limits {
            queued_prompts,
            unwatched_turns,
            ref peer,
            ..
        } = self.limits;
        let unwatched = self.unwatched.load(Relaxed);
        let message = if slot.turns().count() > queued_prompts {
            format!("{queued_prompts} prompts are already waiting; let a turn end first")
        } else if inner.prompt_bytes > peer.open_request_bytes {
            let limit = peer.open_request_bytes;
            format!("Over {limit} bytes of prompts are under way; let a turn end first")
        } else if unwatched >= unwatched_turns.max(1) {
            format!(
                "The limit of {unwatched_turns} turns with no viewer is reached; \
                 open one of their sessions, or let one end"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Overloaded, message))
    }

    fn issue(
        self: &Arc<Self>,
        inner: &mut Inner,
        id: &SessionId,
        purpose: Purpose,
        link: Option<LinkId>,
    ) -> Ticket {
        let place = Arc::new(Place {
            purpose,
            link,
            go: Signal::default(),
            stop: Arc::default(),
            never_started: AtomicBool::new(false),
        });
        if let Purpose::Turn(bytes) = purpose {
            inner.turns += 1;
            inner.prompt_bytes += bytes;
        }
        let slot = inner.slots.entry(id.clone()).or_default();
        slot.queue.push_back(place.clone());
        promote(&slot.queue);
        Ticket::new(self.clone(), id.clone(), place)
    }

    fn remove(&self, inner: &mut Inner, id: &SessionId, place: &Arc<Place>) {
        if let Purpose::Turn(bytes) = place.purpose {
            inner.turns -= 1;
            inner.prompt_bytes -= bytes;
            if inner.turns == 0 {
                self.settled.notify_waiters();
            }
        }
        let Some(slot) = inner.slots.get_mut(id) else {
            return;
        };
        if let Some(at) = slot.queue.iter().position(|it| Arc::ptr_eq(it, place)) {
            slot.queue.remove(at);
        }
        promote(&slot.queue);
        if slot.queue.is_empty() && slot.session.is_none() {
            inner.slots.remove(id);
            if inner.slots.is_empty() {
                self.settled.notify_waiters();
            }
        }
    }

    /// Makes room for a session that is about to be created, or for a subagent.
    pub(crate) fn reserve(self: &Arc<Self>) -> Result<Reservation> {
        let mut inner = self.inner.lock();
        inner.check_room(self.limits.sessions)?;
        inner.reserved += 1;
        Ok(Reservation(self.clone()))
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        self.inner.lock().check_running()
    }

    pub(crate) fn live(&self, id: &SessionId) -> Result<Live> {
        let inner = self.inner.lock();
        let session = inner.slots.get(id).and_then(|slot| slot.session.as_ref());
        let live = session.map(|(live, _)| live.clone());
        live.ok_or_else(|| Error::unknown_session(id))
    }

    #[cfg(feature = "unstable-v2")]
    pub(crate) fn sessions(&self) -> Vec<Arc<Session>> {
        let inner = self.inner.lock();
        let open = inner.slots.values().filter_map(|it| it.session.as_ref());
        open.map(|(live, _)| live.session.clone()).collect()
    }

    /// Acts on `link`'s cancel: ends the running turn and the link's own prompts so far, or a
    /// subagent's turn. A link that has not attached the session cancels nothing.
    pub(crate) fn cancel(&self, id: &SessionId, link: LinkId, meta: Option<Meta>) {
        let meta = meta.map(Arc::new);
        let inner = self.inner.lock();
        if let Some(slot) = inner.slots.get(id) {
            if !self.is_shared() || slot.has(link) {
                slot.cancel(Some(link), meta.as_ref(), |it| it.link == Some(link));
            }
        } else if let Some(child) = inner.children.get(id).filter(|child| child.cancellable)
            && child.outlet.upgrade().is_some_and(|it| it.lock().has(link))
        {
            child.turn.iter().for_each(|it| it.trip_with(meta.as_ref()));
        }
    }

    /// Cancels every turn of one session.
    pub(crate) fn cancel_session(&self, id: &SessionId) {
        if let Some(slot) = self.inner.lock().slots.get(id) {
            slot.cancel(None, None, |_| true);
        }
    }

    pub(crate) fn cancel_all(&self) {
        let inner = self.inner.lock();
        for slot in inner.slots.values() {
            slot.cancel(None, None, |_| true);
        }
        let children = inner.children.values();
        children.flat_map(|c| &c.turn).for_each(|turn| turn.trip());
    }

    /// Takes no more turns or sessions.
    pub(crate) fn stop(&self) {
        self.inner.lock().is_stopping = true;
    }

    /// Waits until no turn runs or waits.
    pub(crate) async fn idle(&self) {
        self.until(|inner| inner.turns == 0).await;
    }

    /// Waits until every session has closed.
    pub(crate) async fn emptied(&self) {
        self.until(|inner| inner.slots.is_empty()).await;
    }

    async fn until(&self, holds: fn(&Inner) -> bool) {
        loop {
            let settled = self.settled.notified();
            if holds(&self.inner.lock()) {
                return;
            }
            settled.await;
        }
    }

    /// Takes every session out, for good.
    pub(crate) fn drain(&self) -> Vec<Owned> {
        let mut inner = self.inner.lock();
        (inner.is_stopping, inner.is_drained) = (true, true);
        self.settled.notify_waiters();
        let slots = inner.slots.drain();
        slots.filter_map(|(_, slot)| slot.session).collect()
    }

    /// Counts a turn as having no viewer, for as long as the result is kept.
    pub(crate) fn count_unwatched(&self) -> impl Sized + '_ {
        struct Unwatched<'a>(&'a AtomicUsize);

        impl Drop for Unwatched<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }

        self.unwatched.fetch_add(1, Relaxed);
        Unwatched(&self.unwatched)
    }

    pub(crate) fn add_child(&self, id: &SessionId, outlet: &Arc<Outlet>) -> Result<()> {
        let mut inner = self.inner.lock();
        inner.check_unused(id)?;
        let child = Child {
            outlet: Arc::downgrade(outlet),
            cancellable: false,
            turn: None,
        };
        inner.children.insert(id.clone(), child);
        Ok(())
    }

    pub(crate) fn set_cancellable(&self, id: &SessionId, cancellable: bool) {
        if let Some(child) = self.inner.lock().children.get_mut(id) {
            child.cancellable = cancellable;
        }
    }

    #[inline]
    pub(crate) fn begin_child_turn(&self, id: &SessionId, stop: Arc<Signal>) -> Result<()> {
        let mut inner = self.inner.lock();
        let child = inner.children.get_mut(id).ok_or_else(Error::cancelled)?;
        if child.turn.is_some() {
            let message = "The subagent is at work; wait for it, or announce another";
            return Err(Error::misuse(message));
        }
        child.turn = Some(stop);
        Ok(())
    }

    #[inline]
    pub(crate) fn end_child_turn(&self, id: &SessionId) {
        if let Some(child) = self.inner.lock().children.get_mut(id) {
            child.turn = None;
        }
    }
}

/// Closes a session and its subagents when dropped, however many handles remain.
pub(crate) struct Closer {
    table: Arc<Table>,
    session: Arc<Session>,
    /// The session counts toward its user's limit until then.
    _quota: Option<OwnedSemaphorePermit>,
}

impl Closer {
    pub(crate) fn new(
        table: &Arc<Table>,
        session: &Arc<Session>,
        quota: Option<OwnedSemaphorePermit>,
    ) -> Self {
        Self {
            table: table.clone(),
            session: session.clone(),
            _quota: quota,
        }
    }

    /// Closes the session, but leaves its viewers to `next`, which it then stands for.
    pub(crate) fn pass_on(&mut self, next: &Arc<Session>) {
        self.close_family();
        self.session = next.clone();
    }

    fn close_family(&self) {
        self.session.close();
        let mut parents = self.session.family.parents.lock();
        let mut inner = self.table.inner.lock();
        for (child, _) in parents.drain() {
            inner.children.remove(&child);
        }
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.close_family();
        self.session.outlet().close();
    }
}
