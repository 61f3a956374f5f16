//! The step that runs on the reader for each message, in wire order: check it, take its place in
//! its session's queue, and hand the rest to a future.

mod gate;
mod initialize;
mod lifecycle;
mod prompt;
mod sign_in;

use std::io;
use std::sync::Arc;

use acp_peer::{Closed, Config, Handler, IncomingNotification, IncomingRequest, JsonRpcPeer};
use acp_peer::{Reply, Responder, Transport, Work};
use acp_types::{ErrorCode, Notification, Request, RpcError, v1};
use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use self::initialize::Handshake;
pub(crate) use self::sign_in::assert_distinct;
use crate::routes::Routes;
use crate::table::{Table, Ticket};
use crate::unwind::isolate;
use crate::{ClientConnection, Context, Error, ErrorKind, Limits, Result};

pub(crate) async fn serve(routes: Routes, limits: Limits, transport: Transport) -> io::Result<()> {
    let config = Config::new().limits(limits.peer.clone());
    let grace = limits.cancel_grace;
    let (routes, table) = (Arc::new(routes), Arc::new(Table::new(limits)));
    let peer = JsonRpcPeer::start(transport, config, |peer| Dispatcher {
        peer: peer.clone(),
        routes: routes.clone(),
        table: table.clone(),
        client: None,
    });
    let serving = Serving { peer, table };
    let closed = serving.peer.closed().await;

    let sessions = serving.table.drain().into_iter();
    let closing: JoinSet<_> = sessions.map(lifecycle::retire_quietly).collect();
    let _ = timeout(grace, closing.join_all()).await;

    match closed {
        Closed::InputFailed(error) | Closed::OutputFailed(error) if !client_left(&error) => {
            Err(io::Error::new(error.kind(), error))
        }
        _ => Ok(()),
    }
}

fn client_left(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
    matches!(
        error.kind(),
        BrokenPipe | ConnectionAborted | ConnectionReset
    )
}

/// Ends the connection if `serve` is dropped. Sessions hold the table, so it must be emptied.
struct Serving {
    peer: JsonRpcPeer,
    table: Arc<Table>,
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.peer.begin_close();
        self.table.cancel_all();
        drop(self.table.drain());
    }
}

struct Dispatcher {
    peer: JsonRpcPeer,
    routes: Arc<Routes>,
    table: Arc<Table>,
    /// There from `initialize` on.
    client: Option<ClientConnection>,
}

impl Handler for Dispatcher {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        if request.method() == v1::InitializeRequest::METHOD {
            return Reply::value(self.initialize(&request));
        }
        let Some(client) = &self.client else {
            let message = "Send `initialize` first";
            return Reply::error(RpcError::new(ErrorCode::INVALID_REQUEST, message));
        };
        route(client, &request).unwrap_or_else(|refusal| Reply::error(refusal.to_answer()))
    }

    fn notification(&mut self, note: IncomingNotification<'_>) -> Work {
        if note.method() == v1::CancelNotification::METHOD {
            if let Ok(cancel) = note.params::<v1::CancelNotification>() {
                self.table.cancel(&cancel.session_id, cancel.meta);
            }
            return Work::done();
        }
        let extension = self.routes.optional.notifications.get(note.method());
        let (Some(client), Some(extension)) = (self.client.clone(), extension) else {
            return Work::done();
        };
        if extension.needs_sign_in && client.check_signed_in().is_err() {
            return Work::done();
        }
        let handler = (extension.route)(Context::new(&client, None), &note);
        Work::future(async move {
            if let Err(error) = async { isolate(handler?).await }.await {
                report(&client, &error);
            }
        })
    }

    fn is_notification(&self, method: &str) -> bool {
        method == v1::CancelNotification::METHOD
    }

    fn closing(&mut self) {
        self.table.cancel_all();
    }
}

fn route(client: &ClientConnection, request: &IncomingRequest<'_>) -> Result<Reply> {
    match request.method() {
        v1::PromptRequest::METHOD => prompt::prompt(client, request),
        v1::SetSessionModeRequest::METHOD => prompt::set_mode(client, request),
        v1::SetSessionConfigOptionRequest::METHOD => prompt::set_config_option(client, request),
        v1::NewSessionRequest::METHOD => lifecycle::new(client, request),
        v1::LoadSessionRequest::METHOD => lifecycle::load(client, request),
        v1::ResumeSessionRequest::METHOD => lifecycle::resume(client, request),
        v1::ListSessionsRequest::METHOD => lifecycle::list(client, request),
        v1::CloseSessionRequest::METHOD => lifecycle::close(client, request),
        v1::DeleteSessionRequest::METHOD => lifecycle::delete(client, request),
        v1::AuthenticateRequest::METHOD => sign_in::authenticate(client, request),
        v1::LogoutRequest::METHOD => sign_in::logout(client, request),
        method => {
            let extension = registered(client.routes().optional.requests.get(method))?;
            if extension.needs_sign_in {
                client.check_signed_in()?;
            }
            let handler = (extension.route)(Context::new(client, Some(request.id())), request)?;
            Ok(reply(client, isolate(handler)))
        }
    }
}

fn registered<R: Clone>(route: Option<&R>) -> Result<R> {
    let missing = || RpcError::new(ErrorCode::METHOD_NOT_FOUND, "Method not found").into();
    route.cloned().ok_or_else(missing)
}

fn reply<T: Serialize>(
    client: &ClientConnection,
    handler: impl Future<Output = Result<T>> + Send + 'static,
) -> Reply {
    let client = client.clone();
    Reply::future(async move { handler.await.map_err(|error| report(&client, &error)) })
}

/// Answers a request that has a place in a session's queue, and gives the place up.
fn answer<T: Serialize>(
    client: &ClientConnection,
    ticket: Ticket,
    responder: Responder,
    result: Result<T>,
) {
    let result = result.map_err(|error| report(client, &error));
    ticket.leave(|| responder.send(result));
}

/// Takes note of a handler's error, and gives what the client may see of it.
pub(crate) fn report(client: &ClientConnection, error: &Error) -> RpcError {
    if error.kind() == ErrorKind::AuthRequired {
        client.sign_out();
    }
    tracing::debug!(kind = ?error.kind(), "a handler failed");
    if let Some(hook) = &client.routes().optional.on_error {
        hook(error);
    }
    error.to_answer()
}
