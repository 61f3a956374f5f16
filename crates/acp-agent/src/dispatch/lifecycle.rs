//! Opening, listing and ending sessions.

use acp_peer::{IncomingRequest, Reply, Responder};
use acp_types::v1;
use serde::Serialize;

use super::gate::{self, Workspace};
use super::{answer, registered, reply, report};
use crate::routes::{BoxFuture, State};
use crate::session::Closer;
use crate::setup::Opening;
use crate::table::{Live, Owned, Purpose, Reservation, Ticket};
use crate::unwind::isolate;
use crate::{ClientConnection, Context, Result, SessionHandle, Setup};

macro_rules! workspace {
    ($request:expr) => {
        Workspace {
            cwd: &$request.cwd,
            additional_directories: &$request.additional_directories,
            mcp_servers: &$request.mcp_servers,
            system_prompt: $request.system_prompt.as_ref(),
        }
    };
}

pub(super) fn new(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    client.check_signed_in()?;
    let request: v1::NewSessionRequest = incoming.params()?;
    let setup = set_up(client, incoming, Opening::New, &workspace!(request))?;
    let place = Place::Reserved(client.table().reserve()?);
    let handler = (client.routes().new)(setup.clone(), request);
    Ok(open(setup, place, handler))
}

pub(super) fn load(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let load = registered(client.routes().optional.load.as_ref())?;
    client.check_signed_in()?;
    let request: v1::LoadSessionRequest = incoming.params()?;
    let setup = set_up(client, incoming, Opening::Load, &workspace!(request))?;
    let place = Place::of(&setup, &request.session_id)?;
    Ok(open(setup.clone(), place, load(setup, request)))
}

pub(super) fn resume(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let resume = registered(client.routes().optional.resume.as_ref())?;
    client.check_signed_in()?;
    let request: v1::ResumeSessionRequest = incoming.params()?;
    let setup = set_up(client, incoming, Opening::Resume, &workspace!(request))?;
    let place = Place::of(&setup, &request.session_id)?;
    Ok(open(setup.clone(), place, resume(setup, request)))
}

fn set_up(
    client: &ClientConnection,
    incoming: &IncomingRequest<'_>,
    opening: Opening,
    workspace: &Workspace<'_>,
) -> Result<Setup> {
    gate::workspace(client.routes().accepts, workspace)?;
    let session = SessionHandle::new(client, workspace.cwd, workspace.additional_directories);
    let context = Context::new(client, Some(incoming.id()));
    Ok(Setup::new(opening, context, session))
}

/// Where in the table a session that is being opened will go.
enum Place {
    Reserved(Reservation),
    Queued(Ticket),
}

impl Place {
    fn of(setup: &Setup, id: &v1::SessionId) -> Result<Self> {
        setup.set_id(id.clone())?;
        let table = setup.session().client().table();
        Ok(Self::Queued(table.enqueue(id, Purpose::Open)?))
    }
}

/// The result of all three requests; only that of `session/new` has the id.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Opened<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a v1::SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modes: Option<v1::SessionModeState>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    config_options: Vec<v1::SessionConfigOption>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<v1::Meta>,
}

fn open(setup: Setup, place: Place, handler: BoxFuture<'static, State>) -> Reply {
    Reply::deferred(|responder: Responder| async move {
        let session = setup.session();
        let ticket = match install(&setup, place, handler).await {
            Ok(ticket) => ticket,
            Err(error) => return responder.send::<()>(Err(report(session.client(), &error))),
        };
        session.announce(|modes, config_options| {
            responder.send(Ok(Opened {
                session_id: (!setup.is_restored()).then(|| session.id()),
                modes,
                config_options,
                meta: setup.take_meta(),
            }));
        });
        drop(ticket);
    })
}

/// Runs the handler and puts its session in the table. The ticket keeps other requests out.
async fn install(
    setup: &Setup,
    place: Place,
    handler: BoxFuture<'static, State>,
) -> Result<Ticket> {
    let handle = setup.session().clone();
    if let Place::Queued(ticket) = &place {
        ticket.ready().await;
        if let Some(earlier) = ticket.take() {
            retire_quietly(earlier).await;
        }
    }
    // Declared after `place`, so a failed session lets go of its file before the next one starts.
    let closer = Closer::new(&handle);
    let state = isolate(handler).await?;
    if setup.opening() == Opening::Load {
        handle.stop_holding();
    }
    let ticket = match place {
        Place::Reserved(reservation) => reservation.claim(handle.id())?,
        Place::Queued(ticket) => ticket,
    };
    ticket.put((Live { state, handle }, closer));
    Ok(ticket)
}

pub(super) fn list(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let list = registered(client.routes().optional.list.as_ref())?;
    client.check_signed_in()?;
    let request: v1::ListSessionsRequest = incoming.params()?;
    if let Some(cwd) = &request.cwd {
        gate::absolute("cwd", cwd)?;
    }
    let handler = list(Context::new(client, Some(incoming.id())), request);
    Ok(reply(client, isolate(handler)))
}

pub(super) fn close(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    registered(client.routes().optional.close.as_ref())?;
    let request: v1::CloseSessionRequest = incoming.params()?;
    let ticket = client.table().enqueue(&request.session_id, Purpose::End)?;
    let client = client.clone();
    let closed = Reply::deferred(|responder| async move {
        ticket.ready().await;
        let result = match ticket.take() {
            Some(session) => retire(session, request).await,
            None => Ok(v1::CloseSessionResponse::new()),
        };
        answer(&client, ticket, responder, result);
    });
    // The turns are already cancelled, so there is no going back.
    Ok(closed.on_cancel(|| ()))
}

pub(super) fn delete(client: &ClientConnection, incoming: &IncomingRequest<'_>) -> Result<Reply> {
    let delete = registered(client.routes().optional.delete.as_ref())?;
    client.check_signed_in()?;
    let request: v1::DeleteSessionRequest = incoming.params()?;
    let ticket = client.table().enqueue(&request.session_id, Purpose::End)?;
    let handler = delete(Context::new(client, Some(incoming.id())), request);
    let client = client.clone();
    let deleted = Reply::deferred(|responder| async move {
        ticket.ready().await;
        if let Some(session) = ticket.take() {
            retire_quietly(session).await;
        }
        let result = isolate(handler).await;
        answer(&client, ticket, responder, result);
    });
    Ok(deleted.on_cancel(|| ()))
}

/// Closes a session whose turns have ended.
async fn retire(
    session: Owned,
    request: v1::CloseSessionRequest,
) -> Result<v1::CloseSessionResponse> {
    let (Live { state, handle }, closer) = session;
    handle.closing().trip();
    let response = match &handle.client().routes().optional.close {
        Some(close) => isolate(close(state, request)).await,
        None => {
            drop(state);
            Ok(v1::CloseSessionResponse::new())
        }
    };
    let saved = handle.commit().await;
    drop(closer);
    saved.and(response)
}

/// Closes a session when no `session/close` asked for it, so that no request can take the error.
pub(super) async fn retire_quietly(session: Owned) {
    let handle = session.0.handle.clone();
    let request = v1::CloseSessionRequest::new(handle.id().clone());
    if let Err(error) = retire(session, request).await {
        report(handle.client(), &error);
    }
}
