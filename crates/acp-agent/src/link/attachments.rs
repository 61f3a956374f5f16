//! The shared sessions that one connection has attached, so that its end can detach it from each.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use crate::session::{LinkId, Outlet};
use crate::unwind::Lock;

#[derive(Default)]
pub(super) struct Attachments {
    attached: Lock<Attached>,
    /// Why a session has disconnected the client, if one has.
    pub(super) why_dropped: OnceLock<&'static str>,
}

#[derive(Default)]
struct Attached {
    /// By the address of each.
    outlets: HashMap<usize, Weak<Outlet>>,
    has_left: bool,
}

/// One session among the attachments, until this is dropped.
pub(super) struct Attachment(Arc<Attachments>, usize);

impl Attachments {
    /// `None` once the connection has left.
    pub(super) fn add(self: &Arc<Self>, outlet: &Arc<Outlet>) -> Option<Attachment> {
        let (mut attached, key) = (self.attached.lock(), Arc::as_ptr(outlet).addr());
        if attached.has_left {
            return None;
        }
        attached.outlets.insert(key, Arc::downgrade(outlet));
        Some(Attachment(self.clone(), key))
    }

    /// Detaches the connection for good, and gives what it had attached when it first left.
    pub(super) fn leave(&self, link: LinkId) -> Vec<Arc<Outlet>> {
        let outlets: Vec<_> = {
            let mut attached = self.attached.lock();
            attached.has_left = true;
            attached
                .outlets
                .values()
                .filter_map(Weak::upgrade)
                .collect()
        };
        for outlet in &outlets {
            outlet.detach(link);
        }
        outlets
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut attached = self.0.attached.lock();
        if !attached.has_left {
            attached.outlets.remove(&self.1);
        }
    }
}
