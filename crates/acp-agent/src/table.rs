//! The sessions of one connection, and the order in which requests get at each. No I/O.
//!
//! Every request that names a session takes a [`Ticket`] on the reader, so the queue of a session
//! is in wire order whatever the scheduler does. A ticket is served when those before it are gone,
//! except that a change of mode passes prompts. That one rule orders a prompt behind a load or a
//! change, a load behind a close, and a second prompt behind the first.
//!
//! The author's values are never dropped under the lock, since their `Drop` may call back in.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use acp_types::v1::{Meta, SessionId};

use crate::routes::State;
use crate::session::{Closer, SessionHandle};
use crate::signal::Signal;
use crate::unwind::Lock;
use crate::{Error, ErrorKind, Limits, Result};

/// An open session.
#[derive(Clone)]
pub(crate) struct Live {
    pub(crate) state: State,
    pub(crate) handle: SessionHandle,
}

/// An open session and the duty to close it.
pub(crate) type Owned = (Live, Closer);

/// What a request wants of a session.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Prompt,
    /// Sets a mode or an option.
    Change,
    /// Loads or resumes, which ends the session's turns.
    Open,
    /// Closes or deletes, which ends them too.
    End,
}

pub(crate) struct Table {
    limits: Limits,
    inner: Lock<Inner>,
}

#[derive(Default)]
struct Inner {
    slots: HashMap<SessionId, Slot>,
    children: HashMap<SessionId, Child>,
    /// Sessions being created, which have no id yet.
    reserved: usize,
    drained: bool,
}

/// Stays in the table only while it has a session or a ticket.
#[derive(Default)]
struct Slot {
    session: Option<Owned>,
    queue: VecDeque<Arc<Entry>>,
}

/// A subagent, which takes no requests.
#[derive(Default)]
struct Child {
    cancellable: bool,
    turn: Option<Arc<Signal>>,
}

struct Entry {
    purpose: Purpose,
    go: Signal,
    stop: Arc<Signal>,
}

impl Slot {
    fn prompts(&self) -> impl Iterator<Item = &Arc<Entry>> {
        let is_prompt = |entry: &&Arc<Entry>| entry.purpose == Purpose::Prompt;
        self.queue.iter().filter(is_prompt)
    }

    fn cancel(&self, meta: Option<&Arc<Meta>>) {
        self.prompts().for_each(|it| it.stop.trip_with(meta));
    }

    fn promote(&self) {
        let front = self.queue.front();
        let first_other = self.queue.iter().find(|e| e.purpose != Purpose::Prompt);
        let change = first_other.filter(|entry| entry.purpose == Purpose::Change);
        // A cancelled prompt has nothing to run, so it waits only for the answers before its own.
        let cancelled = self.prompts().next().filter(|e| e.stop.is_tripped());
        for entry in [front, change, cancelled].into_iter().flatten() {
            entry.go.trip();
        }
    }
}

impl Inner {
    fn remove(&mut self, id: &SessionId, entry: &Arc<Entry>) {
        let Some(slot) = self.slots.get_mut(id) else {
            return;
        };
        if let Some(at) = slot.queue.iter().position(|it| Arc::ptr_eq(it, entry)) {
            slot.queue.remove(at);
        }
        slot.promote();
        if slot.queue.is_empty() && slot.session.is_none() {
            self.slots.remove(id);
        }
    }

    fn check_room(&self, limit: usize) -> Result<()> {
        if self.slots.len() + self.children.len() + self.reserved < limit {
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
}

impl Table {
    pub(crate) fn new(limits: Limits) -> Self {
        let inner = Lock::default();
        Self { limits, inner }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Queues a request behind the earlier ones for its session, or refuses it.
    pub(crate) fn enqueue(self: &Arc<Self>, id: &SessionId, purpose: Purpose) -> Result<Ticket> {
        let mut inner = self.inner.lock();
        if inner.children.contains_key(id) {
            let message = "This session is a subagent; send the request to its parent";
            return Err(Error::invalid_params(message));
        }
        let limit = self.limits.queued_prompts;
        match (inner.slots.get(id), purpose) {
            (None, Purpose::Prompt | Purpose::Change) => return Err(Error::unknown_session(id)),
            (None, Purpose::Open) => inner.check_room(self.limits.sessions)?,
            (Some(slot), Purpose::Prompt) if slot.prompts().count() > limit => {
                let message = format!("{limit} prompts are already waiting; let a turn end first");
                return Err(Error::new(ErrorKind::Overloaded, message));
            }
            (Some(slot), Purpose::Open | Purpose::End) => slot.cancel(None),
            _ => {}
        }
        Ok(self.issue(&mut inner, id, purpose))
    }

    fn issue(self: &Arc<Self>, inner: &mut Inner, id: &SessionId, purpose: Purpose) -> Ticket {
        let entry = Arc::new(Entry {
            purpose,
            go: Signal::default(),
            stop: Arc::default(),
        });
        let slot = inner.slots.entry(id.clone()).or_default();
        slot.queue.push_back(entry.clone());
        slot.promote();
        let (table, id) = (self.clone(), id.clone());
        Ticket {
            table,
            id,
            entry,
            has_left: false,
        }
    }

    /// Makes room for a session that is about to be created.
    pub(crate) fn reserve(self: &Arc<Self>) -> Result<Reservation> {
        let mut inner = self.inner.lock();
        inner.check_room(self.limits.sessions)?;
        inner.reserved += 1;
        Ok(Reservation(self.clone()))
    }

    pub(crate) fn live(&self, id: &SessionId) -> Result<Live> {
        let inner = self.inner.lock();
        let session = inner.slots.get(id).and_then(|slot| slot.session.as_ref());
        let live = session.map(|(live, _)| live.clone());
        live.ok_or_else(|| Error::unknown_session(id))
    }

    /// Cancels every prompt read so far for a session, or a subagent's turn.
    pub(crate) fn cancel(&self, id: &SessionId, meta: Option<Meta>) {
        let meta = meta.map(Arc::new);
        let inner = self.inner.lock();
        if let Some(slot) = inner.slots.get(id) {
            slot.cancel(meta.as_ref());
            slot.promote();
        } else if let Some(child) = inner.children.get(id).filter(|child| child.cancellable) {
            child.turn.iter().for_each(|it| it.trip_with(meta.as_ref()));
        }
    }

    pub(crate) fn cancel_all(&self) {
        let inner = self.inner.lock();
        for slot in inner.slots.values() {
            slot.cancel(None);
            slot.promote();
        }
        let children = inner.children.values();
        children.flat_map(|c| &c.turn).for_each(|turn| turn.trip());
    }

    /// Takes every session out, for good.
    pub(crate) fn drain(&self) -> Vec<Owned> {
        let mut inner = self.inner.lock();
        inner.drained = true;
        let slots = inner.slots.drain();
        slots.filter_map(|(_, slot)| slot.session).collect()
    }

    pub(crate) fn add_child(&self, id: &SessionId) -> Result<()> {
        let mut inner = self.inner.lock();
        inner.check_unused(id)?;
        inner.check_room(self.limits.sessions)?;
        inner.children.insert(id.clone(), Child::default());
        Ok(())
    }

    pub(crate) fn set_cancellable(&self, id: &SessionId, cancellable: bool) {
        if let Some(child) = self.inner.lock().children.get_mut(id) {
            child.cancellable = cancellable;
        }
    }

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

    pub(crate) fn end_child_turn(&self, id: &SessionId) {
        if let Some(child) = self.inner.lock().children.get_mut(id) {
            child.turn = None;
        }
    }

    pub(crate) fn remove_child(&self, id: &SessionId) {
        self.inner.lock().children.remove(id);
    }
}

/// Room for one more session.
pub(crate) struct Reservation(Arc<Table>);

impl Reservation {
    /// Trades the room for the first ticket of a session that now has its id.
    pub(crate) fn claim(self, id: &SessionId) -> Result<Ticket> {
        let mut inner = self.0.inner.lock();
        inner.check_unused(id)?;
        Ok(self.0.issue(&mut inner, id, Purpose::Open))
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
    entry: Arc<Entry>,
    has_left: bool,
}

impl Ticket {
    /// Answers and leaves in one step, so that a client which has the answer finds the room too.
    pub(crate) fn leave(mut self, respond: impl FnOnce()) {
        let mut inner = self.table.inner.lock();
        respond();
        inner.remove(&self.id, &self.entry);
        self.has_left = true;
    }

    pub(crate) async fn ready(&self) {
        self.entry.go.wait().await;
    }

    /// The signal that cancels this ticket's prompt.
    pub(crate) fn stop(&self) -> &Arc<Signal> {
        &self.entry.stop
    }

    /// A callback that cancels this one prompt and lets it leave the queue at once.
    pub(crate) fn withdrawal(&self) -> impl FnOnce() + Send + 'static {
        let entry = self.entry.clone();
        move || {
            entry.stop.trip();
            entry.go.trip();
        }
    }

    pub(crate) fn is_first(&self) -> bool {
        let inner = self.table.inner.lock();
        let front = inner.slots.get(&self.id).and_then(|s| s.queue.front());
        front.is_some_and(|front| Arc::ptr_eq(front, &self.entry))
    }

    pub(crate) fn live(&self) -> Result<Live> {
        self.table.live(&self.id)
    }

    pub(crate) fn take(&self) -> Option<Owned> {
        let mut inner = self.table.inner.lock();
        inner.slots.get_mut(&self.id)?.session.take()
    }

    /// Opens the session to other requests. After the connection's end it is closed instead.
    pub(crate) fn put(&self, session: Owned) {
        let mut inner = self.table.inner.lock();
        let drained = inner.drained;
        let left_over = match inner.slots.get_mut(&self.id) {
            Some(slot) if !drained => slot.session.replace(session),
            _ => Some(session),
        };
        drop(inner);
        drop(left_over);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.has_left {
            self.table.inner.lock().remove(&self.id, &self.entry);
        }
    }
}
