//! What a client of version 1 is shown of a session.

use std::borrow::Cow;
use std::sync::Arc;

use acp_peer::Template;
use acp_types::sharing::TurnMarker;
use acp_types::{Notification, v1};
use serde::Serialize;
use serde_json::json;

use super::attachments::{Attachment, Attachments};
use super::fit;
use super::requests::{Link, Wanted};
use crate::handle::support;
use crate::journal::{Pending, Voice};
use crate::note::shared;
use crate::session::options::{Options, OptionsChanged, Setter};
use crate::session::{Answer, Chunk, Newcomer, Outlet, Question, TurnEvent, Update, Viewer};
use crate::setup::Opening;
use crate::{ClientConnection, Result};

/// Tells a client why the agent is about to hang up on it.
const DISCONNECT: &str = "_acp-rs/disconnect";
/// A text longer than this pays for its template at once, which escapes faster and reserves its room.
const LONG_TEXT: usize = 2048;

pub(super) struct View {
    pub(super) client: ClientConnection,
    /// A new session's is not known until it has opened.
    pub(super) session: Option<v1::SessionId>,
    attachments: Arc<Attachments>,
    attachment: Option<Attachment>,
    /// The response that opened the session had `modes`.
    has_modes: bool,
    stream: Option<Stream>,
}

/// The message whose chunk went out last. From its second chunk on, or its first long one, only
/// the text is serialized.
struct Stream {
    session: v1::SessionId,
    voice: Voice,
    message_id: Option<v1::MessageId>,
    template: Option<Template>,
}

impl Stream {
    #[inline]
    fn is_continued_by(&self, chunk: &Chunk<'_>) -> bool {
        let (ours, its) = (self.session.as_str(), chunk.session.as_str());
        (self.voice, self.message_id.as_ref()) == (chunk.voice, chunk.message_id)
            && (std::ptr::eq(ours, its) || ours == its)
    }
}

#[inline(never)]
fn template(chunk: &Chunk<'_>) -> acp_peer::Result<Template> {
    Template::untyped(v1::SessionNotification::METHOD, |text| Params {
        session_id: chunk.session,
        update: TextChunk::of(Chunk { text, ..*chunk }),
        meta: None,
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a, U> {
    session_id: &'a v1::SessionId,
    update: U,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<&'a v1::Meta>,
}

/// A borrowed [`v1::ContentChunk`] of text, with its tag.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TextChunk<'a> {
    session_update: Voice,
    content: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<&'a v1::MessageId>,
}

impl<'a> TextChunk<'a> {
    fn of(chunk: Chunk<'a>) -> Self {
        Self {
            session_update: chunk.voice,
            content: Text { text: chunk.text },
            message_id: chunk.message_id,
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct Text<'a> {
    text: &'a str,
}

impl View {
    pub(super) fn new(link: &Link, wanted: &Wanted) -> Self {
        Self {
            client: link.client.clone(),
            session: wanted
                .id
                .clone()
                .filter(|_| wanted.opening != Opening::Fork),
            attachments: link.attachments.clone(),
            attachment: None,
            has_modes: false,
            stream: None,
        }
    }

    pub(super) fn send(
        &self,
        session_id: &v1::SessionId,
        update: impl Serialize,
        meta: Option<&v1::Meta>,
    ) -> Result<()> {
        let params = Params {
            session_id,
            update,
            meta,
        };
        let method = v1::SessionNotification::METHOD;
        Ok(self.client.peer().notify_now_untyped(method, &params)?)
    }

    /// Sends the first chunk of a message.
    #[inline(never)]
    fn begin_stream(&mut self, chunk: &Chunk<'_>) -> Result<()> {
        if self.hides(chunk.session) {
            return Ok(());
        }
        self.stream = Some(Stream {
            session: chunk.session.clone(),
            voice: chunk.voice,
            message_id: chunk.message_id.cloned(),
            template: None,
        });
        if chunk.text.len() > LONG_TEXT {
            return self.chunk(chunk);
        }
        self.send(chunk.session, TextChunk::of(*chunk), None)
    }

    /// Whether this is a subagent, and the client has none.
    #[inline]
    fn hides(&self, session: &v1::SessionId) -> bool {
        self.client.capabilities().subagents.is_none() && self.session.as_ref() != Some(session)
    }

    /// The options that the client is to be sent for a change, unless it knows them.
    pub(super) fn changed_options(
        &self,
        change: &OptionsChanged,
    ) -> Option<Vec<v1::SessionConfigOption>> {
        let booleans = self.client.has_booleans();
        let is_answered = change.answered == Some((self.client.id(), Setter::Option));
        let shown = change.after.shown(booleans);
        (!is_answered && shown != change.before.shown(booleans)).then_some(shown)
    }
}

impl Viewer for View {
    #[inline]
    fn chunk(&mut self, chunk: &Chunk<'_>) -> Result<()> {
        if chunk.text.is_empty() {
            return Ok(());
        }
        let Some(stream) = self.stream.as_mut().filter(|it| it.is_continued_by(chunk)) else {
            return self.begin_stream(chunk);
        };
        let template = match &mut stream.template {
            Some(template) => template,
            none => none.insert(template(chunk)?),
        };
        Ok(self.client.peer().notify_now_from(template, chunk.text)?)
    }

    fn update(&mut self, note: Update<'_>, own: bool) -> Result<()> {
        match fit::update(self.client.capabilities(), note.update, own) {
            Some(update) if !self.hides(note.session_id) => {
                self.send(note.session_id, &*update, note.meta)
            }
            _ => Ok(()),
        }
    }

    fn options(&mut self, change: &OptionsChanged) -> Result<()> {
        if self.hides(&change.session) {
            return Ok(());
        }
        if let Some(options) = self.changed_options(change) {
            let mut update = v1::ConfigOptionUpdate::new(options);
            update.meta.clone_from(&change.meta);
            self.send(&change.session, &*shared(update), None)?;
        }
        let knows_mode = change.answered == Some((self.client.id(), Setter::Mode));
        let has_modes = self.has_modes && self.session.as_ref() == Some(&change.session);
        if let Some(mode) = change.after.mode().filter(|_| has_modes && !knows_mode)
            && change.before.mode().as_ref() != Some(&mode)
        {
            let mut update = v1::CurrentModeUpdate::new(mode);
            update.meta.clone_from(&change.meta);
            self.send(&change.session, &*shared(update), None)?;
        }
        Ok(())
    }

    fn turn(&mut self, session: &v1::SessionId, event: &TurnEvent, own: bool) {
        let marker = match event {
            TurnEvent::Cancelled => TurnMarker::Cancelled,
            TurnEvent::Started if !own => TurnMarker::Started,
            TurnEvent::Ended(outcome) if !own => {
                let reason = outcome.as_ref().as_ref().map(|it| it.stop_reason.clone());
                TurnMarker::Ended(reason.map_err(Clone::clone))
            }
            _ => return,
        };
        // This fails only when the client has gone.
        let _ = self.send(session, &*shared(marker.to_update()), None);
    }

    fn replayed(&mut self, _: &v1::SessionId) {}

    fn opened(&mut self, session: &v1::SessionId, options: &Options) {
        self.session = Some(session.clone());
        self.has_modes = options.mode().is_some();
    }

    fn echoes(&self) -> bool {
        false
    }

    fn can_ask(&self, question: &Question) -> bool {
        let is_supported = match question {
            Question::Permission(..) => true,
            Question::Elicitation(_, request, _) => {
                support::elicitation(self.client.capabilities(), &request.mode).is_ok()
            }
        };
        is_supported && !self.hides(question.session())
    }

    fn ask_permission(
        &self,
        request: &v1::RequestPermissionRequest,
        own: bool,
    ) -> Result<Pending<'static, Answer>> {
        let call = fit::tool_update(self.client.capabilities(), &request.tool_call, own);
        let mut request = Cow::Borrowed(request);
        if let Cow::Owned(call) = call {
            request.to_mut().tool_call = call;
        }
        let call = self.client.peer().prepare(&*request).send()?;
        Ok(Box::pin(async { Ok(Answer::Permission(call.await?)) }))
    }

    fn disconnect(&self, reason: &'static str) {
        if self.attachments.why_dropped.set(reason).is_ok() {
            tracing::warn!(connection = self.client.id(), reason, "dropping a viewer");
            let peer = self.client.peer();
            let _ = peer.notify_now_untyped(DISCONNECT, &json!({ "reason": reason }));
            peer.begin_close();
        }
    }
}

impl Newcomer for View {
    fn seated(&mut self, outlet: &Arc<Outlet>) -> bool {
        if !outlet.is_shared() {
            return true;
        }
        self.attachment = self.attachments.add(outlet);
        self.attachment.is_some()
    }
}
