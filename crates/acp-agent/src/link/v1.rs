//! The requests of version 1, and their results.

use acp_peer::{IncomingRequest, Reply};
use acp_types::{Request, v1};
use serde::Serialize;

use super::requests::{Link, Wanted, served};
use super::view::View;
use crate::handle::{Changed, Choice};
use crate::host::{Opened, PromptReply};
use crate::setup::Opening;
use crate::{ClientConnection, Result};

pub(super) fn route(link: &Link, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let optional = &link.routes.optional;
    let stored_or = |is_registered| served(optional.store.is_some() || is_registered);
    match incoming.method() {
        v1::PromptRequest::METHOD => {
            link.check_signed_in()?;
            link.prompt(incoming, incoming.params()?, |responder| {
                PromptReply::AtEnd(Box::new(|outcome| responder.send(outcome)))
            })
        }
        v1::SetSessionModeRequest::METHOD => {
            link.check_signed_in()?;
            let request: v1::SetSessionModeRequest = incoming.params()?;
            let choice = Choice::Mode(request.mode_id);
            link.change(&request.session_id, choice, request.meta, changed)
        }
        v1::SetSessionConfigOptionRequest::METHOD => {
            link.check_signed_in()?;
            let request: v1::SetSessionConfigOptionRequest = incoming.params()?;
            let choice = Choice::Option(request.config_id, request.value);
            link.change(&request.session_id, choice, request.meta, changed)
        }
        v1::NewSessionRequest::METHOD => open(link, incoming, Opening::New),
        v1::LoadSessionRequest::METHOD => {
            stored_or(optional.load.is_some())?;
            open(link, incoming, Opening::Load)
        }
        v1::ResumeSessionRequest::METHOD => {
            stored_or(optional.resume.is_some())?;
            open(link, incoming, Opening::Resume)
        }
        "session/fork" if optional.fork => open(link, incoming, Opening::Fork),
        v1::ListSessionsRequest::METHOD => {
            stored_or(optional.list.is_some())?;
            link.list(incoming)
        }
        v1::CloseSessionRequest::METHOD => {
            served(link.sessions.table.is_shared() || optional.close.is_some())?;
            link.close(incoming)
        }
        v1::DeleteSessionRequest::METHOD => link.delete(incoming),
        v1::AuthenticateRequest::METHOD => link.authenticate(incoming),
        v1::LogoutRequest::METHOD => {
            served(optional.logout.is_some())?;
            link.logout(incoming)
        }
        _ => link.extension(incoming),
    }
}

fn open(link: &Link, incoming: &IncomingRequest<'_>, opening: Opening) -> Result<Reply> {
    link.check_signed_in()?;
    let wanted = Wanted::read(opening, incoming)?;
    let view = View::new(link, &wanted);
    link.open(incoming, wanted, Box::new(view), opened)
}

/// The result of every request that opens a session. Only a new one's has the id.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OpenedResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<v1::SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modes: Option<v1::SessionModeState>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    config_options: Vec<v1::SessionConfigOption>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<v1::Meta>,
}

fn opened(
    client: &ClientConnection,
    id: Option<&v1::SessionId>,
    opened: Opened<'_>,
) -> OpenedResult {
    OpenedResult {
        session_id: id.cloned(),
        modes: opened.options.modes(),
        config_options: opened.options.shown(client.has_booleans()),
        meta: opened.meta,
    }
}

/// The result of either request that sets something.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangedResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    config_options: Option<Vec<v1::SessionConfigOption>>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<v1::Meta>,
}

fn changed(changed: Changed) -> ChangedResult {
    ChangedResult {
        config_options: changed.options,
        meta: changed.meta,
    }
}
