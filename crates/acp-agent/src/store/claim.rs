//! A lease that is released when the last part of this process to need it lets go.

use std::sync::Arc;
use std::task::{Context, Waker};

use tokio::runtime::Handle;

use super::contract::Lease;

pub(super) struct Claim {
    pub(super) lease: Arc<dyn Lease>,
    pub(super) runtime: Handle,
    is_released: bool,
}

impl Claim {
    pub(super) fn new(lease: Box<dyn Lease>) -> Arc<Self> {
        Arc::new(Self {
            lease: lease.into(),
            runtime: Handle::current(),
            is_released: false,
        })
    }

    /// Like dropping, but waits until the store has freed the session.
    pub(super) async fn release(self: Arc<Self>) {
        if let Some(mut claim) = Arc::into_inner(self) {
            claim.lease.release().await;
            claim.is_released = true;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.is_released {
            return;
        }
        let lease = self.lease.clone();
        let mut release = Box::pin(async move {
            if lease.queues() && lease.commit().await.is_err() {
                tracing::warn!("a session closed with records that could not be saved");
            }
            lease.release().await;
        });
        // A store that has nothing to wait for is done before the next request can ask for it.
        let _in_runtime = self.runtime.enter();
        let mut context = Context::from_waker(Waker::noop());
        if release.as_mut().poll(&mut context).is_pending() {
            self.runtime.spawn(release);
        }
    }
}
