//! How far the running turn has come, which a link that attaches in mid-turn is told. No I/O.

use std::sync::Arc;

use super::recipient::LinkId;
use super::viewer::TurnEvent;
use crate::journal::Position;
use crate::signal::Signal;

pub(super) struct RunningTurn {
    /// `None` if the agent started the turn itself.
    pub(super) prompter: Option<LinkId>,
    /// Where it begins in the journal of a shared session.
    pub(super) start: Option<Position>,
    pub(super) stop: Arc<Signal>,
    pub(super) is_cancelled: bool,
    pub(super) open_questions: usize,
}

impl RunningTurn {
    /// What a viewer that attaches now has missed since the start.
    pub(super) fn state(&self) -> impl Iterator<Item = TurnEvent> + use<> {
        let waiting = (self.open_questions > 0).then_some(TurnEvent::Waiting(true));
        let cancelled = self.is_cancelled.then_some(TurnEvent::Cancelled);
        waiting.into_iter().chain(cancelled)
    }
}
