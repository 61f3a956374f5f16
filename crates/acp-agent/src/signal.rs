//! A flag that is raised once and can be waited for: the stuff of cancellation.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use acp_types::v1::Meta;
use tokio::sync::Notify;

use crate::unwind::Lock;

#[derive(Default)]
pub(crate) struct Signal {
    tripped: AtomicBool,
    /// The `_meta` of the `session/cancel` that tripped it.
    meta: OnceLock<Arc<Meta>>,
    waiters: Notify,
    followers: Lock<Vec<Weak<Signal>>>,
}

impl Signal {
    pub(crate) fn trip(&self) {
        self.trip_with(None);
    }

    /// Only the first trip counts, and so only its `meta`.
    pub(crate) fn trip_with(&self, meta: Option<&Arc<Meta>>) {
        if let Some(meta) = meta.filter(|_| !self.is_tripped()) {
            self.meta.get_or_init(|| meta.clone());
        }
        if self.tripped.swap(true, Ordering::AcqRel) {
            return;
        }
        self.waiters.notify_waiters();
        let followers = std::mem::take(&mut *self.followers.lock());
        for follower in followers.iter().filter_map(Weak::upgrade) {
            follower.trip_with(self.meta.get());
        }
    }

    pub(crate) fn meta(&self) -> Option<&Meta> {
        self.meta.get().map(Arc::as_ref)
    }

    pub(crate) fn is_tripped(&self) -> bool {
        self.tripped.load(Ordering::Acquire)
    }

    pub(crate) async fn wait(&self) {
        if self.is_tripped() {
            return;
        }
        // A `Notified` counts from its creation, so a trip between the two checks is not missed.
        let notified = self.waiters.notified();
        if !self.is_tripped() {
            notified.await;
        }
    }

    /// Makes `follower` trip whenever this signal does, in the same step.
    pub(crate) fn lead(&self, follower: &Arc<Signal>) {
        let mut followers = self.followers.lock();
        if self.is_tripped() {
            return follower.trip_with(self.meta.get());
        }
        if followers.len() == followers.capacity() {
            followers.retain(|follower| follower.strong_count() > 0);
        }
        followers.push(Arc::downgrade(follower));
    }
}
