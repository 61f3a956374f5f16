//! Streamed text. This is the hot path: it borrows the text and writes it straight to the output
//! buffer, with no allocation.

use std::sync::OnceLock;

use acp_peer::Template;
use acp_types::v1::{self, SessionUpdate};
use serde::Serialize;

use super::Turn;
use crate::Result;
pub(super) use crate::journal::Voice;
use crate::session::{Keep, Params};

/// A session's chunks, serialized but for their text.
#[derive(Default)]
pub(crate) struct Templates([OnceLock<Template>; 2]);

impl Templates {
    #[inline]
    fn get(&self, voice: Voice, session: &v1::SessionId) -> &Template {
        self.0[voice as usize].get_or_init(|| {
            let update = |text: &str| match voice {
                Voice::Message => SessionUpdate::agent_message(text),
                Voice::Thought => SessionUpdate::agent_thought(text),
            };
            Template::new(|text| v1::SessionNotification::new(session, update(text)))
                .expect("a chunk has its text in exactly one string")
        })
    }
}

/// A borrowed [`v1::ContentChunk`] of text, with its tag.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    session_update: Voice,
    content: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<&'a v1::MessageId>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct Text<'a> {
    text: &'a str,
}

impl Turn {
    /// Appends Markdown text to the agent's answer. It waits while the client is behind.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<()> {
        self.room().await?;
        self.send_text(Voice::Message, None, text.as_ref())
    }

    /// Appends text to the agent's visible reasoning.
    pub async fn think(&self, text: impl AsRef<str>) -> Result<()> {
        self.room().await?;
        self.send_text(Voice::Thought, None, text.as_ref())
    }

    pub(super) fn send_text(
        &self,
        voice: Voice,
        message_id: Option<&v1::MessageId>,
        text: &str,
    ) -> Result<()> {
        let session = self.session();
        let mut outlet = session.outlet();
        self.check_running()?;
        if let Some(journal) = &outlet.journal {
            journal.record_text(session.id(), voice, message_id, text)?;
        }
        if message_id.is_none() && outlet.is_direct(Keep::No) {
            let template = session.templates().get(voice, session.id());
            return Ok(self.peer().notify_now_from(template, text)?);
        }
        let params = Params {
            session_id: session.id(),
            update: &Chunk {
                session_update: voice,
                content: Text { text },
                message_id,
            },
            meta: None,
        };
        outlet.send(session.client(), &params, Keep::No)
    }
}
