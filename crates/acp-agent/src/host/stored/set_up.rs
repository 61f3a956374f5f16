//! Setting a stored session up: when it is new or opens, and again for another link that prompts it.

use std::sync::Arc;

use acp_types::v1;
use tracing::Instrument;

use crate::host::Sessions;
use crate::host::open::{Place, run};
use crate::journal::{Archive, Position, Restored, Source};
use crate::session::Session;
use crate::setup::Opening;
use crate::table::{Live, Owned, Purpose, State, Ticket};
use crate::{Context, Error, Result, SessionHandle, Setup};

impl Sessions {
    pub(super) async fn set_up_stored(
        &self,
        place: &mut Place,
        setup: &Setup,
        reopened: Option<Restored>,
        workspace: v1::NewSessionRequest,
    ) -> Result<(State, Option<Position>)> {
        let store = self.routes.optional.store.as_deref();
        let store = store.expect("a keeper is registered with its store");
        let (owner, session) = (self.owner.as_deref(), setup.session().session());
        let restored = match (reopened, &mut *place) {
            (Some(reopened), _) => Some(reopened),
            (None, Place::Existing(ticket)) => Some(store.open(owner, ticket.id()).await?),
            // Once it has been copied, its requests need not wait for the agent's handler.
            (None, Place::Fork(_, original)) => match original.take() {
                Some(original) => Some(self.copy(store, &original, session.id()).await?),
                None => None,
            },
            (None, Place::New(_)) => None,
        };
        let started = match restored {
            Some(restored) => self.restore(setup, restored, workspace).await,
            None => self.begin(store, setup, workspace).await,
        };
        if let (Err(_), Some(journal)) = (&started, session.outlet().journal()) {
            session.close();
            // The handler's error is the one that the client must hear of.
            let _ = journal.close().await;
            if let Place::Fork(..) = place {
                let _ = store.delete(owner, session.id()).await;
            }
        }
        started
    }

    async fn copy(
        &self,
        store: &dyn Archive,
        original: &Ticket,
        id: &v1::SessionId,
    ) -> Result<Restored> {
        original.ready().await;
        let live = original.live().ok();
        let journal = live.and_then(|it| it.session.outlet().journal());
        let source = journal
            .as_deref()
            .map_or(Source::Stored(original.id()), Source::Open);
        store.fork(self.owner.as_deref(), source, id).await
    }

    /// Sets up a new session, which has no history.
    async fn begin(
        &self,
        store: &dyn Archive,
        setup: &Setup,
        new: v1::NewSessionRequest,
    ) -> Result<(State, Option<Position>)> {
        let session = setup.session().session();
        let journal = store.draft(self.owner.as_deref(), &new.cwd, &new.additional_directories);
        session.outlet().set_journal(journal.clone());
        let state = self.start(setup, Opening::New, new).await?;
        journal.record_options(session.options.lock().to_store());
        journal.begin(session.id()).await?;
        Ok((state, None))
    }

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
        outlet.lock().prompt_keys.extend(restored.prompt_keys);
        for (parent, child) in &restored.subagents {
            handle.adopt(parent, child)?;
        }
        let state = run(handle, (self.routes.new)(setup.clone(), workspace)).await?;
        run(handle, handle.restore_options(&state, restored.options)).await?;
        journal.record_folders(handle.cwd(), handle.additional_directories());
        journal.flush()?;
        Ok((state, Some(history)))
    }

    pub(super) async fn make_own(
        self: &Arc<Self>,
        turn: &Ticket,
        context: Context,
    ) -> Result<bool> {
        let session = self.attached(turn, context.client())?.session;
        let (outlet, link) = (session.outlet().clone(), context.client().id());
        let workspace = {
            let audience = outlet.lock();
            audience
                .workspace(link)
                .filter(|_| !audience.has(session.family.opener))
        };
        let Some(workspace) = workspace else {
            return Ok(true);
        };
        let (sessions, ticket) = (
            self.clone(),
            self.table.enqueue(turn.id(), Purpose::SetUp, None)?,
        );
        // A task, since giving up halfway would close the session for every viewer.
        let set_up = tokio::spawn(
            async move {
                let workspace = Arc::unwrap_or_clone(workspace);
                let is_abandoned = async {
                    outlet.until(|it| it.is_deserted().then_some(())).await;
                    tokio::time::sleep(sessions.table.limits().unwatched_time).await;
                };
                tokio::select! {
                    biased;
                    set_up = sessions.set_up_again(ticket, context, workspace) => set_up,
                    () = is_abandoned => Err(Error::closed()),
                }
            }
            .in_current_span(),
        );
        tokio::select! {
            biased;
            () = turn.stop().wait() => Ok(false),
            set_up = set_up => set_up?.map(|()| true),
        }
    }

    /// Sets a shared session up again with the folders, MCP servers and system prompt of the link
    /// that prompts. Its viewers stay. If the agent's handler fails, it is closed for them all.
    async fn set_up_again(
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
