//! Stored sessions, and what they make possible.

use serde_json::json;

use super::Server;
use crate::host::{Host, StoreKeeper};
use crate::link::Method;
use crate::store::{FileStore, SessionStore, archive};
use crate::{Agent, SessionHandle};

/// Stores.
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
        self.service.keeper = Some(&StoreKeeper);
        let optional = &mut self.routes().optional;
        optional.on_listed = Some(SessionHandle::restore_newly_listed);
        let earlier = optional.store.replace(archive(store));
        assert!(
            earlier.is_none(),
            "a server has one store; call `store` once"
        );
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
        self.offer(&[Method::LOAD, Method::RESUME, Method::LIST, Method::DELETE])
    }

    /// Makes sessions belong to their user rather than to a connection, for this server and the
    /// clones that are made of it from now on.
    ///
    /// Loading or resuming a session that is open elsewhere then attaches to it, in mid-turn too.
    /// Every viewer sees every update, can prompt and can cancel. A question follows the user from
    /// one to the next, and a turn outlives the connection that prompted it. `docs/sharing.md` has
    /// the rules.
    ///
    /// ```no_run
    /// # use acp_agent::{Agent, FileStore, Server, Transport, v1};
    /// # async fn run(agent: impl Agent) -> std::io::Result<()> {
    /// let server = Server::new(v1::Implementation::new("my-agent", "1.0.0"), agent)
    ///     .store(FileStore::open("/var/lib/my-agent/sessions")?)
    ///     .share_sessions();
    /// // The product's own window is a client at the other end of this pair.
    /// let (window, transport) = Transport::pair();
    /// tokio::spawn(server.clone().serve(transport));
    /// server.serve(Transport::stdio()?).await
    /// # }
    /// ```
    ///
    /// Before the program exits, call [`shutdown`](Self::shutdown) to let such turns end.
    ///
    /// # Panics
    ///
    /// If the server has no store yet.
    #[track_caller]
    pub fn share_sessions(mut self) -> Self {
        self.assert_store("share_sessions");
        self.service.host = Host::new(true);
        self.offer(&[Method::CLOSE])
    }

    /// Serves and advertises the draft `session/fork`: a new session with a copy of another's
    /// history, options and [`Saved`](crate::Saved) lists, which is then set up as on a resume.
    ///
    /// # Panics
    ///
    /// If the server has no store yet.
    #[track_caller]
    pub fn fork_sessions(self) -> Self {
        self.assert_store("fork_sessions");
        self.offer(&[Method::FORK])
            .advertise_draft("sessionCapabilities.fork", json!({}))
    }

    #[track_caller]
    fn assert_store(&self, method: &str) {
        let has_store = self.service.routes.optional.store.is_some();
        assert!(has_store, "`{method}` needs a store; call `store` first");
    }
}
