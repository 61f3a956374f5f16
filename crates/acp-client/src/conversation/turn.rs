//! Whose turn runs in a conversation, what waits behind it, and whether the agent is there.

use acp_types::sharing::TurnMarker;
use acp_types::v1;
use serde::{Deserialize, Serialize};

use super::Conversation;
use crate::{Error, Result};

/// The turn that is running in a [`Conversation`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RunningTurn {
    /// Whether this app prompted it, and not another client or the agent itself.
    pub own: bool,
    /// Whether someone has cancelled it.
    pub cancelled: bool,
}

/// Whether an agent can be reached. In JSON, `state` names the variant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "state", rename_all = "camelCase")]
#[non_exhaustive]
pub enum LinkState {
    /// It can.
    #[default]
    Up,
    /// Not now, and it is being dialled again. Prompts wait.
    #[non_exhaustive]
    Down {
        /// Why.
        reason: Error,
    },
    /// It has ended, or dialling was given up. The next prompt tries again.
    #[non_exhaustive]
    Lost {
        /// Why.
        reason: Error,
    },
}

impl Conversation {
    fn begin(&mut self, own: bool) {
        let cancelled = false;
        self.turn = Some(RunningTurn { own, cancelled });
        (self.stop_reason, self.error) = (None, None);
        self.terminals
            .retain(|_, terminal| terminal.exit_status.is_none());
    }

    fn finish(&mut self, result: Result<v1::StopReason>) {
        self.error = result.as_ref().err().cloned().map(Error::without_exit);
        self.end_turn(result.ok());
    }

    fn is_others_turn(&self) -> bool {
        self.turn.is_some_and(|turn| !turn.own)
    }

    fn unqueue(&mut self) -> Option<Vec<v1::ContentBlock>> {
        (!self.queued.is_empty()).then(|| self.queued.remove(0))
    }

    pub(super) fn start_own_turn(&mut self) {
        self.unqueue().map(|prompt| self.items.add_prompt(prompt));
        self.begin(true);
    }

    pub(super) fn end_own_turn(&mut self, result: Result<v1::StopReason>) {
        let never_ran = match self.underway.overtaken.take() {
            Some(is_queued) => is_queued,
            None => !self.turn.is_some_and(|turn| turn.own),
        };
        // A prompt that failed before it ran is shown with its error. One that was cancelled goes.
        if let Some(prompt) = never_ran.then(|| self.unqueue()).flatten()
            && result.is_err()
        {
            self.items.add_waiting_prompt(prompt);
        }
        match (self.is_others_turn(), result) {
            (true, result) => self.error = result.err().map(Error::without_exit),
            (false, result) => self.finish(result),
        }
    }

    pub(super) fn start_others_turn(&mut self) {
        if self.is_others_turn() {
            return;
        }
        if self.turn.is_some() {
            let prompt = self.items.take_prompt();
            self.underway.overtaken = Some(prompt.is_some());
            self.queued.splice(..0, prompt);
        }
        self.items.end_message();
        self.begin(false);
    }

    pub(super) fn end_others_turn(&mut self, result: Result<v1::StopReason>) {
        if !self.is_others_turn() {
            return;
        }
        let added_prompts = self.underway.added_prompts;
        self.finish(result);
        self.underway.added_prompts = added_prompts;
        match self.underway.overtaken.take() {
            Some(true) => self.start_own_turn(),
            Some(false) => self.begin(true),
            None => {}
        }
    }

    pub(super) fn cancel_turn(&mut self) {
        if let Some(turn) = &mut self.turn {
            turn.cancelled = true;
        }
        self.mark_cancelled();
    }

    pub(super) fn note_marker(&mut self, marker: TurnMarker) {
        match marker {
            TurnMarker::Started => self.start_others_turn(),
            TurnMarker::Cancelled => self.cancel_turn(),
            TurnMarker::Ended(result) => {
                self.end_others_turn(result.map_err(|error| Error::answered(&error, &[])));
            }
        }
    }

    /// Ends what was under way when the conversation was saved. Prompts that waited stay readable.
    pub(crate) fn interrupt(&mut self) {
        if self.turn.is_some() {
            self.end_turn(None);
        }
        self.underway.overtaken = None;
        self.shelve_queued();
        self.mark_disconnected();
    }

    pub(super) fn shelve_queued(&mut self) {
        for prompt in std::mem::take(&mut self.queued) {
            self.items.add_prompt(prompt);
        }
    }
}
