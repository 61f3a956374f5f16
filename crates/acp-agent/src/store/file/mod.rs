//! The store that keeps each session in a file.

mod lease;
mod listing;
mod locked;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use acp_types::v1;
use async_trait::async_trait;

use self::lease::{FileLease, blocking};
use self::listing::{Name, Scans};
use self::locked::{Folder, LockedFile};
use super::contract::{Lease, SessionStore, StoreError};

/// A folder of sessions. [`Server::store`](crate::Server::store) gives an agent load, resume, list and delete with it.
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
/// Until the agent gives a session a title, it is listed under the first line of its first prompt.
///
/// Each session is one file of JSON lines, named for a hash of its owner and its id, that only the
/// agent's own account can read. A torn last line is dropped. Any other damage fails the load with
/// the line's number, and changes nothing. MCP servers and system prompts are not stored.
///
/// On a file system that has no locks, a warning is logged, and nothing keeps a second process
/// from opening the same session.
#[derive(Clone)]
pub struct FileStore {
    folder: Arc<Folder>,
    page_size: usize,
    scans: Arc<Scans>,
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
            scans: Arc::default(),
        })
    }

    /// Sets how many sessions a page of `session/list` has, in place of 100. It has at least one.
    #[must_use]
    pub fn page_size(mut self, sessions: usize) -> Self {
        self.page_size = sessions.max(1);
        self
    }

    fn path_of(&self, owner: Option<&str>, id: &v1::SessionId) -> PathBuf {
        self.folder.path.join(Name::of(owner, id).to_string())
    }
}

#[async_trait]
impl SessionStore for FileStore {
    async fn create(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        let (folder, path) = (self.folder.clone(), self.path_of(owner, id));
        let file = blocking(move || FileLease::new(LockedFile::create(&folder, &path)?));
        Ok(Box::new(file.await.map_err(refusal)?))
    }

    async fn lease(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        let (folder, path) = (self.folder.clone(), self.path_of(owner, id));
        match blocking(move || FileLease::new(LockedFile::open(&folder, &path)?)).await {
            Ok(file) => Ok(Box::new(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(StoreError::NotFound),
            Err(error) => Err(refusal(error)),
        }
    }

    async fn list(
        &self,
        owner: Option<&str>,
        request: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse, StoreError> {
        let (store, owner, request) = (self.clone(), owner.map(String::from), request.clone());
        let list = move || {
            let (folder, owner) = (&store.folder.path, owner.as_deref());
            Ok(store.scans.list(folder, owner, &request, store.page_size))
        };
        blocking(list).await?
    }

    async fn delete(&self, owner: Option<&str>, id: &v1::SessionId) -> Result<(), StoreError> {
        let (folder, path) = (self.folder.clone(), self.path_of(owner, id));
        match blocking(move || LockedFile::open(&folder, &path)?.delete()).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            deleted => deleted.map_err(refusal),
        }
    }
}

fn refusal(error: io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::AlreadyExists => StoreError::Exists,
        io::ErrorKind::WouldBlock => StoreError::Leased(Duration::ZERO),
        // The system's own words for an error hold no path, so the user may read them.
        _ => StoreError::Failed(error),
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileStore")
            .field("folder", &self.folder.path)
            .finish_non_exhaustive()
    }
}
