//! Opening a session, or attaching to one that is open.

use std::sync::Arc;

use acp_types::v1;
use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

use super::Sessions;
use crate::journal::{Position, Restored, Source};
use crate::session::options::Options;
use crate::session::{Attaching, Guest, Newcomer, Outlet, Session};
use crate::setup::Opening;
use crate::table::{Closer, Live, Owned, Purpose, Reservation, State, Ticket};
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
    /// With the place in the queue of the session that is copied.
    Fork(Reservation, Ticket),
}

/// A viewer that has its seat, and has yet to be sent the history and the response.
struct Seated {
    session: Arc<Session>,
    attaching: Attaching,
    options: Options,
    meta: Option<v1::Meta>,
}

/// One of the author's own requests, from the `session/new` that it amounts to.
macro_rules! from_workspace {
    ($request:ident, $id:expr, $new:expr) => {{
        let mut request = v1::$request::new($id.clone(), $new.cwd);
        request.additional_directories = $new.additional_directories;
        request.mcp_servers = $new.mcp_servers;
        request.system_prompt = $new.system_prompt;
        request.meta = $new.meta;
        request.unknown = $new.unknown;
        request
    }};
}

impl Sessions {
    /// Takes the request's place, in wire order.
    pub(crate) fn place(&self, request: &OpenRequest) -> Result<Place> {
        let (table, link) = (&self.table, Some(request.context.client().id()));
        table.check_running()?;
        Ok(match (&request.id, request.opening) {
            (None, _) => Place::New(table.reserve()?),
            (Some(id), Opening::Fork) => {
                Place::Fork(table.reserve()?, table.enqueue(id, Purpose::Attach, None)?)
            }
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
        let outlet = Outlet::new(self.table.limits(), self.table.is_shared());
        let session = Session::new(outlet.clone(), client.id(), &workspace);
        let mut restored = None;
        if let (Place::Existing(ticket), Some(id)) = (&place, id) {
            session.set_id(id)?;
            restored = self.close_for_reopening(ticket, &outlet).await?;
        }
        // Declared after `place`, so a failed session lets go of its lease before the next one starts.
        let closer = Closer::new(&self.table, &session, self.take_quota()?);
        let attaching = outlet.seat_opener(self.guest(&context, viewer, &workspace))?;
        if restored.is_none() {
            restored = self.read_store(&place, &session).await?;
        }
        if let Place::Fork(reservation, original) = place {
            // It has been copied, so its requests need not wait for the agent's handler.
            drop(original);
            place = Place::New(reservation);
        }

        let setup = Setup::new(
            opening,
            context,
            SessionHandle::new(session.clone(), client.clone()),
        );
        let started = match restored {
            Some(restored) => self.restore(&setup, restored, workspace).await,
            None => self
                .start(&setup, opening, workspace)
                .await
                .map(|state| (state, None)),
        };
        if let (Err(_), Some(journal)) = (&started, outlet.journal()) {
            session.close();
            // The handler's error is the one that the client must hear of.
            let _ = journal.close().await;
            if let (Opening::Fork, Some(store)) = (opening, &self.routes.optional.store) {
                let _ = store.delete(self.owner.as_deref(), session.id()).await;
            }
        }
        let (state, history) = started?;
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
        self.keep(&session);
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
        let keys = earlier.session.outlet().lock().take_keys();
        next.lock().remember_keys(keys);
        self.free_quietly(earlier).await;
        match reopening {
            Some(reopening) => reopening.finish().await.map(Some),
            None => Ok(None),
        }
    }

    /// What the store has of an earlier session, if there is a store and such a session.
    async fn read_store(&self, place: &Place, session: &Session) -> Result<Option<Restored>> {
        let (Some(store), owner) = (&self.routes.optional.store, self.owner.as_deref()) else {
            return Ok(None);
        };
        match place {
            Place::New(_) => Ok(None),
            Place::Existing(ticket) => store.open(owner, ticket.id()).await.map(Some),
            Place::Fork(_, ticket) => {
                ticket.ready().await;
                let journal = ticket
                    .live()
                    .ok()
                    .and_then(|it| it.session.outlet().journal());
                let source = journal
                    .as_deref()
                    .map_or(Source::Stored(ticket.id()), Source::Open);
                store.fork(owner, source, session.id()).await.map(Some)
            }
        }
    }

    /// Sets up a session of which no store has anything.
    async fn start(
        &self,
        setup: &Setup,
        opening: Opening,
        new: v1::NewSessionRequest,
    ) -> Result<State> {
        let (handle, routes) = (setup.session(), &self.routes.optional);
        let journal = routes.store.as_ref().map(|store| {
            let journal = store.draft(self.owner.as_deref(), &new.cwd, &new.additional_directories);
            handle.session().outlet().set_journal(journal.clone());
            journal
        });
        // Version 2 has one request for both, so either handler may stand in for the other.
        let handler = match (opening, &routes.load, &routes.resume) {
            (Opening::Load, Some(load), _) | (Opening::Resume, Some(load), None) => load(
                setup.clone(),
                from_workspace!(LoadSessionRequest, handle.id(), new),
            ),
            (Opening::Load | Opening::Resume, _, Some(resume)) => resume(
                setup.clone(),
                from_workspace!(ResumeSessionRequest, handle.id(), new),
            ),
            _ => (self.routes.new)(setup.clone(), new),
        };
        let state = run(handle, handler).await?;
        if let Some(journal) = journal {
            journal.record_options(handle.session().options.lock().to_store());
            journal.begin(handle.id()).await?;
        }
        Ok(state)
    }

    /// Sets up a stored session. Also gives where its history ends.
    async fn restore(
        &self,
        setup: &Setup,
        restored: Restored,
        workspace: v1::NewSessionRequest,
    ) -> Result<(State, Option<Position>)> {
        let (handle, journal) = (setup.session(), restored.journal);
        let outlet = handle.session().outlet();
        for ending in &restored.endings {
            journal.record(&ending.session_id, &ending.update, None);
        }
        let history = journal.position();
        outlet.set_journal(journal.clone());
        outlet.lock().remember_keys(restored.prompt_keys);
        for (parent, child) in &restored.subagents {
            handle.adopt(parent, child)?;
        }
        let state = run(handle, (self.routes.new)(setup.clone(), workspace)).await?;
        run(handle, handle.restore_options(&state, restored.options)).await?;
        journal.record_folders(handle.cwd(), handle.additional_directories());
        journal.flush()?;
        Ok((state, Some(history)))
    }

    /// Sets a shared session up again with the folders, MCP servers and system prompt of the link
    /// that prompts. Its viewers stay. If the agent's handler fails, it is closed for them all.
    pub(super) async fn set_up_again(
        &self,
        ticket: Ticket,
        context: Context,
        workspace: v1::NewSessionRequest,
    ) -> Result<()> {
        ticket.ready().await;
        let outlet = ticket.live()?.session.outlet().clone();
        let journal = outlet.journal().ok_or_else(Error::closed)?;
        let reopening = journal.reopen().await?;
        let (earlier, mut closer): Owned = ticket.take().ok_or_else(Error::closed)?;
        let before = earlier.session.clone();
        self.free_quietly(earlier).await;

        let client = context.client().clone();
        let session = Session::new(outlet.clone(), client.id(), &workspace);
        session.set_id(ticket.id().clone())?;
        closer.pass_on(&session);
        outlet.await_journal();
        let restored = reopening.finish().await?;
        let setup = Setup::new(
            Opening::Resume,
            context,
            SessionHandle::new(session.clone(), client),
        );
        let (state, _) = self.restore(&setup, restored, workspace).await?;
        session.announce_in_place_of(&before)?;
        let live = Live {
            state,
            session: session.clone(),
        };
        ticket.put((live, closer));
        session.family.opened.trip();
        Ok(())
    }
}

async fn run<T>(handle: &SessionHandle, handler: impl Future<Output = Result<T>>) -> Result<T> {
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
