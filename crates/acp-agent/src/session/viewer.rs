//! What a session knows of those who watch it: a small trait, which the link implements.

use std::sync::Arc;

use acp_types::{RpcError, v1};

use super::options::{Options, OptionsChanged};
use super::recipient::Recipient;
use crate::Result;
use crate::journal::{Pending, Voice};
use crate::note::{Note, note};

/// One connection's view of one session. It fits everything to its client, and sends it at once.
///
/// Every method runs under the outlet's lock, so none may wait or call back into the session.
pub(crate) trait Viewer: Send {
    fn chunk(&mut self, chunk: &Chunk<'_>) -> Result<()>;
    /// `own` says that the update was sent through this connection's handle.
    fn update(&mut self, note: Update<'_>, own: bool) -> Result<()>;
    fn options(&mut self, change: &OptionsChanged) -> Result<()>;
    /// `own` says that this connection prompted the turn.
    fn turn(&mut self, session: &v1::SessionId, event: &TurnEvent, own: bool);
    /// The history has been sent, if any was asked for.
    fn replayed(&mut self, session: &v1::SessionId);
    /// The response that opens the session follows at once, with these options.
    fn opened(&mut self, session: &v1::SessionId, options: &Options);
    /// Whether the client is shown its own prompts too.
    fn echoes(&self) -> bool;
    fn can_ask(&self, question: &Question) -> bool;
    /// Sends the question. Dropping the future withdraws it.
    fn ask_permission(
        &self,
        request: &v1::RequestPermissionRequest,
        own: bool,
    ) -> Result<Pending<'static, Answer>>;
    /// Ends the connection.
    fn disconnect(&self, reason: &'static str);
}

/// A borrowed [`v1::SessionNotification`].
#[derive(Clone, Copy)]
pub(crate) struct Update<'a> {
    pub(crate) session_id: &'a v1::SessionId,
    pub(crate) update: &'a v1::SessionUpdate,
    pub(crate) meta: Option<&'a v1::Meta>,
}

impl<'a> Update<'a> {
    pub(crate) fn of(note: &'a v1::SessionNotification) -> Self {
        Self {
            session_id: &note.session_id,
            update: &note.update,
            meta: note.meta.as_ref(),
        }
    }
}

/// A piece of the agent's answer or reasoning that holds nothing but text.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    pub(crate) session: &'a v1::SessionId,
    pub(crate) voice: Voice,
    pub(crate) message_id: Option<&'a v1::MessageId>,
    pub(crate) text: &'a str,
}

impl<'a> Chunk<'a> {
    /// The chunk that says all that `note` does, if there is one.
    pub(crate) fn of(note: Update<'a>) -> Option<Self> {
        Self::of_update(note.session_id, note.update).filter(|_| note.meta.is_none())
    }

    #[inline]
    pub(crate) fn of_update(
        session: &'a v1::SessionId,
        update: &'a v1::SessionUpdate,
    ) -> Option<Self> {
        let (voice, chunk) = match update {
            v1::SessionUpdate::AgentMessageChunk(chunk) => (Voice::Message, chunk),
            v1::SessionUpdate::AgentThoughtChunk(chunk) => (Voice::Thought, chunk),
            _ => return None,
        };
        let v1::ContentBlock::Text(text) = &chunk.content else {
            return None;
        };
        let has_meta = chunk.meta.is_some() || text.meta.is_some();
        let is_known = chunk.unknown.is_empty() && text.unknown.is_empty();
        (is_known && !has_meta && text.annotations.is_none()).then_some(Self {
            session,
            voice,
            message_id: chunk.message_id.as_ref(),
            text: &text.text,
        })
    }

    pub(crate) fn to_update(self) -> v1::SessionUpdate {
        let mut chunk = v1::ContentChunk::new(self.text);
        chunk.message_id = self.message_id.cloned();
        match self.voice {
            Voice::Message => v1::SessionUpdate::AgentMessageChunk(chunk),
            Voice::Thought => v1::SessionUpdate::AgentThoughtChunk(chunk),
        }
    }

    pub(crate) fn to_note(self) -> Note {
        note(self.session, self.to_update(), None)
    }
}

/// A step in the life of a session's own turn.
#[derive(Clone)]
pub(crate) enum TurnEvent {
    Started,
    /// Whether the turn has a question open.
    Waiting(#[cfg_attr(not(feature = "unstable-v2"), expect(dead_code))] bool),
    /// Someone other than this viewer cancelled it.
    Cancelled,
    Ended(Arc<Outcome>),
}

pub(crate) type Outcome = Result<v1::PromptResponse, RpcError>;

#[expect(
    clippy::large_enum_variant,
    reason = "a question is made once, and only borrowed"
)]
pub(crate) enum Question {
    Permission(v1::RequestPermissionRequest),
    /// With the session that asks.
    Elicitation(v1::SessionId, Arc<v1::CreateElicitationRequest>, Elicit),
}

/// Sends an elicitation. It comes with the question, so that an agent which asks none has no code for them.
pub(crate) type Elicit =
    fn(Arc<dyn Recipient>, &v1::CreateElicitationRequest) -> Result<Pending<'static, Answer>>;

impl Question {
    pub(crate) fn session(&self) -> &v1::SessionId {
        match self {
            Self::Permission(request) => &request.session_id,
            Self::Elicitation(session, ..) => session,
        }
    }
}

pub(crate) enum Answer {
    Permission(v1::RequestPermissionResponse),
    Elicitation(v1::CreateElicitationResponse),
    /// The user closed the question, and the turn goes on.
    #[cfg_attr(not(feature = "unstable-v2"), expect(dead_code))]
    Dismissed,
}
