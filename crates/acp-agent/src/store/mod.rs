//! Sessions that outlive the process: one append-only file of JSON lines each.

mod file;
mod format;
mod interrupted;
mod journal;
mod listing;
mod open;
mod reader;
mod saved;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use acp_types::v1;
use uuid::Uuid;

use self::file::{Folder, LockedFile};
pub use self::saved::Saved;
use crate::error::lacks_descriptors;
use crate::routes::route;
use crate::unwind::Lock;
use crate::{Agent, Error, Result, Server};

const EXTENSION: &str = ".jsonl";

/// A folder of sessions. [`Server::store`] gives an agent load, resume, list and delete with it.
///
/// ```no_run
/// use acp_agent::*;
///
/// struct Counter;
///
/// #[async_trait]
/// impl Agent for Counter {
///     type Session = Saved<String>;
///
///     // Also runs on load and resume, when the list comes back as it was left.
///     async fn new_session(&self, setup: Setup, _: v1::NewSessionRequest) -> Result<Self::Session> {
///         setup.saved("prompts")
///     }
///
///     async fn prompt(
///         &self,
///         prompts: &Self::Session,
///         turn: Turn,
///         request: v1::PromptRequest,
///     ) -> Result<v1::PromptResponse> {
///         prompts.push(request.text())?;
///         turn.say(format!("That was prompt {}.", prompts.len())).await?;
///         Ok(v1::StopReason::EndTurn.into())
///     }
/// }
///
/// # async fn run() -> std::io::Result<()> {
/// Server::new(v1::Implementation::new("counter", "1.0.0"), Counter)
///     .store(FileStore::open("/var/lib/counter/sessions")?)
///     .serve(Transport::stdio()?)
///     .await
/// # }
/// ```
///
/// A turn is on disk before its response is sent. If that fails, the response is an error, and
/// what was not written is tried again. If the process dies in a turn, a load replays the tool calls
/// and compactions that were under way as failed, and the subagents as idle.
///
/// An open session holds a lock that keeps other processes from loading or deleting it, and one
/// file descriptor. When those run out, open sessions go on, and a request that needs another is
/// refused with the advice to close a session or raise `ulimit -n`.
///
/// The store belongs to one user. Until the agent gives a session a title, it is listed under the
/// first line of its first prompt.
///
/// # Format
///
/// A session's file is named for a hash of its id. Only its owner can read it. Each line is one of:
///
/// | Line | Holds |
/// | --- | --- |
/// | `{"format":1,"sessionId":…,"cwd":…}` | The summary, with `additionalDirectories`, `title` and the values of `options` if there are any. It is the first line and recurs; the last counts. |
/// | `{"sent":…}` | The params of a `session/update` to replay. A prompt is kept as user chunks. |
/// | `{"saved":NAME,"add":[…]}` | Values added to a [`Saved`] list; with `"keep":N`, it is first cut to N values. |
///
/// Other objects are skipped, and a torn last line is dropped. Any other damage fails the load with
/// the line's number, and changes nothing. MCP servers and system prompts are not stored.
#[derive(Clone)]
pub struct FileStore {
    folder: Arc<Folder>,
    page_size: usize,
    last_scan: Arc<Lock<Option<Arc<[listing::Key]>>>>,
}

impl FileStore {
    /// Uses `folder`, and creates it, private to this user, if it is missing.
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let folder = Folder::open(&folder).map_err(|error| {
            let message = format!("cannot keep sessions in {}: {error}", folder.display());
            io::Error::new(error.kind(), message)
        })?;
        Ok(Self {
            folder: folder.into(),
            page_size: 100,
            last_scan: Arc::default(),
        })
    }

    /// Sets how many sessions a page of `session/list` has, in place of 100. It has at least one.
    #[must_use]
    pub fn page_size(mut self, sessions: usize) -> Self {
        self.page_size = sessions.max(1);
        self
    }

    fn path_of(&self, name: Uuid) -> PathBuf {
        self.folder.path.join(format!("{name}{EXTENSION}"))
    }

    /// Opens and locks a session's file, if there is one.
    fn lock(&self, id: &v1::SessionId) -> Result<Option<LockedFile>> {
        match LockedFile::open(&self.folder, &self.path_of(name_of(id))) {
            Ok(file) => Ok(Some(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Error::failed(
                "The session is open in another window or process; close it there first",
            )),
            Err(error) => Err(reader::cannot_read(error)),
        }
    }

    fn delete(&self, id: &v1::SessionId) -> Result<v1::DeleteSessionResponse> {
        let deleted = self.lock(id)?.map_or(Ok(()), |file| file.delete());
        deleted.map_err(|error| failure("delete the session", error))?;
        Ok(v1::DeleteSessionResponse::new())
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileStore")
            .field("folder", &self.folder.path)
            .finish_non_exhaustive()
    }
}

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
    pub fn store(mut self, store: FileStore) -> Self {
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
        let opener = open::Opener::new(store.clone(), &self.agent);
        self.routes.new = route(&opener, open::Opener::create);
        let optional = &mut self.routes.optional;
        optional.load = Some(route(&opener, open::Opener::load));
        optional.resume = Some(route(&opener, open::Opener::resume));
        optional.list = Some(route(&store, |store, _, request| {
            blocking(move || store.list(&request))
        }));
        optional.delete = Some(route(
            &store,
            |store, _, request: v1::DeleteSessionRequest| {
                blocking(move || store.delete(&request.session_id))
            },
        ));
        self
    }
}

/// An id is the client's or a runtime's text, so it is hashed and never used as a path.
fn name_of(id: &v1::SessionId) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, id.as_str().as_bytes())
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// The system's own words for an error hold no path, so the user may read them.
fn failure(action: &str, error: io::Error) -> Error {
    match lacks_descriptors(&error) {
        true => error.into(),
        false => Error::failed(format!("Cannot {action}: {error}")),
    }
}
