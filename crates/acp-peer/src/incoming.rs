//! The table of the other end's unanswered requests.
//!
//! Whoever removes an entry writes its response, with the table still locked. So a request is
//! answered once, and an empty table means that every response is in the outbox.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use acp_types::RpcError;
use tokio::sync::{Notify, oneshot};

use crate::outbox::Outbox;
use crate::panic::{contain, lock};
use crate::wire::{Payload, canonical_id};
use crate::{Limits, error};

pub(crate) type CancelHook = Box<dyn FnOnce() + Send>;

/// An id in canonical form, and a serial number, since the other end may reuse an open id.
pub(crate) type Ticket = (Arc<str>, u64);

#[derive(Default)]
pub(crate) struct Incoming {
    table: Mutex<Table>,
    emptied: Notify,
}

#[derive(Default)]
struct Table {
    open: BTreeMap<Ticket, OpenRequest>,
    bytes: usize,
    serial: u64,
}

struct OpenRequest {
    /// The id as it was written, to be echoed.
    id: Arc<str>,
    size: usize,
    read_at: Instant,
    cancelled: bool,
    on_cancel: Option<CancelHook>,
    abort: Option<oneshot::Sender<()>>,
}

impl OpenRequest {
    fn abort(&mut self) {
        if let Some(abort) = self.abort.take() {
            let _ = abort.send(());
        }
    }
}

impl Incoming {
    pub(crate) fn len(&self) -> usize {
        lock(&self.table).open.len()
    }

    pub(crate) fn is_full(&self, limits: &Limits) -> bool {
        let table = lock(&self.table);
        table.open.len() >= limits.open_requests || table.bytes > limits.open_request_bytes
    }

    /// Enters a request. The receiver gets a value if the request's future is to be dropped.
    pub(crate) fn accept(
        &self,
        id: &str,
        size: usize,
        on_cancel: Option<CancelHook>,
    ) -> (Ticket, oneshot::Receiver<()>) {
        let (abort, aborted) = oneshot::channel();
        let id = Arc::from(id);
        let key = canonical_id(&id);
        let read_at = Instant::now();
        let entry = OpenRequest {
            id,
            size,
            read_at,
            cancelled: false,
            on_cancel,
            abort: Some(abort),
        };

        let mut table = lock(&self.table);
        table.serial += 1;
        table.bytes += size;
        let ticket = (key, table.serial);
        table.open.insert(ticket.clone(), entry);
        (ticket, aborted)
    }

    /// Answers a request. `None` means that its future ended without a result.
    pub(crate) fn answer(
        &self,
        ticket: &Ticket,
        result: Option<Result<&dyn Payload, &RpcError>>,
        outbox: &Outbox,
    ) {
        let mut table = lock(&self.table);
        let Some(entry) = table.open.remove(ticket) else {
            return;
        };
        table.bytes -= entry.size;
        match result {
            Some(result) => outbox.respond(&entry.id, result),
            None if entry.cancelled => outbox.respond(&entry.id, Err(&error::cancelled())),
            None => outbox.respond(&entry.id, Err(&error::internal())),
        }
        if table.open.is_empty() {
            self.emptied.notify_one();
        }
        // The entry's hook may own anything, so it is dropped with no lock held.
        drop(table);
        tracing::debug!(id = ?entry.id, elapsed = ?entry.read_at.elapsed(), "answered");
    }

    /// Acts on a `$/cancel_request`. An id that is not open is no error: the two can cross.
    pub(crate) fn cancel(&self, id: &str) {
        let key = canonical_id(&Arc::from(id));
        let mut hooks = Vec::new();
        let mut table = lock(&self.table);
        for (_, entry) in table.open.range_mut((key.clone(), 0)..=(key, u64::MAX)) {
            if !std::mem::replace(&mut entry.cancelled, true) {
                match entry.on_cancel.take() {
                    Some(hook) => hooks.push(hook),
                    None => entry.abort(),
                }
            }
        }
        drop(table);
        for hook in hooks {
            contain(hook);
        }
    }

    /// Waits until every request has been answered.
    pub(crate) async fn settled(&self) {
        while self.len() > 0 {
            self.emptied.notified().await;
        }
    }

    /// Drops the futures of all open requests and answers them with -32800.
    pub(crate) fn give_up(&self, outbox: &Outbox) {
        let mut table = lock(&self.table);
        let mut open = std::mem::take(&mut table.open);
        table.bytes = 0;
        for entry in open.values_mut() {
            entry.abort();
            outbox.respond(&entry.id, Err(&error::cancelled()));
        }
        drop(table);
    }
}
