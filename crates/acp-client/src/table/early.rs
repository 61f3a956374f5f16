//! Updates that beat the answer to `session/new`.
//!
//! Until that answer names the session, its updates cannot be told from a stranger's. So while a
//! `session/new` is open, updates for unknown sessions are held.

use std::mem;

use acp_types::v1;

use crate::Limits;

#[derive(Default)]
pub(crate) struct Early {
    open_requests: usize,
    /// Past a limit nothing more is held, until no `session/new` is open.
    overflowed: bool,
    held: Vec<(Box<v1::SessionNotification>, usize)>,
    bytes: usize,
}

impl Early {
    pub(crate) fn request_sent(&mut self) {
        self.open_requests += 1;
    }

    pub(crate) fn request_answered(&mut self) {
        self.open_requests -= 1;
        self.overflowed &= self.open_requests > 0;
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.open_requests > 0 && !self.overflowed
    }

    /// Puts an update behind those that are held. Unless this still [holds](Self::is_holding)
    /// afterwards, all are to be passed on.
    pub(crate) fn hold(
        &mut self,
        update: Box<v1::SessionNotification>,
        size: usize,
        limits: &Limits,
    ) {
        self.held.push((update, size));
        self.bytes += size;
        if self.held.len() > limits.early_updates || self.bytes > limits.early_update_bytes {
            self.overflowed = self.open_requests > 0;
        }
    }

    pub(super) fn take(&mut self) -> Vec<(Box<v1::SessionNotification>, usize)> {
        self.bytes = 0;
        mem::take(&mut self.held)
    }
}
