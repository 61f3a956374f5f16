//! The items of one session, with the indexes that keep each update's cost constant.

use std::collections::{HashMap, HashSet};

use acp_types::v1;
use serde::{Deserialize, Serialize, Serializer};

use super::item::{
    Author, CompactionItem, ConversationItem as Item, MessageItem, SessionMessageItem,
    SubagentItem, ToolCallItem, append,
};

/// Only `items` is stored. The rest follows from it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Vec<Item>")]
pub(super) struct Timeline {
    items: Vec<Item>,
    positions: HashMap<Key, usize>,
    /// The tool calls that are neither finished nor cancelled.
    running: HashSet<usize>,
    last_prompt: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Key {
    ToolCall(v1::ToolCallId),
    Compaction(v1::CompactionId),
    Subagent(v1::SessionId),
    SessionMessage(v1::MessageId),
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

    pub(super) fn add_chunk(&mut self, author: Author, chunk: v1::ContentChunk) -> usize {
        if let Some(Item::Message(last)) = self.items.last_mut()
            && last.author == author
            && last.message_id == chunk.message_id
            && (!last.ended || last.message_id.is_some())
        {
            append(&mut last.content, chunk.content);
            return self.items.len() - 1;
        }
        self.push(Item::Message(MessageItem {
            author,
            message_id: chunk.message_id,
            content: vec![chunk.content],
            ended: false,
        }))
    }

    pub(super) fn end_message(&mut self) {
        if let Some(Item::Message(last)) = self.items.last_mut() {
            last.ended = true;
        }
    }

    pub(super) fn add_tool_call(&mut self, call: v1::ToolCall) -> usize {
        match self
            .positions
            .get(&Key::ToolCall(call.tool_call_id.clone()))
        {
            // An agent that numbers its calls afresh in each turn must not overwrite history.
            Some(&index) if index >= self.last_prompt => self.patch_tool_call(call.into()),
            _ => self.push(Item::ToolCall(Box::new(ToolCallItem {
                call,
                cancelled: false,
            }))),
        }
    }

    pub(super) fn patch_tool_call(&mut self, update: v1::ToolCallUpdate) -> usize {
        let unannounced = |id| ToolCallItem {
            call: v1::ToolCall::new(id, ""),
            cancelled: false,
        };
        let (index, item) = upsert!(self, ToolCall, update.tool_call_id, unannounced);
        item.call.apply(update);
        if item.call.status.is_finished() {
            item.cancelled = false;
            self.running.remove(&index);
        } else if !item.cancelled {
            self.running.insert(index);
        }
        index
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
