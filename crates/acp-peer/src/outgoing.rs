//! The table of our unanswered requests.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::lane::Fence;
use crate::panic::lock;
use crate::{Error, Result, Work};

/// The typed half of a call, as the reader sees it.
pub(crate) trait Waiter: Send {
    /// Ends the call early. A response that still comes goes to [`resolve`](Self::resolve).
    fn fail(&mut self, error: Error);

    /// Takes the JSON text of the result. Returns what has to go through the lane.
    fn resolve(self: Box<Self>, result: Result<&str>) -> (Work, Option<Box<dyn Fence>>);
}

pub(crate) struct OpenCall {
    pub(crate) waiter: Box<dyn Waiter>,
    pub(crate) fenced: bool,
    /// A hook wants the response even when the caller no longer does.
    pub(crate) hooked: bool,
}

#[derive(Default)]
pub(crate) struct Outgoing(Mutex<Table>);

#[derive(Default)]
struct Table {
    open: BTreeMap<u64, OpenCall>,
    fenced: usize,
    next_id: u64,
    closed: bool,
}

impl Table {
    fn remove(&mut self, id: u64) -> Option<OpenCall> {
        let entry = self.open.remove(&id)?;
        self.fenced -= usize::from(entry.fenced);
        Some(entry)
    }
}

impl Outgoing {
    pub(crate) fn len(&self) -> usize {
        lock(&self.0).open.len()
    }

    /// Whether a response is due that would not have to wait for the lane.
    pub(crate) fn has_unfenced(&self) -> bool {
        let table = lock(&self.0);
        table.open.len() > table.fenced
    }

    /// Picks an id and has `write` queue the request. The table stays locked meanwhile, so that
    /// neither the response nor the end of input can come before the entry.
    pub(crate) fn open(
        &self,
        entry: OpenCall,
        limit: usize,
        write: &dyn Fn(u64) -> Result<()>,
    ) -> Result<u64> {
        let mut table = lock(&self.0);
        if table.closed {
            return Err(Error::closed());
        }
        if table.open.len() >= limit {
            return Err(Error::too_many_calls(limit));
        }
        let id = table.next_id;
        write(id)?;
        table.next_id += 1;
        table.fenced += usize::from(entry.fenced);
        table.open.insert(id, entry);
        Ok(id)
    }

    pub(crate) fn take(&self, id: u64) -> Option<OpenCall> {
        lock(&self.0).remove(id)
    }

    /// Takes the open call, if there is just one.
    pub(crate) fn take_only(&self) -> Option<OpenCall> {
        let mut table = lock(&self.0);
        let (&id, _) = table.open.first_key_value()?;
        (table.open.len() == 1).then(|| table.remove(id))?
    }

    /// Notes that the caller has gone. Returns whether the request is still unanswered.
    pub(crate) fn abandon(&self, id: u64) -> bool {
        let mut table = lock(&self.0);
        let Some(entry) = table.open.get(&id) else {
            return false;
        };
        if !entry.hooked {
            table.remove(id);
        }
        true
    }

    pub(crate) fn fail_all(&self, error: &Error) {
        for entry in lock(&self.0).open.values_mut() {
            entry.waiter.fail(error.clone());
        }
    }

    /// Refuses new calls.
    pub(crate) fn close(&self) {
        lock(&self.0).closed = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.0).closed
    }

    /// Takes every call, oldest first.
    pub(crate) fn take_all(&self) -> impl Iterator<Item = OpenCall> + use<> {
        let mut table = lock(&self.0);
        table.fenced = 0;
        std::mem::take(&mut table.open).into_values()
    }
}
