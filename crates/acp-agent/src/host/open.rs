//! Opening a session, or attaching to one that is open.

use std::sync::Arc;

use acp_types::v1;
use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

use super::Sessions;
use crate::journal::Restored;
use crate::routes::Optional;
use crate::session::options::Options;
use crate::session::{Attaching, Guest, Newcomer, Outlet, Session};
use crate::setup::Opening;
use crate::table::{Closer, Live, Purpose, Reservation, State, Ticket};
use crate::unwind::isolate;
use crate::{ClientConnection, Context, Error, ErrorKind, Result, SessionHandle, Setup};

/// A `session/new`, `session/load`, `session/resume` or `session/fork` that has passed the gates.
pub(crate) struct OpenRequest {
    pub(crate) opening: Opening,
    /// The session that it names, if any.
    pub(crate) id: Option<v1::SessionId>,
    /// The `session/new` that it amounts to.
    pub(crate) workspace: v1::NewSessionRequest,
    pub(crate) context: Context,
    pub(crate) viewer: Box<dyn Newcomer>,
}

/// What its response says.
pub(crate) struct Opened<'a> {
    pub(crate) id: &'a v1::SessionId,
    pub(crate) options: &'a Options,
    pub(crate) meta: Option<v1::Meta>,
}

/// Where in the table a session that is being opened will go.
pub(crate) enum Place {
    New(Reservation),
    Existing(Ticket),
    /// With the place in the queue of the session that is copied, until it has been.
    Fork(Reservation, Option<Ticket>),
}

/// A viewer that has its seat, and has yet to be sent the history and the response.
struct Seated {
    session: Arc<Session>,
    attaching: Attaching,
    options: Options,
    meta: Option<v1::Meta>,
}

impl Sessions {
    /// Takes the request's place, in wire order.
    pub(crate) fn place(&self, request: &OpenRequest) -> Result<Place> {
        let (table, link) = (&self.table, Some(request.context.client().id()));
        table.check_running()?;
        Ok(match (&request.id, request.opening) {
            (None, _) => Place::New(table.reserve()?),
            (Some(id), Opening::Fork) => Place::Fork(
                table.reserve()?,
                Some(table.enqueue(id, Purpose::Attach, None)?),
            ),
            (Some(id), _) if table.is_shared() || !self.can_restore() => {
                Place::Existing(table.enqueue(id, Purpose::Attach, link)?)
            }
            (Some(id), _) => Place::Existing(table.enqueue(id, Purpose::Open, link)?),
        })
    }

    /// Opens or attaches, sends the history, and lets `respond` answer.
    pub(crate) async fn open(
        self: &Arc<Self>,
        place: Place,
        request: OpenRequest,
        respond: impl FnOnce(Opened<'_>),
    ) -> Result<()> {
        let (seated, ticket) = match place {
            Place::Existing(ticket) => {
                ticket.ready().await;
                match self.to_attach_to(&ticket, request.context.client())? {
                    Some(session) => (self.attach(session, request)?, ticket),
                    None => self.set_up(Place::Existing(ticket), request).await?,
                }
            }
            place => self.set_up(place, request).await?,
        };
        let Seated {
            session,
            attaching,
            options,
            meta,
        } = seated;
        // A client that is slow to take a shared history must hold up no other.
        let ticket = Some(ticket).filter(|_| !self.table.is_shared());
        if ticket.is_none() {
            session.family.opened.trip();
        }
        let mut unanswered = Unanswered(ticket.as_ref().filter(|_| self.can_restore()));
        attaching.replay().await?;
        attaching.finish(|viewer| {
            let id = session.id();
            viewer.opened(id, &options);
            let options = &options;
            respond(Opened { id, options, meta });
        })?;
        unanswered.0 = None;
        session.family.opened.trip();
        Ok(())
    }

    /// Whether a session that is closed can be opened again.
    fn can_restore(&self) -> bool {
        let routes = &self.routes.optional;
        routes.store.is_some() || routes.load.is_some() || routes.resume.is_some()
    }

    /// The open session, unless this link may set it up afresh.
    fn to_attach_to(
        &self,
        ticket: &Ticket,
        client: &ClientConnection,
    ) -> Result<Option<Arc<Session>>> {
        if !self.can_restore() {
            return ticket.live().map(|live| Some(live.session));
        }
        let live = ticket.live().ok().filter(|_| self.table.is_shared());
        let session = live.map(|live| live.session);
        Ok(session
            .filter(|it| !ticket.is_first() || it.outlet().lock().has_other_than(client.id())))
    }

    fn attach(&self, session: Arc<Session>, request: OpenRequest) -> Result<Seated> {
        if request.workspace.cwd != session.cwd {
            let message = "The session is open in another folder; give that one as `cwd`";
            return Err(Error::invalid_params(message));
        }
        let guest = self.guest(&request.context, request.viewer, &request.workspace);
        let (attaching, options) = session.join(guest, request.opening == Opening::Load)?;
        Ok(Seated {
            session,
            attaching,
            options,
            meta: None,
        })
    }

    fn guest(
        &self,
        cx: &Context,
        viewer: Box<dyn Newcomer>,
        workspace: &v1::NewSessionRequest,
    ) -> Guest<dyn Newcomer> {
        Guest {
            recipient: cx.client().to_recipient(),
            viewer,
            workspace: self.table.is_shared().then(|| Arc::new(workspace.clone())),
        }
    }

    /// Runs the agent's handler and puts its session in the table. The ticket keeps other requests out.
    async fn set_up(
        self: &Arc<Self>,
        mut place: Place,
        request: OpenRequest,
    ) -> Result<(Seated, Ticket)> {
        let OpenRequest {
            opening,
            id,
            workspace,
            context,
            viewer,
        } = request;
        let client = context.client().clone();
        let sharer = self.keeper.filter(|_| self.table.is_shared());
        let outlet = Outlet::new(self.table.limits(), sharer.map(|it| it.briefing()));
        let session = Session::new(outlet.clone(), client.id(), &workspace);
        let mut restored = None;
        if let (Place::Existing(ticket), Some(id)) = (&place, id) {
            session.set_id(id)?;
            restored = self.close_for_reopening(ticket, &outlet).await?;
        }
        // Declared after `place`, so a failed session lets go of its lease before the next one starts.
        let closer = Closer::new(&self.table, &session, self.take_quota()?);
        let attaching = outlet.seat_opener(self.guest(&context, viewer, &workspace))?;
        let handle = SessionHandle::new(session.clone(), client.clone());
        let setup = Setup::new(opening, context, handle);
        let (state, history) = match self.keeper {
            Some(keeper) => {
                keeper
                    .set_up(self, &mut place, &setup, restored, workspace)
                    .await?
            }
            None => (self.start(&setup, opening, workspace).await?, None),
        };
        let ticket = match place {
            Place::Existing(ticket) => ticket,
            Place::New(room) | Place::Fork(room, _) => room.claim(session.id(), client.id())?,
        };
        let options = session.announce(&attaching, opening == Opening::Load, history);
        let live = Live {
            state,
            session: session.clone(),
        };
        ticket.put((live, closer));
        self.keeper.inspect(|it| it.keep(self, &session));
        let seated = Seated {
            session,
            attaching,
            options,
            meta: setup.take_meta(),
        };
        Ok((seated, ticket))
    }

    fn take_quota(&self) -> Result<Option<OwnedSemaphorePermit>> {
        let permit = self.quota.clone().map(|it| it.try_acquire_owned());
        permit.transpose().map_err(|_| {
            let limit = self.table.limits().user_sessions;
            let message = format!(
                "The limit of {limit} open sessions for a user is reached; close one first"
            );
            Error::new(ErrorKind::Overloaded, message)
        })
    }

    /// Closes the session if it is open. With a store, that happens only once the store has shown
    /// that it can give the session back, and the result is what it gave.
    async fn close_for_reopening(
        &self,
        ticket: &Ticket,
        next: &Outlet,
    ) -> Result<Option<Restored>> {
        let journal = ticket
            .live()
            .ok()
            .and_then(|it| it.session.outlet().journal());
        let reopening = match journal {
            Some(journal) => Some(journal.reopen().await?),
            None => None,
        };
        let Some((earlier, _closer)) = ticket.take() else {
            return Ok(None);
        };
        let keys = std::mem::take(&mut earlier.session.outlet().lock().prompt_keys);
        next.lock().prompt_keys = keys;
        self.free_quietly(earlier).await;
        match reopening {
            Some(reopening) => reopening.finish().await.map(Some),
            None => Ok(None),
        }
    }

    /// Sets up a session of which no store has anything.
    pub(super) async fn start(
        &self,
        setup: &Setup,
        opening: Opening,
        workspace: v1::NewSessionRequest,
    ) -> Result<State> {
        let Optional { load, resume, .. } = &self.routes.optional;
        // Version 2 has one request for both, so either handler may stand in for the other.
        let handler = match opening {
            Opening::Load => load.as_ref().or(resume.as_ref()),
            Opening::Resume => resume.as_ref().or(load.as_ref()),
            Opening::New | Opening::Fork => None,
        };
        let handler = handler.unwrap_or(&self.routes.new);
        run(setup.session(), handler(setup.clone(), workspace)).await
    }
}

pub(super) async fn run<T>(
    handle: &SessionHandle,
    handler: impl Future<Output = Result<T>>,
) -> Result<T> {
    let span = handle.session().family.span.clone();
    handle
        .holding_queue(isolate(handler))
        .instrument(span)
        .await
}

/// Closes a session whose one client never got the response that opens it.
struct Unanswered<'a>(Option<&'a Ticket>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        drop(self.0.and_then(Ticket::take));
    }
}
