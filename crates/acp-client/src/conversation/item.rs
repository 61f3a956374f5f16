//! The rows of a timeline, and how an update patches each.

use std::path::PathBuf;

use acp_types::v1::{self, ContentBlock};
use acp_types::{Meta, Patch};
use serde::{Deserialize, Serialize};

use crate::tail;

/// One row of a [`Conversation`](super::Conversation). In JSON, `type` names the variant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum ConversationItem {
    /// What the user or the agent said, or the agent thought.
    Message(MessageItem),
    /// A tool call.
    ToolCall(Box<ToolCallItem>),
    /// The point at which the agent shrank its context.
    Compaction(Box<CompactionItem>),
    /// The point at which the agent announced a subagent.
    Subagent(Box<SubagentItem>),
    /// A message from one session to another.
    SessionMessage(Box<SessionMessageItem>),
}

/// Whose words a [`MessageItem`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Author {
    /// The user's.
    User,
    /// The agent's, addressed to the user.
    Agent,
    /// The agent's reasoning.
    Thought,
}

/// A run of chunks with one author and one message id.
///
/// If another item interrupts a message, the rest is a further item with the same id, so that the
/// timeline keeps the order of events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MessageItem {
    /// Whose words these are.
    pub author: Author,
    /// The agent's id for the message, if it gives ids.
    pub message_id: Option<v1::MessageId>,
    /// The content, with adjacent text joined. Text is Markdown.
    pub content: Vec<ContentBlock>,
    /// Whether no more chunks can join it, because it is a prompt or its turn has ended.
    #[serde(default)]
    pub(super) ended: bool,
}

impl MessageItem {
    /// The text of the content, without its other blocks.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(|b| b.as_text()).collect()
    }
}

/// A tool call with all its updates applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolCallItem {
    /// The call as the agent last reported it.
    pub call: v1::ToolCall,
    /// Whether it was unfinished when its turn was cancelled or failed, and has not finished since.
    pub cancelled: bool,
    /// What the terminals that it embeds have written so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terminals: Vec<TerminalItem>,
}

impl ToolCallItem {
    pub(super) fn new(call: v1::ToolCall) -> Self {
        Self {
            call,
            cancelled: false,
            terminals: Vec::new(),
        }
    }
}

/// A command that the app runs for the agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TerminalItem {
    /// The id by which a tool call embeds it.
    pub terminal_id: v1::TerminalId,
    /// Its output, or the last 64 to 128 KiB of that. It may hold control sequences.
    pub output: String,
    /// Whether earlier output is left out.
    pub truncated: bool,
    /// How it ended, if it has.
    pub exit_status: Option<v1::TerminalExitStatus>,
}

impl TerminalItem {
    /// Adds what the same terminal has done since.
    pub(super) fn extend(&mut self, news: Self) {
        if news.truncated {
            self.output.clear();
        }
        self.truncated |= tail::append(&mut self.output, &news.output) || news.truncated;
        self.exit_status = news.exit_status.or(self.exit_status.take());
    }
}

/// A compaction with all its updates applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CompactionItem {
    /// The agent's id for it.
    pub compaction_id: v1::CompactionId,
    /// How far it has got.
    pub status: v1::CompactionStatus,
    /// What the agent kept of the earlier conversation.
    pub summary: Vec<ContentBlock>,
    /// Why it failed.
    pub error: Option<String>,
    /// Its `_meta`.
    pub meta: Option<Meta>,
}

impl CompactionItem {
    pub(super) fn new(compaction_id: v1::CompactionId) -> Self {
        Self {
            compaction_id,
            status: v1::CompactionStatus::InProgress,
            summary: Vec::new(),
            error: None,
            meta: None,
        }
    }

    pub(super) fn patch(&mut self, update: v1::CompactionUpdate) {
        self.status = update.status;
        replace_content(&mut self.summary, update.summary);
        update.error.apply(&mut self.error);
        update.meta.apply(&mut self.meta);
    }
}

/// A subagent as its parent describes it. Its own timeline is
/// [`Conversation::subagent`](super::Conversation::subagent).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SubagentItem {
    /// The subagent's session.
    pub session_id: v1::SessionId,
    /// Its name for display.
    pub title: Option<String>,
    /// What it is for.
    pub description: Option<String>,
    /// What the user may do to it now.
    pub capabilities: Option<v1::SubagentSessionCapabilities>,
    /// What it was last reported to be doing.
    pub state: Option<v1::StateUpdate>,
    /// Whether `state` came live from the running agent. If not, show it as last known at most.
    pub state_is_current: bool,
    /// Its working directory, where that is not its parent's.
    pub cwd: Option<PathBuf>,
    /// Its additional directories, where those are not its parent's.
    pub additional_directories: Option<Vec<PathBuf>>,
    /// Its `_meta`.
    pub meta: Option<Meta>,
}

impl SubagentItem {
    pub(super) fn new(session_id: v1::SessionId) -> Self {
        Self {
            session_id,
            title: None,
            description: None,
            capabilities: None,
            state: None,
            state_is_current: false,
            cwd: None,
            additional_directories: None,
            meta: None,
        }
    }

    pub(super) fn patch(&mut self, update: v1::SubagentUpdate, live: bool) {
        if !update.state.is_keep() {
            self.state_is_current = update.state.value().is_some();
        }
        update.title.apply(&mut self.title);
        update.description.apply(&mut self.description);
        update.capabilities.apply(&mut self.capabilities);
        update.state.apply(&mut self.state);
        update.cwd.apply(&mut self.cwd);
        (update.additional_directories).apply(&mut self.additional_directories);
        update.meta.apply(&mut self.meta);
        if !live {
            self.doubt();
        }
    }

    pub(super) fn doubt(&mut self) {
        self.capabilities = None;
        self.state_is_current = false;
    }
}

/// A message between sessions, with all its updates applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionMessageItem {
    /// Its id in this session.
    pub message_id: v1::MessageId,
    /// Who sent it, if known.
    pub sender_session_id: Option<v1::SessionId>,
    /// Who it is for, if known.
    pub recipient_session_id: Option<v1::SessionId>,
    /// Its id in the sender's session.
    pub sender_message_id: Option<v1::MessageId>,
    /// Its id in the recipient's session.
    pub recipient_message_id: Option<v1::MessageId>,
    /// The content, with streamed text joined.
    pub content: Vec<ContentBlock>,
    /// Its `_meta`.
    pub meta: Option<Meta>,
}

impl SessionMessageItem {
    pub(super) fn new(message_id: v1::MessageId) -> Self {
        Self {
            message_id,
            sender_session_id: None,
            recipient_session_id: None,
            sender_message_id: None,
            recipient_message_id: None,
            content: Vec::new(),
            meta: None,
        }
    }

    pub(super) fn patch(&mut self, update: v1::SessionMessage) {
        (update.sender_session_id).apply(&mut self.sender_session_id);
        (update.recipient_session_id).apply(&mut self.recipient_session_id);
        (update.sender_message_id).apply(&mut self.sender_message_id);
        (update.recipient_message_id).apply(&mut self.recipient_message_id);
        replace_content(&mut self.content, update.content);
        update.meta.apply(&mut self.meta);
    }
}

fn replace_content(content: &mut Vec<ContentBlock>, patch: Patch<Vec<ContentBlock>>) {
    match patch {
        Patch::Keep => {}
        Patch::Clear => content.clear(),
        Patch::Set(blocks) => *content = blocks,
    }
}

/// Joins text to the text before it, unless that would lose what either block says of itself.
pub(super) fn append(content: &mut Vec<ContentBlock>, block: ContentBlock) {
    match (content.last_mut(), block) {
        (Some(ContentBlock::Text(last)), ContentBlock::Text(next))
            if (&last.annotations, &last.meta, &last.unknown)
                == (&next.annotations, &next.meta, &next.unknown) =>
        {
            last.text.push_str(&next.text);
        }
        (_, block) => content.push(block),
    }
}
