//! Opens sessions with a store: wraps the agent's `new_session` for all three requests.

use std::sync::Arc;

use acp_types::v1;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::journal::{Archive, Position, smaller};
use crate::routes::{Route, State, new_session, route};
use crate::setup::Opening;
use crate::store::{FileStore, Saved, SessionStore, archive};
use crate::{Agent, ErrorKind, Result, Server, Setup};

impl<A: Agent> Server<A> {
    /// Keeps every session in `store`, and serves load, resume, list and delete from it.
    ///
    /// A load or a resume calls [`Agent::new_session`] with the request's folders, MCP servers and
    /// system prompt, and with [`Setup::is_restored`](crate::Setup::is_restored) true. Then each
    /// stored value of a mode or option is set again, through [`Agent::set_config_option`].
    ///
    /// A value that the session does not list yet, such as a model from a list that comes later,
    /// stays stored. It is set once it is listed, unless the user or the agent has picked another
    /// by then. That happens within the call that lists it if `set_config_option` has nothing to
    /// wait for, and otherwise ahead of any prompt that arrives later.
    ///
    /// A value that the agent refuses is dropped. Refusing the mode fails the load or the resume;
    /// once the session is open, the error goes to [`on_error`](Self::on_error).
    ///
    /// # Panics
    ///
    /// If the server has a store already, or any of [`load_session`](Self::load_session),
    /// [`resume_session`](Self::resume_session), [`list_sessions`](Self::list_sessions) and
    /// [`delete_session`](Self::delete_session).
    #[track_caller]
    pub fn store(self, store: FileStore) -> Self {
        self.store_in(store)
    }

    /// Like [`store`](Self::store), for any [`SessionStore`], such as a database.
    ///
    /// # Panics
    ///
    /// As `store` does.
    #[track_caller]
    pub fn store_in(mut self, store: impl SessionStore) -> Self {
        let store = archive(store);
        assert!(!self.has_store, "a server has one store; call `store` once");
        self.has_store = true;
        let optional = &self.routes.optional;
        for (registered, method) in [
            (optional.load.is_some(), "load_session"),
            (optional.resume.is_some(), "resume_session"),
            (optional.list.is_some(), "list_sessions"),
            (optional.delete.is_some(), "delete_session"),
        ] {
            if registered {
                self.assert_no_store(method);
            }
        }
        let opener = Opener {
            store: store.clone(),
            new_session: new_session(&self.agent),
        };
        self.routes.new = route(&opener, Opener::create);
        let optional = &mut self.routes.optional;
        optional.load = Some(route(&opener, Opener::load));
        optional.resume = Some(route(&opener, Opener::resume));
        optional.list = Some(route(&store, |store, _, request| async move {
            store.list(None, &request).await
        }));
        optional.delete = Some(route(
            &store,
            |store, _, request: v1::DeleteSessionRequest| async move {
                store.delete(None, &request.session_id).await?;
                Ok(v1::DeleteSessionResponse::new())
            },
        ));
        self
    }
}

impl Setup {
    /// Takes the session's list called `name`: empty in a new session, and as it was left in a
    /// restored one. With no store it lives in memory only.
    pub fn saved<T: Serialize + DeserializeOwned>(&self, name: &str) -> Result<Saved<T>> {
        let journal = self.session().outlet().journal.clone();
        Saved::take(journal, name)
    }
}

#[derive(Clone)]
struct Opener {
    store: Arc<dyn Archive>,
    new_session: Route<Setup, v1::NewSessionRequest, State>,
}

/// The `session/new` that a load or a resume amounts to.
macro_rules! as_new {
    ($request:expr) => {{
        let mut new = v1::NewSessionRequest::new($request.cwd);
        new.additional_directories = $request.additional_directories;
        new.mcp_servers = $request.mcp_servers;
        new.system_prompt = $request.system_prompt;
        new.meta = $request.meta;
        new.unknown = $request.unknown;
        new
    }};
}

impl Opener {
    async fn create(self, setup: Setup, request: v1::NewSessionRequest) -> Result<State> {
        let session = setup.session().clone();
        let journal = self
            .store
            .draft(None, &request.cwd, &request.additional_directories);
        session.outlet().journal = Some(journal.clone());
        let state = (self.new_session)(setup, request).await?;
        journal.record_options(session.values_to_store());
        journal.begin(session.id()).await?;
        Ok(state)
    }

    async fn load(self, setup: Setup, request: v1::LoadSessionRequest) -> Result<State> {
        self.restore(setup, as_new!(request)).await
    }

    async fn resume(self, setup: Setup, request: v1::ResumeSessionRequest) -> Result<State> {
        self.restore(setup, as_new!(request)).await
    }

    async fn restore(self, setup: Setup, request: v1::NewSessionRequest) -> Result<State> {
        let session = setup.session();
        let restored = self.store.open(None, session.id()).await?;
        let journal = restored.journal;
        for note in &restored.endings {
            journal.record(&note.session_id, &note.update, None);
        }
        let (mut at, end) = (Position::START, journal.position());
        session.outlet().journal = Some(journal.clone());
        for (parent, child) in &restored.subagents {
            session.adopt(parent, child)?;
        }
        let state = (self.new_session)(setup.clone(), request).await?;
        session.restore_options(&state, restored.options).await?;
        while setup.opening() == Opening::Load && at < end {
            let page = journal.read(at, end).await?;
            let mut notes = Vec::from_iter(page.entries.into_iter().rev().map(|(_, note)| note));
            while let Some(note) = notes.pop() {
                match setup.replay_with(note.clone()).await {
                    Err(error) if error.kind() == ErrorKind::TooLarge => {
                        notes.extend(smaller(note).into_iter().rev());
                    }
                    sent => sent?,
                }
            }
            at = page.next;
        }
        journal.record_folders(session.cwd(), session.additional_directories());
        journal.flush()?;
        Ok(state)
    }
}
