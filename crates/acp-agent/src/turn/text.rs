//! Streamed text. This is the hot path: it borrows the text and writes it straight to the output
//! buffers and the journal, with no allocation.

use acp_types::v1;

use super::{Turn, refusal};
use crate::journal::Voice;
use crate::session::{Audience, Chunk};
use crate::{Result, unique_id};

impl Turn {
    /// Appends Markdown text to the agent's answer. It waits while the client is behind. Empty text
    /// sends nothing.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<()> {
        let sent = self.try_send(Voice::Message, text.as_ref());
        if let Some(wait) = sent.transpose() {
            self.wait(wait).await?;
            self.send_text(Voice::Message, None, text.as_ref())?;
        }
        Ok(())
    }

    /// Appends text to the agent's visible reasoning.
    pub async fn think(&self, text: impl AsRef<str>) -> Result<()> {
        let sent = self.try_send(Voice::Thought, text.as_ref());
        if let Some(wait) = sent.transpose() {
            self.wait(wait).await?;
            self.send_text(Voice::Thought, None, text.as_ref())?;
        }
        Ok(())
    }

    /// Sends an update that is nothing but text, under the id that its author gave it.
    pub(super) async fn send_chunk(&self, chunk: Chunk<'_>) -> Result<()> {
        let (session, link) = (self.session(), self.session().link());
        let delay = match session.lock(|| self.check_running()) {
            Ok(mut audience) => match audience.delay(link) {
                None => return audience.send_chunk(link, chunk),
                Some(delay) => Ok(delay),
            },
            Err(error) => Err(error),
        };
        self.wait(delay).await?;
        let mut audience = session.lock(|| self.check_running())?;
        audience.send_chunk(link, chunk)
    }

    /// Sends the text, or gives what it has to wait for.
    fn try_send(&self, voice: Voice, text: &str) -> Result<Option<Delay>> {
        let session = self.session();
        let mut audience = session.lock(|| self.check_running())?;
        match audience.delay(session.link()) {
            None => self.put(&mut audience, voice, None, text).map(|()| None),
            delay => Ok(delay),
        }
    }

    async fn wait(&self, delay: Result<Delay>) -> Result<()> {
        match delay {
            Ok(delay) => self.until_cancelled(delay).await?,
            Err(_) if self.is_cancelled() => Err(refusal().await),
            Err(error) => Err(error),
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

    #[inline]
    fn put(
        &self,
        audience: &mut Audience,
        voice: Voice,
        message_id: Option<&v1::MessageId>,
        text: &str,
    ) -> Result<()> {
        let session = self.session();
        let own = self.0.message.as_ref().map(|message| {
            let mut message = message.lock();
            message.take_if(|(last, _)| *last != voice);
            let (_, id) = message.get_or_insert_with(|| (voice, unique_id().into()));
            id.clone()
        });
        let chunk = Chunk {
            session: session.id(),
            voice,
            message_id: message_id.or(own.as_ref()),
            text,
        };
        audience.send_chunk(session.link(), chunk)
    }
}

type Delay = crate::journal::Pending<'static, ()>;
