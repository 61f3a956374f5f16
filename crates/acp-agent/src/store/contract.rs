//! What a store must do. The format of records, batching, recovery and replay are not its concern.

use std::time::Duration;
use std::{fmt, io};

use acp_types::v1;
use async_trait::async_trait;

/// A place where sessions outlive the process, such as a folder or a database.
///
/// To a store a session is a run of bytes that only grows, named by its owner and its id. The
/// owner is the user whom the listener named, or `None` for the default user. To any other owner
/// the session does not exist, and its id is free. Both names are others' text, of any characters.
///
/// Whoever reads or writes a session holds its [`Lease`]. With the feature `store-kit`,
/// `store::check` tests an implementation against all that these two traits say.
#[async_trait]
pub trait SessionStore: Send + Sync + 'static {
    /// Makes an empty session and takes its lease, or fails with [`StoreError::Exists`].
    async fn create(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError>;

    /// Takes a session's lease, or fails with [`StoreError::NotFound`] or [`StoreError::Leased`].
    async fn lease(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError>;

    /// A page of the owner's sessions, leased or not, with those last written first. Each has the
    /// [`Batch::info`] that was last committed, and the time of that as `updated_at`.
    ///
    /// A walk through all pages finds each session that was there at its start and still is, even
    /// if it is written meanwhile. A cursor that the store cannot read is [`StoreError::BadCursor`].
    async fn list(
        &self,
        owner: Option<&str>,
        request: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse, StoreError>;

    /// Removes a session for good, or fails with [`StoreError::Leased`]. If there is none, that
    /// is a success.
    async fn delete(&self, owner: Option<&str>, id: &v1::SessionId) -> Result<(), StoreError>;
}

/// The sole right to one session's records.
///
/// A lease lasts until it is released. If it is dropped instead, or its process dies, the store
/// frees it within a bounded time. Once another holder has it, this one can add nothing.
///
/// Calls may overlap, and any future may be dropped.
#[async_trait]
pub trait Lease: Send + Sync + 'static {
    /// Takes the next batch without waiting for a network: it writes it in place, or queues it
    /// for [`commit`](Self::commit). After a failure the session is as if this was never called.
    fn append(&self, batch: Batch<'_>) -> Result<(), StoreError>;

    /// Makes every batch that was appended before this call durable: each once, whole, in order.
    ///
    /// After a failure the batches are kept, and the next call tries again. An attempt that seemed
    /// to fail may have succeeded, which [`Batch::position`] tells.
    async fn commit(&self) -> Result<(), StoreError>;

    /// Some of the bytes from `position` on, or none at the end. A few hundred KiB is a good
    /// amount. Batches that are still queued may be left out.
    async fn read(&self, position: u64) -> Result<Vec<u8>, StoreError>;

    /// Lets another holder have the session at once. Batches that are still queued are dropped.
    async fn release(&self);

    /// Waits until the lease turns out to have passed to another holder, as when a commit fails
    /// with [`StoreError::Lost`]. By default that never happens.
    async fn lost(&self) {
        std::future::pending().await
    }

    /// Whether [`append`](Self::append) only queues, as it is taken to by default. The library
    /// then commits in the background, and bounds the queue by slowing the agent.
    fn queues(&self) -> bool {
        true
    }
}

/// Records to add to the end of a session.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub(super) position: u64,
    pub(super) records: &'a [u8],
    pub(super) info: &'a v1::SessionInfo,
}

impl<'a> Batch<'a> {
    /// How many bytes of the session precede these.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The bytes, to be kept exactly. There is at least one.
    pub fn records(&self) -> &'a [u8] {
        self.records
    }

    /// How the session is listed from this batch on, apart from `updated_at`.
    pub fn info(&self) -> &'a v1::SessionInfo {
        self.info
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("position", &self.position)
            .field("len", &self.records.len())
            .finish_non_exhaustive()
    }
}

/// Why a store did not do as it was asked.
#[derive(Debug)]
#[non_exhaustive]
pub enum StoreError {
    /// The owner has no such session.
    NotFound,
    /// The owner has a session of that id already.
    Exists,
    /// Another holder has the lease. Unless renewed it ends after this time, which is zero if it
    /// lasts for as long as its holder does.
    Leased(Duration),
    /// The lease has passed to another holder.
    Lost,
    /// The store gave out no such cursor.
    BadCursor,
    /// Anything else. The user reads the error's own text, so keep paths, hosts and passwords out
    /// of that. Its [`source`](std::error::Error::source) is only for the agent's log.
    Failed(io::Error),
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFound => "there is no such session",
            Self::Exists => "a session has that id already",
            Self::Leased(_) => "the session is open in another window or process",
            Self::Lost => "another process has taken the session over",
            Self::BadCursor => "`cursor` is not one that this agent gave out",
            Self::Failed(error) => return error.fmt(f),
        })
    }
}

impl std::error::Error for StoreError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Failed(error) => error.source(),
            _ => None,
        }
    }
}
