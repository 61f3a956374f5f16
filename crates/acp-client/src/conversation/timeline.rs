//! The items of one session, with the indexes that keep each update's cost constant.

use std::collections::{HashMap, HashSet};

use acp_types::v1;
use serde::{Deserialize, Serialize, Serializer};

use super::item::{
    Author, CompactionItem, ConversationItem as Item, MessageItem, SessionMessageItem,
    SubagentItem, TerminalItem, ToolCallItem, append,
};

/// Only `items` is stored. The rest follows from it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Vec<Item>")]
pub(super) struct Timeline {
    items: Vec<Item>,
    positions: HashMap<Key, usize>,
    /// The tool calls that are neither finished nor cancelled.
    running: HashSet<usize>,
    last_prompt: usize,
    /// How many prompts at the end were added while the message before them was still coming.
    overtaking: usize,
}

impl PartialEq for Timeline {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Key {
    ToolCall(v1::ToolCallId),
    Compaction(v1::CompactionId),
    Subagent(v1::SessionId),
    SessionMessage(v1::MessageId),
    /// Leads to the latest tool call that embeds it.
    Terminal(v1::TerminalId),
}

/// Finds the item with an id, or adds it, and gives its index and its content.
macro_rules! upsert {
    ($timeline:ident, $variant:ident, $id:expr, $new:expr) => {{
        let index = match $timeline.positions.get(&Key::$variant($id.clone())) {
            Some(&index) => index,
            None => $timeline.push(Item::$variant(Box::new($new($id.clone())))),
        };
        let Item::$variant(item) = &mut $timeline.items[index] else {
            unreachable!("a key leads to an item of its own kind");
        };
        (index, item)
    }};
}

impl Timeline {
    pub(super) fn items(&self) -> &[Item] {
        &self.items
    }

    pub(super) fn tool_call(&self, id: &v1::ToolCallId) -> Option<&ToolCallItem> {
        match &self.items[*self.positions.get(&Key::ToolCall(id.clone()))?] {
            Item::ToolCall(item) => Some(item),
            _ => None,
        }
    }

    pub(super) fn has_subagent(&self, id: &v1::SessionId) -> bool {
        self.positions.contains_key(&Key::Subagent(id.clone()))
    }

    pub(super) fn add_prompt(&mut self, prompt: Vec<v1::ContentBlock>) -> usize {
        let mut content = Vec::new();
        for block in prompt {
            append(&mut content, block);
        }
        self.push(Item::Message(MessageItem {
            author: Author::User,
            message_id: None,
            content,
            ended: true,
        }))
    }

    /// Adds a prompt that waits behind the running turn, whose message goes on above it.
    pub(super) fn add_waiting_prompt(&mut self, prompt: Vec<v1::ContentBlock>) -> usize {
        let overtaking = self.overtaking + 1;
        let is_coming = self.latest_message().is_some_and(|(_, last)| !last.ended);
        let last_prompt = self.last_prompt;
        let index = self.add_prompt(prompt);
        if is_coming {
            (self.overtaking, self.last_prompt) = (overtaking, last_prompt);
        }
        index
    }

    /// Takes the last item back out, if it is a prompt.
    pub(super) fn take_prompt(&mut self) -> Option<Vec<v1::ContentBlock>> {
        let is_prompt =
            |item: &mut Item| matches!(item, Item::Message(m) if m.author == Author::User);
        self.overtaking = 0;
        match self.items.pop_if(is_prompt)? {
            Item::Message(message) => Some(message.content),
            _ => None,
        }
    }

    /// The message that a chunk would join, if the latest item is one.
    fn latest_message(&mut self) -> Option<(usize, &mut MessageItem)> {
        let index = self.items.len().checked_sub(1 + self.overtaking)?;
        match &mut self.items[index] {
            Item::Message(message) => Some((index, message)),
            _ => None,
        }
    }

    pub(super) fn add_chunk(&mut self, author: Author, chunk: v1::ContentChunk) -> usize {
        if let Some((index, last)) = self.latest_message()
            && last.author == author
            && last.message_id == chunk.message_id
            && (!last.ended || last.message_id.is_some())
        {
            append(&mut last.content, chunk.content);
            return index;
        }
        self.push(Item::Message(MessageItem {
            author,
            message_id: chunk.message_id,
            content: vec![chunk.content],
            ended: false,
        }))
    }

    pub(super) fn end_message(&mut self) {
        if let Some((_, last)) = self.latest_message() {
            last.ended = true;
        }
        if std::mem::take(&mut self.overtaking) > 0 {
            self.last_prompt = self.items.len() - 1;
        }
    }

    pub(super) fn add_tool_call(&mut self, call: v1::ToolCall) -> usize {
        match self
            .positions
            .get(&Key::ToolCall(call.tool_call_id.clone()))
        {
            // An agent that numbers its calls afresh in each turn must not overwrite history.
            Some(&index) if index >= self.last_prompt => self.patch_tool_call(call.into()),
            _ => self.push(Item::ToolCall(Box::new(ToolCallItem::new(call)))),
        }
    }

    pub(super) fn patch_tool_call(&mut self, update: v1::ToolCallUpdate) -> usize {
        let unannounced = |id| ToolCallItem::new(v1::ToolCall::new(id, ""));
        let terminals: Vec<_> = embedded(update.content.as_deref().unwrap_or_default()).collect();
        let (index, item) = upsert!(self, ToolCall, update.tool_call_id, unannounced);
        item.call.apply(update);
        if item.call.status.is_finished() {
            item.cancelled = false;
            self.running.remove(&index);
        } else if !item.cancelled {
            self.running.insert(index);
        }
        let keys = terminals.into_iter().map(|id| (Key::Terminal(id), index));
        self.positions.extend(keys);
        index
    }

    /// Adds to a terminal in the tool call that embeds it. If none does, `news` comes back.
    pub(super) fn add_output(&mut self, news: TerminalItem) -> Result<usize, TerminalItem> {
        let key = Key::Terminal(news.terminal_id.clone());
        let Some(&index) = self.positions.get(&key) else {
            return Err(news);
        };
        if let Item::ToolCall(tool) = &mut self.items[index] {
            match (tool.terminals.iter_mut()).find(|known| known.terminal_id == news.terminal_id) {
                Some(known) => known.extend(news),
                None => tool.terminals.push(news),
            }
        }
        Ok(index)
    }

    /// The terminals that an item embeds.
    pub(super) fn terminals_of(&self, index: usize) -> Vec<v1::TerminalId> {
        match &self.items[index] {
            Item::ToolCall(tool) => embedded(&tool.call.content).collect(),
            _ => Vec::new(),
        }
    }

    /// Keeps the output of the terminals of `earlier`, which no replay has.
    pub(super) fn keep_output_of(&mut self, earlier: Self) {
        for item in earlier.items {
            if let Item::ToolCall(tool) = item {
                for terminal in tool.terminals {
                    let _ = self.add_output(terminal);
                }
            }
        }
    }

    pub(super) fn clear(&mut self, index: usize) {
        match self.items.get_mut(index) {
            Some(Item::Message(message)) => message.content = Vec::new(),
            Some(Item::SessionMessage(message)) => message.content = Vec::new(),
            Some(Item::Compaction(compaction)) => compaction.summary = Vec::new(),
            Some(Item::ToolCall(tool)) => {
                for terminal in &mut tool.terminals {
                    terminal.output = String::new();
                }
                let call = &mut tool.call;
                if call.status.is_finished() {
                    (call.content, call.raw_input, call.raw_output) = (Vec::new(), None, None);
                }
            }
            _ => {}
        }
    }

    pub(super) fn cancel_tool_calls(&mut self) {
        for index in std::mem::take(&mut self.running) {
            if let Item::ToolCall(item) = &mut self.items[index] {
                item.cancelled = true;
            }
        }
    }

    pub(super) fn patch_compaction(&mut self, update: v1::CompactionUpdate) -> usize {
        let (index, item) = upsert!(self, Compaction, update.compaction_id, CompactionItem::new);
        item.patch(update);
        index
    }

    pub(super) fn add_summary(&mut self, chunk: v1::CompactionSummaryChunk) -> usize {
        let (index, item) = upsert!(self, Compaction, chunk.compaction_id, CompactionItem::new);
        append(&mut item.summary, chunk.content);
        index
    }

    pub(super) fn patch_subagent(&mut self, update: v1::SubagentUpdate, live: bool) -> usize {
        let (index, item) = upsert!(self, Subagent, update.session_id, SubagentItem::new);
        item.patch(update, live);
        index
    }

    pub(super) fn doubt_subagents(&mut self) {
        for item in &mut self.items {
            if let Item::Subagent(subagent) = item {
                subagent.doubt();
            }
        }
    }

    pub(super) fn patch_session_message(&mut self, update: v1::SessionMessage) -> usize {
        let new = SessionMessageItem::new;
        let (index, item) = upsert!(self, SessionMessage, update.message_id, new);
        item.patch(update);
        index
    }

    pub(super) fn add_session_chunk(&mut self, chunk: v1::SessionMessageChunk) -> usize {
        let new = SessionMessageItem::new;
        let (index, item) = upsert!(self, SessionMessage, chunk.message_id, new);
        append(&mut item.content, chunk.content);
        index
    }

    fn push(&mut self, item: Item) -> usize {
        let index = self.items.len();
        self.overtaking = 0;
        let key = match &item {
            Item::Message(message) => {
                if message.author == Author::User {
                    self.last_prompt = index;
                }
                None
            }
            Item::ToolCall(tool) => {
                if !tool.call.status.is_finished() && !tool.cancelled {
                    self.running.insert(index);
                }
                let shown = tool
                    .terminals
                    .iter()
                    .map(|terminal| terminal.terminal_id.clone());
                let terminals = embedded(&tool.call.content).chain(shown);
                self.positions
                    .extend(terminals.map(|id| (Key::Terminal(id), index)));
                Some(Key::ToolCall(tool.call.tool_call_id.clone()))
            }
            Item::Compaction(item) => Some(Key::Compaction(item.compaction_id.clone())),
            Item::Subagent(item) => Some(Key::Subagent(item.session_id.clone())),
            Item::SessionMessage(item) => Some(Key::SessionMessage(item.message_id.clone())),
        };
        self.positions.extend(key.map(|key| (key, index)));
        self.items.push(item);
        index
    }
}

fn embedded(content: &[v1::ToolCallContent]) -> impl Iterator<Item = v1::TerminalId> {
    content.iter().filter_map(|part| match part {
        v1::ToolCallContent::Terminal(terminal) => Some(terminal.terminal_id.clone()),
        _ => None,
    })
}

impl From<Vec<Item>> for Timeline {
    fn from(items: Vec<Item>) -> Self {
        let mut timeline = Self::default();
        for item in items {
            timeline.push(item);
        }
        timeline
    }
}

impl Serialize for Timeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.items.serialize(serializer)
    }
}
