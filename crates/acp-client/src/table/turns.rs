//! A session's prompts: one at a time, each with exactly one end.

use std::collections::VecDeque;

use acp_types::v1;

use super::steps::Caller;
use crate::run::Failure;
use crate::sync::serial;
use crate::{Error, ErrorKind, Result};

/// The turns of one session that have not ended.
///
/// The protocol describes one turn at a time, and `session/cancel` cannot name a turn. So later
/// prompts wait here, also behind a turn that someone else runs, and every agent behaves alike.
#[derive(Default)]
pub(crate) struct Turns {
    pub(crate) active: Option<Prompted>,
    pub(crate) waiting: VecDeque<Prompted>,
    pub(crate) others: Option<OthersTurn>,
}

/// One of the app's turns. A prompt that will never be sent keeps its place, so that turns end in
/// the order in which they were queued.
pub(crate) struct Prompted {
    pub(crate) serial: u64,
    pub(crate) caller: Caller,
    /// Kept for one more try, until the agent is heard to have taken it up.
    pub(crate) request: Option<v1::PromptRequest>,
    pub(crate) was_sent: bool,
    /// The session has had an update since it was sent, so the agent has taken it up.
    pub(crate) was_heard: bool,
    pub(crate) cancelled: bool,
    pub(crate) failure: Option<Failure>,
}

pub(crate) struct OthersTurn {
    pub(crate) cancelled: bool,
}

impl Turns {
    pub(crate) fn check_room(&self, limit: usize) -> Result<()> {
        if self.waiting.len() + usize::from(self.active.is_some()) <= limit {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Overloaded,
            format!("{limit} prompts already wait in this session; let a turn end first"),
        ))
    }

    /// Returns the new turn's serial.
    pub(crate) fn enqueue(&mut self, request: v1::PromptRequest, caller: Caller) -> u64 {
        let serial = serial();
        self.waiting.push_back(Prompted {
            serial,
            caller,
            request: Some(request),
            was_sent: false,
            was_heard: false,
            cancelled: false,
            failure: None,
        });
        serial
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.active.is_some() || self.others.is_some() || !self.waiting.is_empty()
    }

    /// Whether the turn that the agent is running was cancelled. The app's own prompt may be
    /// waiting at the agent, behind another's turn.
    pub(crate) fn is_cancelled(&self) -> bool {
        match (&self.others, &self.active) {
            (Some(turn), _) => turn.cancelled,
            (None, turn) => turn.as_ref().is_some_and(|turn| turn.cancelled),
        }
    }

    /// Whether one of the app's turns is at the agent, and not cancelled.
    pub(crate) fn is_running(&self) -> bool {
        self.active.as_ref().is_some_and(|turn| !turn.cancelled)
    }

    pub(crate) fn cancel_waiting(&mut self, selects: impl Fn(u64) -> bool) {
        for turn in &mut self.waiting {
            turn.cancelled |= turn.failure.is_none() && selects(turn.serial);
        }
    }

    pub(crate) fn fail_waiting(&mut self, failure: &Failure) {
        for turn in self.waiting.iter_mut().filter(|turn| !turn.cancelled) {
            turn.failure.get_or_insert_with(|| failure.clone());
        }
    }
}
