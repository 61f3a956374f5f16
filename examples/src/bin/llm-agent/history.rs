//! The conversation as the model sees it. The library stores what the editor sees.

use acp_agent::{Result, Saved, Setup};
use serde_json::{Value, json};

pub(crate) struct History {
    pub(crate) messages: Saved<Value>,
    /// The first message that the model still gets. Those before it outgrew its context.
    start: Saved<usize>,
}

impl History {
    pub(crate) fn open(setup: &Setup) -> Result<Self> {
        Ok(Self {
            messages: setup.saved("messages")?,
            start: setup.saved("start")?,
        })
    }

    pub(crate) fn window(&self) -> Window {
        let start = self.start.last().unwrap_or_default();
        let messages = self.messages.to_vec().into_iter().skip(start).collect();
        Window { start, messages }
    }

    /// Makes the start of a window that the model has accepted the start from now on.
    /// Returns whether that forgets anything.
    pub(crate) fn settle(&self, window: &Window) -> Result<bool> {
        let moved = window.start > self.start.last().unwrap_or_default();
        if moved {
            self.start.replace([window.start])?;
        }
        Ok(moved)
    }
}

/// The messages for one request.
pub(crate) struct Window {
    start: usize,
    messages: Vec<Value>,
}

impl Window {
    /// Drops the oldest turns, up to half of the text before the newest turn. Returns false if
    /// only the newest is left.
    pub(crate) fn shrink(&mut self) -> bool {
        let mut size = 0;
        let mut prompts = Vec::new();
        for (at, message) in self.messages.iter().enumerate() {
            if at > 0 && message["role"] == "user" {
                prompts.push((at, size));
            }
            size += message.to_string().len();
        }
        let earlier = prompts.last().map_or(0, |&(_, before)| before);
        let Some(&(cut, _)) = prompts.iter().find(|(_, before)| before * 2 >= earlier) else {
            return false;
        };
        self.messages.drain(..cut);
        self.start += cut;
        true
    }

    /// Some models refuse a prompt that follows anything but an answer. A cancel, an error or a
    /// crash can end a turn without one, so the gap is filled here.
    pub(crate) fn to_messages(&self, instructions: Value) -> Vec<Value> {
        let mut all = vec![instructions];
        for message in &self.messages {
            let previous = all[all.len() - 1]["role"].as_str();
            if message["role"] == "user" && matches!(previous, Some("user" | "tool")) {
                all.push(json!({"role": "assistant", "content": "(I was interrupted.)"}));
            }
            all.push(message.clone());
        }
        all
    }
}
