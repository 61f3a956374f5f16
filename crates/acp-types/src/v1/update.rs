//! The stream of news from a session.

use super::{
    AvailableCommandsUpdate, CompactionSummaryChunk, CompactionUpdate, ConfigOptionUpdate,
    ContentBlock, CurrentModeUpdate, Plan, PlanRemoved, PlanUpdate, SessionId, SessionMessage,
    SessionMessageChunk, SubagentUpdate, ToolCall, ToolCallUpdate,
};
use crate::{Meta, Patch};

method!("session/update": SessionNotification);

id! {
    /// Names a message within a session.
    pub struct MessageId;
}

tagged_union! {
    /// One piece of news. Every payload but [`ContentChunk`] converts into it.
    ///
    /// ```
    /// use acp_types::v1::{SessionUpdate, ToolCall};
    ///
    /// assert_eq!(SessionUpdate::agent_message("Hello").tag(), "agent_message_chunk");
    /// assert_eq!(SessionUpdate::from(ToolCall::new("call-1", "Search")).tag(), "tool_call");
    /// ```
    pub enum SessionUpdate by "sessionUpdate" {
        /// A piece of what the user said, as in a replay.
        UserMessageChunk(ContentChunk) = "user_message_chunk" [shared],
        /// A piece of the agent's answer.
        AgentMessageChunk(ContentChunk) = "agent_message_chunk" [shared],
        /// A piece of the agent's reasoning.
        AgentThoughtChunk(ContentChunk) = "agent_thought_chunk" [shared],
        /// A new tool call.
        ToolCall(ToolCall) = "tool_call",
        /// A change to a tool call.
        ToolCallUpdate(ToolCallUpdate) = "tool_call_update",
        /// The plan that has no id.
        Plan(Plan) = "plan",
        /// A plan with an id. Needs the client's `plan` capability.
        PlanUpdate(PlanUpdate) = "plan_update",
        /// The end of a plan with an id. Needs the client's `plan` capability.
        PlanRemoved(PlanRemoved) = "plan_removed",
        /// The slash commands.
        AvailableCommandsUpdate(AvailableCommandsUpdate) = "available_commands_update",
        /// A switch of modes.
        CurrentModeUpdate(CurrentModeUpdate) = "current_mode_update",
        /// The settings.
        ConfigOptionUpdate(ConfigOptionUpdate) = "config_option_update",
        /// The session's title or time of last use.
        SessionInfoUpdate(SessionInfoUpdate) = "session_info_update",
        /// How full the context is, and the cost so far.
        UsageUpdate(UsageUpdate) = "usage_update",
        /// A passing remark. Needs the client's `session.notices` capability.
        Notice(Notice) = "notice",
        /// The state of a compaction. Needs the client's `session.compaction` capability.
        CompactionUpdate(CompactionUpdate) = "compaction_update",
        /// A piece of a compaction's summary. Needs the client's `session.compaction` capability.
        CompactionSummaryChunk(CompactionSummaryChunk) = "compaction_summary_chunk",
        /// The state of a child session. Needs the client's `subagents` capability.
        SubagentUpdate(SubagentUpdate) = "subagent_update",
        /// A message between sessions. Needs the client's `subagents` capability.
        SessionMessage(SessionMessage) = "session_message",
        /// A piece of a message between sessions. Needs the client's `subagents` capability.
        SessionMessageChunk(SessionMessageChunk) = "session_message_chunk",
    }
}

impl SessionUpdate {
    /// A piece of what the user said.
    pub fn user_message(content: impl Into<ContentBlock>) -> Self {
        Self::UserMessageChunk(ContentChunk::new(content))
    }

    /// A piece of the agent's answer.
    pub fn agent_message(content: impl Into<ContentBlock>) -> Self {
        Self::AgentMessageChunk(ContentChunk::new(content))
    }

    /// A piece of the agent's reasoning.
    pub fn agent_thought(content: impl Into<ContentBlock>) -> Self {
        Self::AgentThoughtChunk(ContentChunk::new(content))
    }

    /// The text, if this is a piece of the agent's answer and is text.
    pub fn agent_text(&self) -> Option<&str> {
        match self {
            Self::AgentMessageChunk(chunk) => chunk.content.as_text(),
            _ => None,
        }
    }
}

impl ContentChunk {
    /// Takes out the blocks that came in one list with the text. This is for `acp-client`, which
    /// delivers them as further chunks, and no part of the API.
    #[doc(hidden)]
    pub fn take_attached(&mut self) -> Vec<ContentBlock> {
        let ContentBlock::Text(text) = &mut self.content else {
            return Vec::new();
        };
        let blocks = (text.meta.as_mut()).and_then(|meta| meta.remove(super::slips::ATTACHED));
        text.meta
            .take_if(|meta| blocks.is_some() && meta.is_empty());
        let blocks = blocks.and_then(|blocks| serde_json::from_value(blocks).ok());
        blocks.unwrap_or_default()
    }
}

string_enum! {
    /// How loudly to show a notice.
    pub enum NoticeSeverity {
        /// Good to know.
        Info = "info",
        /// Something may be wrong.
        Warning = "warning",
        /// Something is wrong.
        Error = "error",
    }
}

object! {
    /// `session/update`: the agent reports on a session, during a turn or between turns.
    pub struct SessionNotification(
        /// Which session.
        session_id as "sessionId": SessionId,
        /// The news.
        update: SessionUpdate,
    ) {}

    /// A piece of a streamed message.
    pub struct ContentChunk(
        /// What to add at the end.
        content: ContentBlock,
    ) {
        /// The message that it belongs to. Another id starts another message.
        message_id as "messageId": Option<MessageId> [lenient],
    }

    /// Changes how a session appears in a list.
    pub struct SessionInfoUpdate() {
        /// A label for the user.
        title: Patch<String> [lenient],
        /// When it was last used, in ISO 8601.
        updated_at as "updatedAt": Patch<String> [lenient],
    }

    /// What a session has used up.
    pub struct UsageUpdate(
        /// How many tokens its context holds now.
        used: u64,
        /// How many it can hold.
        size: u64,
    ) {
        /// What the whole session has cost so far.
        cost: Option<Cost> [lenient],
    }

    /// A sum of money.
    pub struct Cost(
        /// How much. NaN and infinity cannot be written.
        amount: f64,
        /// Of which currency, as an ISO 4217 code such as `EUR`.
        currency: String,
    ) {}

    /// A remark for the user that is no part of the history, and may go unseen.
    pub struct Notice(
        /// How loudly to show it.
        severity: NoticeSeverity,
        /// The remark in a few words of plain text. It may not be empty.
        title: String,
    ) {
        /// The details, in plain text.
        description: Option<String> [lenient],
    }
}
