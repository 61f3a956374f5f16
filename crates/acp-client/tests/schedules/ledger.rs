//! What both ends did in one schedule, and the properties found broken.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use acp_client::v1::ToolCallId;

#[derive(Clone)]
pub(crate) struct Ledger(Arc<Mutex<Entries>>);

#[derive(Default)]
pub(crate) struct Entries {
    pub(crate) faults: Vec<String>,
    /// What the driver is doing, to name a hang.
    pub(crate) stage: &'static str,
    /// The transport has been cut, so a message may be lost.
    pub(crate) is_cut: bool,
    pub(crate) turns: HashMap<u64, TurnRecord>,
    pub(crate) allowed: HashSet<ToolCallId>,
    /// How many of the agent's session values exist.
    pub(crate) live_sessions: usize,
}

#[derive(Default)]
pub(crate) struct TurnRecord {
    /// Chunks that the agent's code was told it had sent.
    pub(crate) said: usize,
    /// Chunks that reached the app.
    pub(crate) heard: usize,
    /// The app's call has returned a response.
    pub(crate) returned: bool,
}

impl Ledger {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap()
    }

    pub(crate) fn fault(&self, fault: impl Into<String>) {
        self.lock().faults.push(fault.into());
    }

    pub(crate) fn turn<T>(&self, turn: u64, change: impl FnOnce(&mut TurnRecord) -> T) -> T {
        change(self.lock().turns.entry(turn).or_default())
    }

    /// How many values hold the ledger. Each handler and each session does.
    pub(crate) fn holders(&self) -> usize {
        Arc::strong_count(&self.0)
    }
}
