//! A turn: from the user's message to the reason why the agent stopped.

use super::{ContentBlock, SessionId};
use crate::Meta;

method!("session/prompt": PromptRequest -> PromptResponse);

string_enum! {
    /// Why a turn ended.
    pub enum StopReason {
        /// The agent has said all it had to say.
        EndTurn = "end_turn",
        /// The model ran out of tokens.
        MaxTokens = "max_tokens",
        /// The turn called the model as often as it may.
        MaxTurnRequests = "max_turn_requests",
        /// The agent will not go on with this prompt.
        Refusal = "refusal",
        /// The client cancelled the turn.
        Cancelled = "cancelled",
    }
}

object! {
    /// `session/prompt`: the client sends the user's message. The answer ends the turn.
    ///
    /// ```
    /// use acp_types::v1::PromptRequest;
    ///
    /// let request = PromptRequest::new("s1", ["Why does", "this fail?"]);
    /// assert_eq!(request.text(), "Why does\nthis fail?");
    /// ```
    pub struct PromptRequest(
        /// The session to continue.
        session_id as "sessionId": SessionId,
        /// The message.
        prompt: Vec<ContentBlock>,
    ) {}

    /// The end of a turn. A [`StopReason`] converts into it.
    pub struct PromptResponse(
        /// Why it ended.
        stop_reason as "stopReason": StopReason,
    ) {}
}

impl PromptRequest {
    /// The text blocks, with a line break between them. Other blocks are left out.
    pub fn text(&self) -> String {
        let texts: Vec<_> = self.prompt.iter().filter_map(|b| b.as_text()).collect();
        texts.join("\n")
    }
}

impl PromptResponse {
    /// The ordinary end of a turn.
    pub fn end_turn() -> Self {
        Self::new(StopReason::EndTurn)
    }
}

from!(|reason: StopReason| -> PromptResponse { Self::new(reason) });
