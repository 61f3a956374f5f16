//! Streamed text. This is the hot path: it borrows the text and writes it straight to the output
//! buffers and the journal, with no allocation.

use acp_types::v1;

use super::{Turn, refusal};
use crate::journal::{Pending, Voice};
use crate::session::{Audience, Chunk};
use crate::unwind::Lock;
use crate::{Result, unique_id};

impl Turn {
    /// Appends Markdown text to the agent's answer. It waits while the client is behind. Empty text
    /// sends nothing.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<()> {
        let text = text.as_ref();
        self.stream(Voice::Message, None, text).await
    }

    /// Appends text to the agent's visible reasoning.
    pub async fn think(&self, text: impl AsRef<str>) -> Result<()> {
        let text = text.as_ref();
        self.stream(Voice::Thought, None, text).await
    }

    /// Sends text as soon as the client and the store have room.
    pub(super) async fn stream(
        &self,
        voice: Voice,
        message_id: Option<&v1::MessageId>,
        text: &str,
    ) -> Result<()> {
        match self.try_send(voice, message_id, text) {
            Ok(None) => return Ok(()),
            Ok(Some(delay)) => self.until_cancelled(delay).await??,
            Err(_) if self.is_cancelled() => return Err(refusal().await),
            Err(error) => return Err(error),
        }
        self.send_text(voice, message_id, text)
    }

    /// Sends the text, or gives what it has to wait for.
    fn try_send(
        &self,
        voice: Voice,
        message_id: Option<&v1::MessageId>,
        text: &str,
    ) -> Result<Option<Pending<'static, ()>>> {
        let session = self.session();
        let mut audience = session.lock(|| self.check_running())?;
        match audience.delay(session.link()) {
            None => self
                .put(&mut audience, voice, message_id, text)
                .map(|()| None),
            delay => Ok(delay),
        }
    }

    pub(super) fn send_text(
        &self,
        voice: Voice,
        message_id: Option<&v1::MessageId>,
        text: &str,
    ) -> Result<()> {
        let mut audience = self.session().lock(|| self.check_running())?;
        self.put(&mut audience, voice, message_id, text)
    }

    #[inline(always)]
    fn put(
        &self,
        audience: &mut Audience,
        voice: Voice,
        message_id: Option<&v1::MessageId>,
        text: &str,
    ) -> Result<()> {
        let session = self.session();
        let own = self
            .0
            .message
            .as_ref()
            .map(|message| own_id(message, voice));
        let chunk = Chunk {
            session: session.id(),
            voice,
            message_id: message_id.or(own.as_ref()),
            text,
        };
        audience.send_chunk(session.link(), &chunk)
    }
}

/// The message that `voice` is speaking, which is a new one if the other voice spoke last.
#[cold]
fn own_id(message: &Lock<Option<(Voice, v1::MessageId)>>, voice: Voice) -> v1::MessageId {
    let mut message = message.lock();
    message.take_if(|(last, _)| *last != voice);
    let (_, id) = message.get_or_insert_with(|| (voice, unique_id().into()));
    id.clone()
}
