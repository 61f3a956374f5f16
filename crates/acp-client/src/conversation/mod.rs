//! A fold of updates into what a UI shows.

mod item;
mod timeline;

use std::collections::BTreeMap;

use acp_types::v1::{self, SessionId, SessionUpdate};
use serde::{Deserialize, Serialize};

pub use item::{
    Author, CompactionItem, ConversationItem, MessageItem, SessionMessageItem, SubagentItem,
    ToolCallItem,
};
use timeline::Timeline;

use crate::{Event, Prompt};

/// What an update changed in a [`Conversation`], so that a UI can redraw that alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConversationChange {
    /// Whose conversation changed: the session's own, or a [subagent's](Conversation::subagent).
    pub session_id: SessionId,
    /// The index of the one item that was added or changed. `None` means anything else, such as
    /// the plan, the title, or many items at the end of a turn.
    pub item: Option<usize>,
}

/// One session as a UI shows it: a timeline of messages and tool calls, and the state beside it.
///
/// It does no I/O, takes time in proportion to the updates, and serializes, so that it can cross
/// to a web view or be stored. The fields are for reading; updates change them.
///
/// ```
/// use acp_client::Conversation;
/// use acp_client::v1::{SessionNotification, SessionUpdate};
///
/// let mut conversation = Conversation::new("s1");
/// conversation.add_prompt("Hello?");
/// for chunk in ["Hel", "lo!"] {
///     conversation.apply(SessionNotification::new("s1", SessionUpdate::agent_message(chunk)));
/// }
/// let texts: Vec<_> = conversation.messages().map(|message| message.text()).collect();
/// assert_eq!(texts, ["Hello?", "Hello!"]);
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Conversation {
    /// The session that this is the conversation of.
    pub session_id: SessionId,
    #[serde(default)]
    items: Timeline,
    /// The session's title.
    pub title: Option<String>,
    /// When the agent last saw activity, as ISO 8601.
    pub updated_at: Option<String>,
    /// The checklist of an agent that sends `plan` updates.
    pub plan: Option<v1::Plan>,
    /// The plans of an agent that sends `plan_update`.
    #[serde(default)]
    pub plans: BTreeMap<v1::PlanId, v1::PlanUpdateContent>,
    /// The slash commands to offer. A subagent has none.
    #[serde(default)]
    pub commands: Vec<v1::AvailableCommand>,
    /// Context and cost. A session's cost already includes that of its subagents.
    pub usage: Option<v1::UsageUpdate>,
    /// The mode of the latest update. [`Session::modes`](crate::Session::modes) also knows the
    /// mode that the session began in or was set to.
    pub mode: Option<v1::SessionModeId>,
    /// The options of the latest update. Those of a subagent are read-only. For a session,
    /// prefer [`Session::config_options`](crate::Session::config_options).
    #[serde(default)]
    pub config_options: Vec<v1::SessionConfigOption>,
    /// Notices, oldest first. They are no part of the history, so take those that you have shown.
    #[serde(default)]
    pub notices: Vec<v1::Notice>,
    /// Why the last turn ended, or `None` while one runs or if it failed.
    pub stop_reason: Option<v1::StopReason>,
    /// Updates of kinds that this release does not know, oldest first.
    #[serde(default)]
    pub unknown_updates: Vec<SessionUpdate>,
    /// Every descendant, flat, so that no depth of delegation makes anything recurse.
    #[serde(default)]
    subagents: BTreeMap<SessionId, Conversation>,
}

impl Conversation {
    /// An empty conversation. Start with a new one before loading a session.
    pub fn new(session_id: impl Into<SessionId>) -> Self {
        Self {
            session_id: session_id.into(),
            items: Timeline::default(),
            title: None,
            updated_at: None,
            plan: None,
            plans: BTreeMap::new(),
            commands: Vec::new(),
            usage: None,
            mode: None,
            config_options: Vec::new(),
            notices: Vec::new(),
            stop_reason: None,
            unknown_updates: Vec::new(),
            subagents: BTreeMap::new(),
        }
    }

    /// The timeline. An item keeps its index for good, so the index can key a row of the UI.
    pub fn items(&self) -> &[ConversationItem] {
        self.items.items()
    }

    /// The messages and thoughts of the timeline.
    pub fn messages(&self) -> impl Iterator<Item = &MessageItem> {
        self.items().iter().filter_map(|item| match item {
            ConversationItem::Message(message) => Some(message),
            _ => None,
        })
    }

    /// The latest tool call with this id.
    pub fn tool_call(&self, id: &v1::ToolCallId) -> Option<&ToolCallItem> {
        self.items.tool_call(id)
    }

    /// The conversation of a subagent at any depth. Ask the conversation at the top.
    pub fn subagent(&self, id: &SessionId) -> Option<&Conversation> {
        self.subagents.get(id)
    }

    /// Adds the user's own prompt, which an agent sends back only in a replay. Returns its index.
    pub fn add_prompt(&mut self, prompt: impl Into<Prompt>) -> usize {
        self.stop_reason = None;
        self.items.add_prompt(prompt.into().0)
    }

    /// Folds in a live update for this session or one of its subagents. For any other it
    /// returns `None`.
    pub fn apply(&mut self, notification: v1::SessionNotification) -> Option<ConversationChange> {
        self.route(notification.session_id, notification.update, true)
    }

    /// As [`apply`](Self::apply), for an update that a load replays. What it says of a subagent's
    /// state is history, and grants no capability.
    pub fn apply_replay(
        &mut self,
        notification: v1::SessionNotification,
    ) -> Option<ConversationChange> {
        self.route(notification.session_id, notification.update, false)
    }

    /// Folds in whatever an event means for this conversation, and returns as
    /// [`apply`](Self::apply) does. History that is repeated after a restart is skipped.
    pub fn apply_event(&mut self, event: Event) -> Option<ConversationChange> {
        match event {
            Event::Update { repeat: true, .. } => return None,
            Event::Update {
                notification,
                replay,
                ..
            } => return self.route(notification.session_id, notification.update, !replay),
            Event::PermissionRequested { request, .. } => {
                return self.route(request.session_id, request.tool_call.into(), true);
            }
            Event::TurnEnded { session_id, result } if session_id == self.session_id => {
                self.end_turn(result.ok().map(|response| response.stop_reason));
            }
            Event::Disconnected { .. } => self.mark_disconnected(),
            _ => return None,
        }
        let session_id = self.session_id.clone();
        Some(ConversationChange {
            session_id,
            item: None,
        })
    }

    /// Notes the end of a turn: with its stop reason, or `None` if it failed. If it failed or was
    /// cancelled, its unfinished tool calls are marked as cancelled.
    pub fn end_turn(&mut self, stop_reason: Option<v1::StopReason>) {
        if matches!(stop_reason, None | Some(v1::StopReason::Cancelled)) {
            self.mark_cancelled();
        }
        self.stop_reason = stop_reason;
        self.items.end_message();
    }

    /// Marks the unfinished tool calls as cancelled. Call it when the user cancels, so that they
    /// look so at once. A final status that arrives later takes the mark away.
    pub fn mark_cancelled(&mut self) {
        self.items.cancel_tool_calls();
    }

    /// Notes that the agent has gone, so that no subagent's state or capability is current.
    pub fn mark_disconnected(&mut self) {
        self.items.doubt_subagents();
        for subagent in self.subagents.values_mut() {
            subagent.items.doubt_subagents();
        }
    }

    fn route(
        &mut self,
        id: SessionId,
        update: SessionUpdate,
        live: bool,
    ) -> Option<ConversationChange> {
        let is_own = id == self.session_id;
        if !is_own && !self.subagents.contains_key(&id) {
            return None;
        }
        match &update {
            SessionUpdate::AvailableCommandsUpdate(_) if !is_own => return None,
            SessionUpdate::SubagentUpdate(child) => self.track_subagent(&id, child)?,
            _ => {}
        }
        let item = match is_own {
            true => self.fold(update, live),
            false => self.subagents.get_mut(&id)?.fold(update, live),
        };
        Some(ConversationChange {
            session_id: id,
            item,
        })
    }

    /// `None` if the update would give a session a second parent, or make it its own ancestor.
    fn track_subagent(&mut self, parent: &SessionId, update: &v1::SubagentUpdate) -> Option<()> {
        let id = &update.session_id;
        let is_new = *id != self.session_id && !self.subagents.contains_key(id);
        if !is_new
            && !self
                .subagents
                .get(parent)
                .unwrap_or(self)
                .items
                .has_subagent(id)
        {
            return None;
        }
        let child = self.subagents.entry(id.clone());
        let child = child.or_insert_with(|| Self::new(id));
        if let Some(v1::StateUpdate::Idle(idle)) = update.state.value() {
            let reason = idle.stop_reason.as_ref();
            if matches!(reason, Some(v1::IdleStopReason::Cancelled(_))) {
                child.mark_cancelled();
            }
            child.items.end_message();
        }
        Some(())
    }

    fn fold(&mut self, update: SessionUpdate, live: bool) -> Option<usize> {
        use SessionUpdate as Update;
        let items = &mut self.items;
        match update {
            Update::UserMessageChunk(chunk) => return Some(items.add_chunk(Author::User, chunk)),
            Update::AgentMessageChunk(chunk) => return Some(items.add_chunk(Author::Agent, chunk)),
            Update::AgentThoughtChunk(chunk) => {
                return Some(items.add_chunk(Author::Thought, chunk));
            }
            Update::ToolCall(call) => return Some(items.add_tool_call(call)),
            Update::ToolCallUpdate(patch) => return Some(items.patch_tool_call(patch)),
            Update::CompactionUpdate(patch) => return Some(items.patch_compaction(patch)),
            Update::CompactionSummaryChunk(chunk) => return Some(items.add_summary(chunk)),
            Update::SubagentUpdate(patch) => return Some(items.patch_subagent(patch, live)),
            Update::SessionMessage(patch) => return Some(items.patch_session_message(patch)),
            Update::SessionMessageChunk(chunk) => return Some(items.add_session_chunk(chunk)),
            Update::Plan(plan) => self.plan = Some(plan),
            Update::PlanUpdate(update) => {
                self.plans.insert(update.plan.plan_id(), update.plan);
            }
            Update::PlanRemoved(removed) => {
                self.plans.remove(&removed.plan_id);
            }
            Update::AvailableCommandsUpdate(update) => self.commands = update.available_commands,
            Update::CurrentModeUpdate(update) => self.mode = Some(update.current_mode_id),
            Update::ConfigOptionUpdate(update) => self.config_options = update.config_options,
            Update::SessionInfoUpdate(info) => {
                info.title.apply(&mut self.title);
                info.updated_at.apply(&mut self.updated_at);
            }
            Update::UsageUpdate(usage) => self.usage = Some(usage),
            Update::Notice(notice) => self.notices.push(notice),
            unknown => self.unknown_updates.push(unknown),
        }
        None
    }
}
