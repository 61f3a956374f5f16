//! Updates that beat the answer to `session/new`.
//!
//! Until that answer names the session, its updates cannot be told from a stranger's. So while a
//! `session/new` is open, updates for unknown sessions are held.

use std::mem;

use acp_types::v1;

use crate::connection::run::Run;
use crate::connection::steps::{Step, Steps};
use crate::connection::table::Table;
use crate::{Context, Limits};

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

    fn is_holding(&self) -> bool {
        self.open_requests > 0 && !self.overflowed
    }
}

impl Table {
    /// Holds an update for an unknown session, or passes it on behind any that were held.
    pub(crate) fn hold(
        &mut self,
        run: &Run,
        update: v1::SessionNotification,
        size: usize,
        limits: &Limits,
        steps: &mut Steps,
    ) {
        let early = &mut self.early;
        early.held.push((Box::new(update), size));
        early.bytes += size;
        if early.held.len() > limits.early_updates || early.bytes > limits.early_update_bytes {
            early.overflowed = early.open_requests > 0;
        }
        if !early.is_holding() {
            self.release_held(run, limits, steps);
        }
    }

    /// Call this once the answer's session, if any, is in the table.
    pub(crate) fn new_session_answered(&mut self, run: &Run, limits: &Limits, steps: &mut Steps) {
        self.early.open_requests -= 1;
        self.early.overflowed &= self.early.open_requests > 0;
        self.release_held(run, limits, steps);
    }

    fn release_held(&mut self, run: &Run, limits: &Limits, steps: &mut Steps) {
        for (update, size) in mem::take(&mut self.early.held) {
            let cx = match self.route(run, &update, limits) {
                Some(cx) => cx,
                None if self.early.is_holding() => {
                    self.early.held.push((update, size));
                    continue;
                }
                None => Context::new(run.scope.clone()),
            };
            self.early.bytes -= size;
            steps.push(Step::Update(cx.sized(size), update));
        }
    }
}
