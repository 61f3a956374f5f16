//! A fold of updates into what a UI shows.

mod events;
mod item;
mod timeline;
mod turn;

use std::collections::BTreeMap;
use std::path::PathBuf;

use acp_types::sharing::TurnMarker;
use acp_types::v1::{self, SessionId, SessionUpdate};
use serde::{Deserialize, Serialize};

pub use item::{
    Author, CompactionItem, ConversationItem, MessageItem, SessionMessageItem, SubagentItem,
    TerminalItem, ToolCallItem,
};
use timeline::Timeline;
pub use turn::{LinkState, RunningTurn};

use crate::{Error, Prompt, Reopened};

/// What an update changed in a [`Conversation`], so that a UI can redraw that alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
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
/// to a web view or be stored. The fields are for reading; updates change them. Those from `folders`
/// on are complete only with the events of an agent that has [a name](crate::Connector::report_as).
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
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Conversation {
    /// The session that this is the conversation of.
    pub session_id: SessionId,
    /// The timeline.
    #[serde(default)]
    #[cfg_attr(feature = "schemars", schemars(with = "Vec<ConversationItem>"))]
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
    /// The mode. For an agent with no name, it is only that of the latest update, and
    /// [`Session::modes`](crate::Session::modes) knows more.
    pub mode: Option<v1::SessionModeId>,
    /// The options, of which the same holds. Those of a subagent are read-only.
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
    /// The session's `cwd`, then any additional directories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<PathBuf>,
    /// The modes to choose from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub available_modes: Vec<v1::SessionMode>,
    /// The turn that is running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<RunningTurn>,
    /// The prompts that wait, oldest first. Each joins the timeline when its turn starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queued: Vec<Vec<v1::ContentBlock>>,
    /// Why the last turn or load failed. It never holds the agent's stderr.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Whether the agent can be reached.
    #[serde(default, skip_serializing_if = "is_default")]
    pub link: LinkState,
    /// Whether the session takes no prompts until it is reopened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closed: bool,
    /// How it was last [reopened](crate::AgentConnection::reopen), if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reopened: Option<Reopened>,
    /// How often a replay has replaced the timeline. Key the rows of a UI by this too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: u64,
    /// The terminals that no tool call embeds, or none yet. Those that have exited stay until the
    /// next turn.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub terminals: BTreeMap<v1::TerminalId, TerminalItem>,
    /// Every descendant, flat, so that no depth of delegation makes anything recurse.
    #[serde(default)]
    subagents: BTreeMap<SessionId, Conversation>,
    #[serde(skip)]
    underway: Underway,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What only the next events need. It is not saved, and makes no two conversations differ.
#[derive(Debug, Clone, Default)]
struct Underway {
    /// The app passes events on, and so the end of each turn.
    has_events: bool,
    /// How many prompts from `add_prompt` have had no end.
    added_prompts: usize,
    /// The app's own prompt waits at the agent, behind another's turn. With `true` it is back at
    /// the front of `queued`.
    overtaken: Option<bool>,
    /// The replay that is coming is the history, whatever its flags say.
    is_replaying: bool,
    /// That replay, where it replaces something. It is kept aside until it is whole.
    replacement: Option<Box<Conversation>>,
    /// The timeline is that of a replay which has just ended.
    was_replayed: bool,
}

impl PartialEq for Underway {
    fn eq(&self, _: &Self) -> bool {
        true
    }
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
            folders: Vec::new(),
            available_modes: Vec::new(),
            turn: None,
            queued: Vec::new(),
            error: None,
            link: LinkState::Up,
            closed: false,
            reopened: None,
            generation: 0,
            terminals: BTreeMap::new(),
            subagents: BTreeMap::new(),
            underway: Underway::default(),
        }
    }

    /// The timeline. An item keeps its index, so the index can key a row of the UI. Only a change
    /// that names no item can take any away: a replay replaces them all, and a prompt that another
    /// client's turn gets ahead of goes back to `queued`.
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
    ///
    /// For an agent that has [a name](crate::Connector::report_as), the events do this.
    pub fn add_prompt(&mut self, prompt: impl Into<Prompt>) -> usize {
        (self.stop_reason, self.error) = (None, None);
        self.underway.added_prompts += 1;
        match self.underway.has_events && self.underway.added_prompts > 1 {
            true => self.items.add_waiting_prompt(prompt.into().0),
            false => self.items.add_prompt(prompt.into().0),
        }
    }

    /// Drops the bulk of an item: a message's content, its terminals' output, a finished tool call's
    /// content. This is for a UI that prints once and never redraws. What the item then holds is
    /// new, and memory does not grow with the text.
    pub fn clear_item(&mut self, index: usize) {
        self.items.clear(index);
    }

    /// This conversation or a subagent's.
    pub(crate) fn part_mut(&mut self, id: &SessionId) -> Option<&mut Self> {
        match *id == self.session_id {
            true => Some(self),
            false => self.subagents.get_mut(id),
        }
    }

    /// Whether the updates of `id` belong here.
    pub(crate) fn covers(&self, id: &SessionId) -> bool {
        let replacement = self.underway.replacement.as_ref();
        *id == self.session_id
            || self.subagents.contains_key(id)
            || replacement.is_some_and(|replacement| replacement.covers(id))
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

    /// Notes the end of a turn: with its stop reason, or `None` if it failed. If it failed or was
    /// cancelled, its unfinished tool calls are marked as cancelled.
    pub fn end_turn(&mut self, stop_reason: Option<v1::StopReason>) {
        if matches!(stop_reason, None | Some(v1::StopReason::Cancelled)) {
            self.mark_cancelled();
        }
        self.stop_reason = stop_reason;
        self.turn = None;
        self.underway.added_prompts = self.underway.added_prompts.saturating_sub(1);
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
        // The usual case, spelled out for speed.
        if is_own && let SessionUpdate::AgentMessageChunk(chunk) = update {
            let item = Some(self.items.add_chunk(Author::Agent, chunk));
            return Some(ConversationChange {
                session_id: id,
                item,
            });
        }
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

    /// A command can write before the tool call that shows it says so.
    fn embed_terminals(&mut self, index: usize) -> usize {
        if !self.terminals.is_empty() {
            for id in self.items.terminals_of(index) {
                let _ = self
                    .terminals
                    .remove(&id)
                    .map(|early| self.items.add_output(early));
            }
        }
        index
    }

    fn fold(&mut self, update: SessionUpdate, live: bool) -> Option<usize> {
        use SessionUpdate as Update;
        if let Some(marker) = TurnMarker::of(&update) {
            self.note_marker(marker);
        }
        let items = &mut self.items;
        match update {
            Update::UserMessageChunk(chunk) => return Some(items.add_chunk(Author::User, chunk)),
            Update::AgentMessageChunk(chunk) => return Some(items.add_chunk(Author::Agent, chunk)),
            Update::AgentThoughtChunk(chunk) => {
                return Some(items.add_chunk(Author::Thought, chunk));
            }
            Update::ToolCall(call) => {
                let index = items.add_tool_call(call);
                return Some(self.embed_terminals(index));
            }
            Update::ToolCallUpdate(patch) => {
                let index = items.patch_tool_call(patch);
                return Some(self.embed_terminals(index));
            }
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
