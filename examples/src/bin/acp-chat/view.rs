//! From the model to what the user sees.
//!
//! A terminal cannot go back to patch what it has printed. So whatever is printed is taken out of
//! the model, which then holds only what is new, and memory does not grow with the text.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use acp_client::v1::{self, SessionId};
use acp_client::{Author, Conversation, ConversationItem, LinkState, MessageItem};
use acp_client::{Model, ModelChange, RunningTurn};

use crate::args::Args;
use crate::screen::{ACCENT, BAD, FAINT, PLAIN, STRONG, Screen, WARY};
use crate::sidelines::{self, Outputs};
use crate::tool::{Shown, words};

/// The agent's name in the model.
pub(crate) const AGENT: &str = "agent";

/// Once this much of a prompt is kept, that is enough to know it again.
const PROMPT_BYTES: usize = 4096;

pub(crate) struct View {
    screen: Arc<Screen>,
    /// With `--prompt`, stdout is the answer to that prompt and nothing else.
    one_turn: bool,
    /// Nothing of the timeline is printed until the session is open.
    hides_history: bool,
    link_was_down: bool,
    printed: HashMap<SessionId, Printed>,
    /// The key in `printed` of the model's one stray conversation.
    stray: Option<SessionId>,
    subagent_names: HashMap<SessionId, String>,
    /// The message that was printed last, unless something else was since.
    speaking: Option<(SessionId, usize)>,
    outputs: Outputs,
}

/// How far the printing of one conversation has got.
#[derive(Default)]
struct Printed {
    items: usize,
    generation: u64,
    turn: Option<RunningTurn>,
    mode: Option<v1::SessionModeId>,
    /// By index in the timeline.
    tools: HashMap<usize, Shown>,
    /// The latest prompt and how many bytes of its answer were printed, by which to find our place
    /// in a timeline that has been replaced.
    prompt: String,
    answered: usize,
    /// The running turn is one that we prompted before the connection was lost.
    is_following: bool,
}

impl View {
    pub(crate) fn new(screen: Arc<Screen>, args: &Args) -> Self {
        Self {
            screen,
            one_turn: args.prompt.is_some(),
            hides_history: args.prompt.is_some() && args.resume.is_some(),
            link_was_down: false,
            printed: HashMap::new(),
            stray: None,
            subagent_names: HashMap::new(),
            speaking: None,
            outputs: Outputs::default(),
        }
    }

    pub(crate) fn subagent_name(&self, id: &SessionId) -> Option<&String> {
        self.subagent_names.get(id)
    }

    /// Says that something else is printed, so the message that it cuts into starts a new line.
    pub(crate) fn interject(&mut self) {
        self.speaking = None;
    }

    pub(crate) fn forget(&mut self, model: &mut Model, id: &SessionId) {
        model
            .agents
            .get_mut(AGENT)
            .map(|agent| agent.conversations.remove(id));
        self.printed
            .retain(|id, _| model.conversation(AGENT, id).is_some());
        self.subagent_names
            .retain(|id, _| model.conversation(AGENT, id).is_some());
    }

    /// Prints all that a user needs in order to judge a call.
    pub(crate) fn permission(&mut self, model: &Model, request: &v1::RequestPermissionRequest) {
        self.speaking = None;
        let (id, asked) = (&request.session_id, &request.tool_call);
        let items = model.conversation(AGENT, id).map_or(&[][..], |c| c.items());
        let (mut call, mut unlisted) =
            (v1::ToolCall::new(&asked.tool_call_id, ""), Shown::default());
        let mut shown = &mut unlisted;
        for (index, item) in items.iter().enumerate().rev() {
            if let ConversationItem::ToolCall(tool) = item
                && tool.call.tool_call_id == asked.tool_call_id
            {
                call = tool.call.clone();
                shown = self
                    .printed
                    .entry(id.clone())
                    .or_default()
                    .tools
                    .entry(index)
                    .or_default();
                break;
            }
        }
        // What was asked counts, whatever has been said of the call since.
        call.apply(asked.clone());
        shown.in_full(&self.screen, &call);
    }

    pub(crate) fn draw(&mut self, model: &mut Model, change: &ModelChange) {
        let Some(agent) = model.agents.get_mut(AGENT) else {
            return;
        };
        let Some(id) = &change.session_id else {
            sidelines::notices(&self.screen, "", &mut agent.notices);
            return self.link(&agent.link);
        };
        // Not only subagents: whatever is no session of ours stays off stdout.
        let is_ours = agent.conversations.contains_key(id);
        let stray = agent.stray.as_ref().map(|stray| &stray.session_id);
        if stray != self.stray.as_ref()
            && let Some(gone) = mem::replace(&mut self.stray, stray.cloned())
            && !agent.conversations.contains_key(&gone)
        {
            self.forget(model, &gone);
        }
        let who = match self.subagent_names.get(id) {
            _ if is_ours => String::new(),
            Some(name) => format!("[{name}] "),
            None => format!("[{id}] "),
        };
        let Some(conversation) = model.conversation_mut(AGENT, id) else {
            return;
        };
        let (id, mut printed) =
            (self.printed.remove_entry(id)).unwrap_or_else(|| (id.clone(), Printed::default()));
        match change.item {
            Some(index) => self.item(&who, conversation, &mut printed, index, self.hides_history),
            None => self.rest(&who, conversation, &mut printed),
        }
        printed.items = conversation.items().len();
        self.printed.insert(id, printed);
    }

    fn link(&mut self, link: &LinkState) {
        let is_down = matches!(link, LinkState::Down { .. });
        match (mem::replace(&mut self.link_was_down, is_down), link) {
            (false, LinkState::Down { .. }) => {
                self.screen.line(WARY, "The link is down. Reconnecting…")
            }
            (true, LinkState::Up) => self.screen.line(FAINT, "The link is back."),
            (true, LinkState::Lost { reason, .. }) => self.screen.line(WARY, reason.to_string()),
            _ => {}
        }
    }

    /// Prints what has changed beside the timeline, or all over it.
    fn rest(&mut self, who: &str, conversation: &mut Conversation, printed: &mut Printed) {
        if mem::replace(&mut printed.generation, conversation.generation) != conversation.generation
        {
            self.find_place(who, conversation, printed);
        } else {
            // Such an item is a prompt that the user has typed, or is on its way to a dialog.
            for index in printed.items..conversation.items().len() {
                if let ConversationItem::Message(_) = conversation.items()[index] {
                    self.item(who, conversation, printed, index, true);
                }
            }
        }
        self.hides_history &= conversation.folders.is_empty();
        if self.hides_history {
            (conversation.plan, conversation.plans) = Default::default();
        }
        sidelines::take(&self.screen, who, conversation);
        for terminal in mem::take(&mut conversation.terminals).values() {
            self.outputs.print(&self.screen, terminal);
        }
        let was_open = printed.mode.is_some() || !who.is_empty();
        if printed.mode != conversation.mode {
            printed.mode.clone_from(&conversation.mode);
            if let Some(mode) = printed.mode.as_ref().filter(|_| was_open) {
                self.screen.line(FAINT, format!("{who}mode: {mode}"));
            }
        }
        if printed.turn != conversation.turn {
            self.turn(conversation, printed);
        }
    }

    fn turn(&mut self, conversation: &Conversation, printed: &mut Printed) {
        let mut open: Vec<_> = printed
            .tools
            .iter_mut()
            .filter(|(_, shown)| shown.is_open())
            .collect();
        open.sort_by_key(|(index, _)| **index);
        for (&index, shown) in open {
            if let Some(ConversationItem::ToolCall(tool)) = conversation.items().get(index)
                && tool.cancelled
            {
                shown.cancel(&self.screen, &tool.call);
            }
        }
        let is_others = |turn: Option<RunningTurn>| turn.is_some_and(|turn| !turn.own);
        let was_others = is_others(mem::replace(&mut printed.turn, conversation.turn));
        match (
            was_others,
            is_others(conversation.turn),
            &conversation.error,
        ) {
            (_, true, _) if printed.is_following => return,
            _ if mem::take(&mut printed.is_following) => {}
            (false, true, _) => self
                .screen
                .line(FAINT, "A turn from elsewhere has started."),
            (true, false, Some(error)) => {
                self.screen
                    .block(BAD, "", &format!("That turn failed: {error}"))
            }
            (true, false, None) => self.screen.line(FAINT, "That turn has ended."),
            _ => {}
        }
        if conversation.turn.is_none() {
            self.outputs = Outputs::default();
        }
    }

    /// Prints a timeline that a replay has replaced, from where the old one had got to.
    fn find_place(&mut self, who: &str, conversation: &mut Conversation, printed: &mut Printed) {
        let is_prompt = |item: &ConversationItem, text: Option<&str>| {
            matches!(item, ConversationItem::Message(m)
                if m.author == Author::User && text.is_none_or(|text| !text.is_empty() && m.text().starts_with(text)))
        };
        let items = conversation.items();
        let ours = items
            .iter()
            .rposition(|item| is_prompt(item, Some(&printed.prompt)));
        let latest = items.iter().rposition(|item| is_prompt(item, None));
        let start = match (ours, conversation.turn) {
            (Some(ours), _) => ours + 1,
            (None, Some(_)) => latest.unwrap_or(0),
            (None, None) => items.len(),
        };
        // The answer to our prompt goes on as someone else's turn, and ends at the next prompt.
        printed.is_following = ours.is_some();
        let mut known = if ours.is_some() { printed.answered } else { 0 };
        let mut is_new = known == 0;
        let tools = mem::take(&mut printed.tools);
        (self.speaking, printed.items) = (None, 0);
        for index in 0..items.len() {
            let item = &conversation.items()[index];
            printed.is_following &= index < start || !is_prompt(item, None);
            match item {
                _ if index < start => {}
                ConversationItem::Message(message)
                    if !is_new && message.author == Author::Agent =>
                {
                    let text: String = message.content.iter().map(words).collect();
                    if let Some(rest) = text.get(known..) {
                        self.speaking = Some((conversation.session_id.clone(), index));
                        self.screen.say(rest);
                        printed.answered += rest.len();
                    }
                    known = known.saturating_sub(text.len());
                    is_new = known == 0;
                }
                ConversationItem::ToolCall(tool) => {
                    let earlier = tools.values().find(|shown| shown.is_of(&tool.call));
                    printed
                        .tools
                        .insert(index, earlier.cloned().unwrap_or_default());
                    self.item(who, conversation, printed, index, false);
                }
                _ => {
                    is_new |= is_prompt(item, None);
                    self.item(who, conversation, printed, index, !is_new);
                }
            }
            conversation.clear_item(index);
        }
        printed.is_following &= conversation.turn.is_some();
    }

    /// Prints what is new in an item, unless it is `quiet`.
    fn item(
        &mut self,
        who: &str,
        conversation: &mut Conversation,
        printed: &mut Printed,
        index: usize,
        quiet: bool,
    ) {
        let screen = &self.screen;
        match &conversation.items()[index] {
            ConversationItem::Message(message) => {
                if message.author == Author::User {
                    if index >= printed.items {
                        printed.prompt.clear();
                    }
                    if printed.prompt.len() < PROMPT_BYTES {
                        printed.prompt += &message.text();
                    }
                    printed.answered = 0;
                } else if message.author == Author::Agent {
                    printed.answered += message
                        .content
                        .iter()
                        .map(|b| words(b).len())
                        .sum::<usize>();
                }
                let is_others = conversation.turn.is_some_and(|turn| !turn.own);
                let is_answer =
                    who.is_empty() && !(self.one_turn && is_others && !printed.is_following);
                if !quiet {
                    self.message(who, (&conversation.session_id, index), message, is_answer);
                }
            }
            _ if quiet => {}
            ConversationItem::ToolCall(tool) => {
                for terminal in &tool.terminals {
                    self.outputs.print(screen, terminal);
                }
                if printed
                    .tools
                    .entry(index)
                    .or_default()
                    .progress(screen, who, &tool.call)
                {
                    self.speaking = None;
                }
            }
            ConversationItem::Subagent(child) => {
                let id = &child.session_id;
                let name = child.title.clone().unwrap_or_else(|| id.to_string());
                let state = child.state.as_ref().filter(|_| child.state_is_current);
                let state = state.map_or("announced", v1::StateUpdate::tag);
                screen.line(
                    ACCENT,
                    format!("{who}subagent {name}: {}", state.replace('_', " ")),
                );
                self.subagent_names.insert(id.clone(), name);
                self.speaking = None;
            }
            // A piece of the summary is not printed, and changes nothing else.
            ConversationItem::Compaction(compaction)
                if compaction.summary.is_empty()
                    || compaction.status != v1::CompactionStatus::InProgress =>
            {
                let status = compaction.status.as_str().replace('_', " ");
                screen.line(FAINT, format!("{who}compacting the context: {status}"));
                screen.block(BAD, "  ", compaction.error.as_deref().unwrap_or(""));
            }
            _ => {}
        }
        conversation.clear_item(index);
    }

    fn message(
        &mut self,
        who: &str,
        (id, index): (&SessionId, usize),
        message: &MessageItem,
        is_answer: bool,
    ) {
        let on_stdout = message.author == Author::Agent && is_answer;
        if self
            .speaking
            .as_ref()
            .is_none_or(|last| (&last.0, last.1) != (id, index))
        {
            self.speaking = Some((id.clone(), index));
            match on_stdout {
                true => self.screen.start_message(),
                false => self.screen.finish_line(),
            }
            if !who.is_empty() {
                self.screen.aside(ACCENT, who);
            } else if message.author == Author::User {
                self.screen.aside(STRONG, "> ");
            }
        }
        for text in message.content.iter().map(words) {
            match message.author {
                _ if on_stdout => self.screen.say(&text),
                Author::User => self.screen.aside(STRONG, &text),
                Author::Thought => self.screen.aside(FAINT.italic(), &text),
                _ => self.screen.aside(PLAIN, &text),
            }
        }
    }
}
