//! Streamed text. This is the hot path: it borrows the text and writes it straight to the output
//! buffer, with no allocation.

use acp_types::v1;
use serde::Serialize;

use super::Turn;
use crate::Result;
use crate::session::{Keep, Params};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub(super) enum Voice {
    #[serde(rename = "agent_message_chunk")]
    Message,
    #[serde(rename = "agent_thought_chunk")]
    Thought,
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
        let params = Params {
            session_id: session.id(),
            update: &Chunk {
                session_update: voice,
                content: Text { text },
                message_id,
            },
            meta: None,
        };
        let mut outlet = session.outlet();
        self.check_running()?;
        outlet.send(session.client(), &params, Keep::Yes)
    }
}
