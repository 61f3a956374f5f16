//! Messages between sessions. Each party's transcript may hold its own view of one message.

use serde_json::Value;

use super::connection::Connection;
use super::judge::{Judge, fault};
use super::recent::Key;
use crate::Frame;

/// A session, and the id of the message in that session's transcript.
#[derive(Clone, Copy, Debug, Default)]
struct Party {
    session: Option<Key>,
    message: Option<Key>,
}

impl Party {
    /// An absent key keeps its value, and `null` erases it.
    fn patch(&mut self, update: &Value, session: &str, message: &str) {
        for (field, key) in [(&mut self.session, session), (&mut self.message, message)] {
            if let Some(value) = update.get(key) {
                *field = value.as_str().map(Key::of);
            }
        }
    }
}

/// One view of a message.
#[derive(Debug, Default)]
pub(super) struct Message {
    sender: Party,
    recipient: Party,
    /// Its first chunk, if that came before any party was stated.
    early_chunk: Option<Frame>,
}

impl Message {
    fn has_parties(&self) -> bool {
        self.sender.session.or(self.recipient.session).is_some()
    }
}

impl Connection {
    pub(super) fn message_stated(&mut self, judge: &mut Judge<'_>, owner: Key, update: &Value) {
        let Some(id) = update["messageId"].as_str().map(Key::of) else {
            return;
        };
        for party in ["senderSessionId", "recipientSessionId"]
            .into_iter()
            .filter_map(|key| update[key].as_str().map(Key::of))
        {
            if self.is_known(party) == Some(false) {
                self.note_stray(judge, party, true);
            }
        }
        self.task_shown(judge, owner);
        let message = self.messages.entry(Key::of((owner, id)), Message::default);
        message
            .sender
            .patch(update, "senderSessionId", "senderMessageId");
        message
            .recipient
            .patch(update, "recipientSessionId", "recipientMessageId");
        let has_parties = message.has_parties();
        if let Some(chunk) = message.early_chunk.take_if(|_| has_parties) {
            judge.fail(
                "sub.parties-first",
                fault("the parties to a message are stated after its first chunk").see(&chunk),
            );
        }

        let (sender, recipient) = (message.sender, message.recipient);
        let (Some(from), Some(to)) = (sender.session, recipient.session) else {
            return;
        };
        if !judge.check(
            "sub.message-parties",
            from != to && (owner == from || owner == to),
            || {
                let what = if from == to {
                    "has one session as both its parties"
                } else {
                    "appears in a session that is no party to it"
                };
                fault(format!("a message {what}")).at("$.params.update")
            },
        ) {
            return;
        }
        let other = if owner == from { recipient } else { sender };
        let other_view = other
            .session
            .zip(other.message)
            .and_then(|view| self.messages.get(Key::of(view)));
        // A reference back may arrive later, so only a wrong one counts.
        if let Some(back) = other_view.and_then(|view| if owner == from { view.sender } else { view.recipient }.message) {
            judge.check("sub.message-links", back == id, || fault("the other view of a message points back at a different message").at("$.params.update"));
        }
    }

    pub(super) fn message_streamed(&mut self, judge: &mut Judge<'_>, owner: Key, update: &Value) {
        let Some(id) = update["messageId"].as_str().map(Key::of) else {
            return;
        };
        self.task_shown(judge, owner);
        let message = self.messages.entry(Key::of((owner, id)), Message::default);
        if message.has_parties() {
            judge.pass("sub.parties-first");
        } else {
            message
                .early_chunk
                .get_or_insert_with(|| judge.frame.clone());
        }
    }

    fn task_shown(&mut self, judge: &mut Judge<'_>, session: Key) {
        if let Some(child) = self
            .sessions
            .entry(session)
            .child
            .as_mut()
            .filter(|child| !child.has_task)
        {
            child.has_task = true;
            judge.pass("sub.task-message");
            judge.pass("sub.task-not-user");
        }
    }

    /// Sees every chunk of text, and judges those of a child.
    pub(super) fn child_spoke(&mut self, judge: &mut Judge<'_>, session: Key, kind: &str) {
        let Some(child) = self
            .sessions
            .table
            .get_mut(session)
            .and_then(|session| session.child.as_mut())
        else {
            return;
        };
        match kind {
            "user_message_chunk" | "user_message" => {
                judge.fail(
                    "sub.task-not-user",
                    fault(format!("a subagent's transcript has a `{kind}`"))
                        .expected("`session_message`"),
                );
            }
            "agent_message_chunk" | "agent_message" if !child.has_task => {
                judge.fail(
                    "sub.task-message",
                    fault("a subagent replies before any `session_message` has shown its task"),
                );
            }
            _ => return,
        }
        child.has_task = true;
    }
}
