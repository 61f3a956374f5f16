//! Which held requests a cancel ends, and what each is answered with. No I/O.
//!
//! A cancel passes held messages. Its receiver has not seen those, so the relay has to do for them
//! what that receiver would have done. This is all that the crate knows of sessions.

use std::sync::Arc;

use acp_types::v1::{self, SessionId};
use acp_types::{Notification, Request};

use super::{Message, Verdict};
use crate::wire::{self, Envelope};

pub(super) enum Cancel {
    /// The id in canonical form.
    Request(Arc<str>),
    Turn(SessionId),
}

impl Cancel {
    pub(super) fn of(message: &Message<'_>) -> Option<Self> {
        let params = message.raw_params()?;
        match message.method()? {
            v1::CancelNotification::METHOD => session_in(params).map(Self::Turn),
            method if wire::is_cancel_request(method) => {
                let id = wire::cancelled_id(params)?;
                Some(Self::Request(wire::canonical_id(&id.into())))
            }
            _ => None,
        }
    }
}

/// A request that ends with its session's turn.
pub(super) struct TurnPart {
    pub(super) session: SessionId,
    pub(super) cancelled: fn() -> Verdict,
}

impl TurnPart {
    pub(super) fn of(message: &Message<'_>) -> Option<Self> {
        let Envelope::Request { method, params, .. } = message.envelope()? else {
            return None;
        };
        let cancelled: fn() -> Verdict = match &**method {
            v1::PromptRequest::METHOD => {
                || Verdict::answer(v1::PromptResponse::new(v1::StopReason::Cancelled))
            }
            v1::RequestPermissionRequest::METHOD => {
                || Verdict::answer(v1::RequestPermissionResponse::cancelled())
            }
            v1::CreateElicitationRequest::METHOD => {
                || Verdict::answer(v1::CreateElicitationResponse::cancel())
            }
            _ => return None,
        };
        session_in(params).map(|session| Self { session, cancelled })
    }
}

fn session_in(params: &str) -> Option<SessionId> {
    let [id] = wire::members(params, ["sessionId"])?;
    wire::decode(id?).ok()
}
