//! One connection: its peer, `initialize`, its sign-in, the gates, and what its client is shown.
//!
//! The step for each message runs on the reader, in wire order: check it, take its place in its
//! session's queue, and hand the rest to the host in a future.

mod attachments;
mod fit;
mod gate;
mod initialize;
mod requests;
mod sign_in;
mod v1;
#[cfg(feature = "unstable-v2")]
mod v2;
mod view;

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use acp_peer::{Closed, Config, Handler, IncomingNotification, IncomingRequest, JsonRpcPeer};
use acp_peer::{Reply, Transport, Work};
use acp_types::v1::{CancelNotification, InitializeRequest};
use acp_types::{Notification, Request, RpcError};
use tokio::time::timeout;
use tracing::{Instrument, Span};

use self::attachments::Attachments;
use self::initialize::Dialect;
use self::requests::Link;
pub(crate) use self::requests::Method;
pub(crate) use self::sign_in::assert_distinct;
#[cfg(feature = "unstable-v2")]
pub(crate) use self::v2::V2;
use crate::client::Connection;
use crate::host::{Admission, Host, Keeper, Sessions};
use crate::routes::Routes;
use crate::unwind::isolate;
use crate::{Context, Limits};

/// All that a connection is served with.
#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) routes: Arc<Routes>,
    pub(crate) methods: Arc<Vec<Method>>,
    pub(crate) host: Arc<Host>,
    pub(crate) limits: Limits,
    pub(crate) keeper: Option<&'static dyn Keeper>,
    pub(crate) v2: Option<&'static Dialect>,
}

impl Service {
    pub(crate) fn new(routes: Routes) -> Self {
        Self {
            routes: Arc::new(routes),
            methods: Arc::default(),
            host: Host::new(false),
            limits: Limits::default(),
            keeper: None,
            v2: None,
        }
    }

    pub(crate) fn serve(
        self,
        user: Option<Arc<str>>,
        transport: Transport,
    ) -> Pin<Box<dyn Future<Output = io::Result<()>> + Send>> {
        Box::pin(serve(self, user, transport))
    }
}

async fn serve(service: Service, user: Option<Arc<str>>, transport: Transport) -> io::Result<()> {
    let Service {
        routes,
        methods,
        host,
        limits,
        keeper,
        v2,
    } = service;
    let config = Config::new().limits(limits.peer.clone());
    let Some(admission) = host.admit(user.clone(), &routes, keeper, limits) else {
        let message = "the server has been shut down";
        return Err(io::Error::new(io::ErrorKind::ConnectionRefused, message));
    };
    let span = tracing::info_span!("connection", id = admission.id());
    let (sessions, attachments) = (admission.sessions(), Arc::new(Attachments::default()));
    let peer = JsonRpcPeer::start(transport, config, |peer| Dispatcher {
        connection: Connection {
            id: admission.id(),
            peer: peer.clone(),
            user,
            table: sessions.table.clone(),
            hooks: routes.clone(),
        },
        routes,
        methods,
        v2,
        sessions: sessions.clone(),
        attachments: attachments.clone(),
        span: span.clone(),
        link: None,
        has_served: false,
    });
    let serving = Serving {
        peer,
        attachments,
        admission,
    };
    serving.run().instrument(span).await
}

/// Ends the connection if `serve` is dropped.
struct Serving {
    peer: JsonRpcPeer,
    attachments: Arc<Attachments>,
    admission: Admission,
}

impl Serving {
    async fn run(&self) -> io::Result<()> {
        let closed = tokio::select! {
            biased;
            closed = self.peer.closed() => closed,
            () = self.admission.revoked() => {
                self.peer.begin_close();
                self.peer.closed().await
            }
        };
        // Boxed, since a connection that is merely open should cost little.
        Box::pin(self.close_sessions()).await;

        if let Some(&reason) = self.attachments.why_dropped.get() {
            return Err(io::Error::other(reason));
        }
        match closed {
            Closed::InputFailed(error) | Closed::OutputFailed(error) if !client_left(&error) => {
                Err(io::Error::new(error.kind(), error))
            }
            _ => Ok(()),
        }
    }

    /// A program that serves one client exits next, so this waits for the sessions that close.
    async fn close_sessions(&self) {
        let sessions = self.admission.sessions();
        if !sessions.table.is_shared() {
            return sessions.close_all().await;
        }
        let closing = async {
            for outlet in self.attachments.leave(self.admission.id()) {
                let is_wanted =
                    outlet.until(|it| (!it.is_deserted() || it.has_turn()).then_some(()));
                tokio::select! {
                    biased;
                    () = outlet.closed().wait() => {}
                    () = is_wanted => {}
                }
            }
        };
        let _ = timeout(sessions.table.limits().cancel_grace, closing).await;
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.peer.begin_close();
        let table = &self.admission.sessions().table;
        if table.is_shared() {
            self.attachments.leave(self.admission.id());
        } else {
            table.cancel_all();
            drop(table.drain());
        }
    }
}

fn client_left(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
    matches!(
        error.kind(),
        BrokenPipe | ConnectionAborted | ConnectionReset
    )
}

struct Dispatcher {
    connection: Connection,
    routes: Arc<Routes>,
    methods: Arc<Vec<Method>>,
    v2: Option<&'static Dialect>,
    sessions: Arc<Sessions>,
    attachments: Arc<Attachments>,
    span: Span,
    /// There from `initialize` on.
    link: Option<Link>,
    /// Another request has followed `initialize`, which settles what was agreed.
    has_served: bool,
}

impl Dispatcher {
    fn initialize(&mut self, request: &IncomingRequest<'_>) -> Result<serde_json::Value, RpcError> {
        let earlier = self.link.as_ref().map(|link| &link.client);
        let (client, response) = match self.has_served {
            true => return Err(initialize::repeated()),
            false => initialize::answer(
                &self.connection,
                &self.routes,
                &self.methods,
                self.v2,
                earlier,
                request,
            )?,
        };
        self.link = Some(Link {
            client,
            routes: self.routes.clone(),
            methods: self.methods.clone(),
            sessions: self.sessions.clone(),
            attachments: self.attachments.clone(),
            sign_ins: Arc::default(),
            span: self.span.clone(),
        });
        Ok(response)
    }
}

impl Handler for Dispatcher {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        let is_v2 = self.link.as_ref().is_some_and(|link| link.client.is_v2());
        if is_v2 && request.id() == "null" {
            return Reply::error(RpcError::invalid_request(
                "An id must be a string or an integer",
            ));
        }
        if request.method() == InitializeRequest::METHOD {
            return Reply::value(self.initialize(&request));
        }
        let Some(link) = &self.link else {
            return Reply::error(RpcError::invalid_request("Send `initialize` first"));
        };
        self.has_served = true;
        let reply = match self.v2.filter(|_| is_v2) {
            Some(v2) => (v2.route)(link, &request),
            None => v1::route(link, &request),
        };
        reply.unwrap_or_else(|refusal| Reply::error(refusal.to_answer()))
    }

    fn notification(&mut self, note: IncomingNotification<'_>) -> Work {
        if note.method() == CancelNotification::METHOD {
            if let Ok(cancel) = note.params::<CancelNotification>() {
                // The cancel counts whatever its size, but the turn keeps its `_meta`.
                let meta = cancel.meta.filter(|_| gate::kept(note.weight()).is_ok());
                let table = &self.sessions.table;
                table.cancel(&cancel.session_id, self.connection.id, meta);
            }
            return Work::done();
        }
        let extension = self.routes.optional.notifications.get(note.method());
        let (Some(link), Some(extension)) = (&self.link, extension) else {
            return Work::done();
        };
        if extension.needs_sign_in && link.check_signed_in().is_err() {
            return Work::done();
        }
        let client = link.client.clone();
        let handler = (extension.route)(Context::new(&client, None), &note);
        let work = async move {
            if let Err(error) = async { isolate(handler?).await }.await {
                client.report(&error);
            }
        };
        Work::future(work.instrument(self.span.clone()))
    }

    fn is_notification(&self, method: &str) -> bool {
        method == CancelNotification::METHOD
    }

    fn closing(&mut self) {
        match self.sessions.table.is_shared() {
            true => drop(self.attachments.leave(self.connection.id)),
            false => self.sessions.table.cancel_all(),
        }
    }
}
