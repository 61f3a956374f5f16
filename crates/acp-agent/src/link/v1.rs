//! The requests of version 1, and their results.

use acp_peer::{IncomingRequest, Reply};
use acp_types::{Request, v1};
use serde::Serialize;

use super::requests::{Link, Method, Read, Serve, Wanted};
use super::view::View;
use crate::handle::{Changed, Choice};
use crate::host::{Opened, PromptReply};
use crate::{ClientConnection, Result};

/// The optional requests. A server lists those that it has registered, and links no other. Their
/// functions are inline, so it does not compile the others either.
impl Method {
    pub(crate) const LOAD: Self =
        Self::of::<v1::LoadSessionRequest>(|link, incoming| open(link, incoming, Wanted::load));
    pub(crate) const RESUME: Self =
        Self::of::<v1::ResumeSessionRequest>(|link, incoming| open(link, incoming, Wanted::resume));
    pub(crate) const FORK: Self = Self {
        name: "session/fork",
        serve: |link, incoming| open(link, incoming, Wanted::fork),
    };
    pub(crate) const LIST: Self = Self::of::<v1::ListSessionsRequest>(Link::list);
    pub(crate) const CLOSE: Self = Self::of::<v1::CloseSessionRequest>(Link::close);
    pub(crate) const DELETE: Self = Self::of::<v1::DeleteSessionRequest>(Link::delete);
    pub(crate) const AUTHENTICATE: Self = Self::of::<v1::AuthenticateRequest>(Link::authenticate);
    pub(crate) const LOGOUT: Self = Self::of::<v1::LogoutRequest>(Link::logout);

    const fn of<R: Request>(serve: Serve) -> Self {
        Self {
            name: R::METHOD,
            serve,
        }
    }
}

pub(super) fn route(link: &Link, incoming: &IncomingRequest<'_>) -> Result<Reply> {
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
        v1::NewSessionRequest::METHOD => open(link, incoming, Wanted::new),
        method => match Method::find(&link.methods, method) {
            Some(method) => (method.serve)(link, incoming),
            None => link.extension(incoming),
        },
    }
}

fn open(link: &Link, incoming: &IncomingRequest<'_>, read: Read) -> Result<Reply> {
    link.check_signed_in()?;
    let wanted = read(incoming)?;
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
