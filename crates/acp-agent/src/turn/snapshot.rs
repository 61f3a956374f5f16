//! Turns "the full text so far", which many runtimes emit, into the increments that ACP wants.

use std::collections::HashMap;

use acp_types::v1;

use super::Turn;
use crate::journal::Voice;
use crate::{Result, unique_id};

/// The messages of one turn, by the runtime's own keys.
pub(super) type Snapshots = HashMap<(Voice, String), Message>;

pub(super) struct Message {
    id: v1::MessageId,
    shown: String,
}

impl Message {
    fn new() -> Self {
        Self {
            id: unique_id().into(),
            shown: String::new(),
        }
    }
}

impl Turn {
    /// Takes the full text so far of the message that the runtime calls `key`, and sends what is
    /// new: "o" then "ok" shows as "ok". Each key is a message of its own, for this turn.
    ///
    /// A snapshot that repeats the start of what is shown sends nothing. Sent text cannot be taken
    /// back, so one that rewrites it is sent whole, as a new message after a blank line. A final
    /// U+FFFD is taken for a character cut in half, and waits for the next snapshot.
    pub async fn say_snapshot(&self, key: &str, text: &str) -> Result<()> {
        self.room().await?;
        self.send_snapshot(Voice::Message, key, text)
    }

    /// Like [`say_snapshot`](Self::say_snapshot), for the agent's visible reasoning.
    pub async fn think_snapshot(&self, key: &str, text: &str) -> Result<()> {
        self.room().await?;
        self.send_snapshot(Voice::Thought, key, text)
    }

    #[inline]
    fn send_snapshot(&self, voice: Voice, key: &str, text: &str) -> Result<()> {
        let text = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let mut snapshots = self.0.snapshots.lock();
        let entry = snapshots.entry((voice, key.to_owned()));
        let message = entry.or_insert_with(Message::new);
        if message.shown.starts_with(text) {
            return Ok(());
        }
        if let Some(added) = text.strip_prefix(&message.shown) {
            self.send_text(voice, Some(&message.id), added)?;
            message.shown.push_str(added);
        } else {
            let mut rewritten = Message::new();
            self.send_text(voice, Some(&rewritten.id), &format!("\n\n{text}"))?;
            rewritten.shown.push_str(text);
            *message = rewritten;
        }
        Ok(())
    }
}
