//! The requests about sessions, as far as they are the same in every version of the protocol.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use acp_peer::{IncomingRequest, Reply, Responder};
use acp_types::v1;
use serde::Serialize;
use tokio::sync::RwLock;
use tracing::{Instrument, Span};

use super::attachments::Attachments;
use super::gate;
use crate::handle::{Changed, Choice};
use crate::host::{OpenRequest, Opened, PromptReply, Sessions};
use crate::routes::Routes;
use crate::session::Newcomer;
use crate::setup::Opening;
use crate::table::{Purpose, Ticket};
use crate::task::{self, Job};
use crate::unwind::isolate;
use crate::{ClientConnection, Context, Error, Result};

/// A connection that has been initialized.
pub(super) struct Link {
    pub(super) client: ClientConnection,
    pub(super) routes: Arc<Routes>,
    pub(super) methods: Arc<Vec<Method>>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) attachments: Arc<Attachments>,
    pub(super) sign_ins: Arc<SignIns>,
    pub(super) span: Span,
}

pub(super) type Serve = fn(&Link, &IncomingRequest<'_>) -> Result<Reply>;

/// A request that an agent need not serve. The capabilities are read off those that it has.
#[derive(Clone, Copy)]
pub(crate) struct Method {
    pub(super) name: &'static str,
    pub(super) serve: Serve,
}

impl Method {
    pub(super) fn find<'a>(registered: &'a [Self], name: &str) -> Option<&'a Self> {
        registered.iter().find(|it| it.name == name)
    }
}

/// The sign-ins and sign-outs of one connection that are under way.
#[derive(Default)]
pub(super) struct SignIns {
    /// Sign-ins may overlap each other, and a logout overlaps nothing. The lock is fair, and the
    /// lane starts requests in wire order.
    pub(super) order: RwLock<()>,
    pub(super) logouts_read: AtomicUsize,
    pub(super) logouts_done: AtomicUsize,
}

/// What a request to open a session asks for.
pub(super) struct Wanted {
    pub(super) opening: Opening,
    pub(super) id: Option<v1::SessionId>,
    pub(super) workspace: v1::NewSessionRequest,
}

pub(super) type Read = fn(&IncomingRequest<'_>) -> Result<Wanted>;

/// A load, a resume and a fork are each a `session/new` that also names a session.
macro_rules! named {
    ($opening:ident, $request:ident, $incoming:expr) => {{
        let request: v1::$request = $incoming.params()?;
        let mut workspace = v1::NewSessionRequest::new(request.cwd);
        workspace.additional_directories = request.additional_directories;
        workspace.mcp_servers = request.mcp_servers;
        workspace.system_prompt = request.system_prompt;
        workspace.meta = request.meta;
        workspace.unknown = request.unknown;
        Ok(Wanted {
            opening: Opening::$opening,
            id: Some(request.session_id),
            workspace,
        })
    }};
}

impl Wanted {
    pub(super) fn new(incoming: &IncomingRequest<'_>) -> Result<Self> {
        Ok(Self {
            opening: Opening::New,
            id: None,
            workspace: incoming.params()?,
        })
    }

    #[inline]
    pub(super) fn load(incoming: &IncomingRequest<'_>) -> Result<Self> {
        named!(Load, LoadSessionRequest, incoming)
    }

    #[inline]
    pub(super) fn resume(incoming: &IncomingRequest<'_>) -> Result<Self> {
        named!(Resume, ResumeSessionRequest, incoming)
    }

    #[inline]
    pub(super) fn fork(incoming: &IncomingRequest<'_>) -> Result<Self> {
        let opening = Opening::Fork;
        Self::resume(incoming).map(|it| Self { opening, ..it })
    }
}

impl Link {
    pub(super) fn open<T: Serialize + 'static>(
        &self,
        incoming: &IncomingRequest<'_>,
        wanted: Wanted,
        viewer: Box<dyn Newcomer>,
        result: fn(&ClientConnection, Option<&v1::SessionId>, Opened<'_>) -> T,
    ) -> Result<Reply> {
        let Wanted {
            opening,
            id,
            mut workspace,
        } = wanted;
        id.iter().try_for_each(gate::session_id)?;
        gate::workspace(self.routes.accepts, &workspace)?;
        if self.sessions.table.is_shared() {
            gate::kept(incoming.weight())?;
        }
        if self.client.user().is_some() && !self.routes.accepts.users_mcp_stdio {
            let servers = &mut workspace.mcp_servers;
            let left_out = servers.extract_if(.., |it| matches!(it, v1::McpServer::Stdio(_)));
            if let count @ 1.. = left_out.count() {
                tracing::info!(parent: &self.span, count, "left out a named user's stdio MCP servers");
            }
        }
        let request = OpenRequest {
            opening,
            id,
            workspace,
            context: self.context(incoming),
            viewer,
        };
        let place = self.sessions.place(&request)?;
        Ok(self.defer(move |sessions, client, responder| async move {
            let mut responder = Some(responder);
            let respond = |opened: Opened<'_>| {
                let id = matches!(opening, Opening::New | Opening::Fork).then_some(opened.id);
                if let Some(responder) = responder.take() {
                    responder.send(Ok(result(&client, id, opened)));
                }
            };
            if let (Err(error), Some(responder)) =
                (sessions.open(place, request, respond).await, responder)
            {
                responder.send::<()>(Err(client.report(&error)));
            }
        }))
    }

    #[inline]
    pub(super) fn read_list(
        &self,
        incoming: &IncomingRequest<'_>,
    ) -> Result<v1::ListSessionsRequest> {
        self.check_signed_in()?;
        let request: v1::ListSessionsRequest = incoming.params()?;
        if let Some(cwd) = &request.cwd {
            gate::absolute("cwd", cwd)?;
        }
        Ok(request)
    }

    #[inline]
    pub(super) fn list(&self, incoming: &IncomingRequest<'_>) -> Result<Reply> {
        let request = self.read_list(incoming)?;
        let (sessions, cx) = (self.sessions.clone(), self.context(incoming));
        Ok(self.reply(async move { sessions.list(cx, request).await }))
    }

    #[inline]
    pub(super) fn close(&self, incoming: &IncomingRequest<'_>) -> Result<Reply> {
        let request: v1::CloseSessionRequest = incoming.params()?;
        gate::session_id(&request.session_id)?;
        let ticket = self
            .sessions
            .place_close(&request.session_id, &self.client)?;
        let closed = self.defer(|sessions, client, responder| async move {
            let result = sessions.close(&ticket, &client, request).await;
            answer(&client, ticket, responder, result);
        });
        // The turns are already cancelled, so there is no going back.
        Ok(closed.on_cancel(|| ()))
    }

    #[inline]
    pub(super) fn delete(&self, incoming: &IncomingRequest<'_>) -> Result<Reply> {
        self.check_signed_in()?;
        let request: v1::DeleteSessionRequest = incoming.params()?;
        let ticket = self.enqueue(&request.session_id, Purpose::End)?;
        let cx = self.context(incoming);
        let deleted = self.defer(|sessions, client, responder| async move {
            let result = sessions.delete(&ticket, cx, request).await;
            answer(&client, ticket, responder, result);
        });
        Ok(deleted.on_cancel(|| ()))
    }

    pub(super) fn prompt(
        &self,
        incoming: &IncomingRequest<'_>,
        request: v1::PromptRequest,
        reply: impl FnOnce(Responder) -> PromptReply + Send + 'static,
    ) -> Result<Reply> {
        gate::prompt(self.routes.accepts, &request.prompt)?;
        let ticket = self.enqueue(&request.session_id, Purpose::Turn(incoming.weight()))?;
        let (withdrawal, cx) = (ticket.withdrawal(), self.context(incoming));
        let reply = self.defer(|sessions, client, responder| async move {
            let is_shared = sessions.table.is_shared();
            let turn: Job = Box::pin(sessions.prompt(ticket, cx, request, reply(responder)));
            match is_shared {
                // The peer drops a request's future when the connection ends, which this turn outlives.
                true => drop(task::spawn(
                    client.runtime(),
                    Box::pin(turn.in_current_span()),
                )),
                false => turn.await,
            }
        });
        Ok(reply.on_cancel(withdrawal))
    }

    pub(super) fn change<T: Serialize + Send + 'static>(
        &self,
        session: &v1::SessionId,
        choice: Choice,
        meta: Option<v1::Meta>,
        result: fn(Changed) -> T,
    ) -> Result<Reply> {
        let ticket = self.enqueue(session, Purpose::Change)?;
        Ok(self.defer(move |sessions, client, responder| async move {
            let mut responder = Some(responder);
            let respond = |changed| {
                let (responder, result) = (responder.take(), result(changed));
                move || {
                    responder
                        .into_iter()
                        .zip([result])
                        .for_each(|(it, result)| it.send(Ok(result)))
                }
            };
            let refusal = sessions
                .change(&ticket, &client, choice, meta, respond)
                .await;
            if let Some(responder) = responder {
                answer(&client, ticket, responder, refusal);
            }
        }))
    }

    /// Serves an extension or a draft.
    pub(super) fn extension(&self, incoming: &IncomingRequest<'_>) -> Result<Reply> {
        let extension = self.routes.optional.requests.get(incoming.method());
        let extension = extension.ok_or_else(Error::not_served)?;
        if extension.needs_sign_in {
            self.check_signed_in()?;
        }
        let handler = (extension.route)(self.context(incoming), incoming)?;
        Ok(self.reply(isolate(handler)))
    }

    pub(super) fn context(&self, incoming: &IncomingRequest<'_>) -> Context {
        Context::new(&self.client, Some(incoming.id()))
    }

    pub(super) fn reply<T: Serialize>(
        &self,
        handler: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Reply {
        let client = self.client.clone();
        let result = async move { handler.await.map_err(|error| client.report(&error)) };
        Reply::future(result.instrument(self.span.clone()))
    }

    fn defer<F: Future<Output = ()> + Send + 'static>(
        &self,
        start: impl FnOnce(Arc<Sessions>, ClientConnection, Responder) -> F + Send + 'static,
    ) -> Reply {
        let (sessions, client, span) = (
            self.sessions.clone(),
            self.client.clone(),
            self.span.clone(),
        );
        Reply::deferred(|responder| start(sessions, client, responder).instrument(span))
    }

    fn enqueue(&self, id: &v1::SessionId, purpose: Purpose) -> Result<Ticket> {
        gate::session_id(id)?;
        self.sessions
            .table
            .enqueue(id, purpose, Some(self.client.id()))
    }
}

/// Answers a request that has a place in a session's queue, and gives the place up.
fn answer<T: Serialize>(
    client: &ClientConnection,
    ticket: Ticket,
    responder: Responder,
    result: Result<T>,
) {
    let result = result.map_err(|error| client.report(&error));
    ticket.leave(|| responder.send(result));
}
