//! Sessions that outlive the process.
//!
//! [`FileStore`] keeps them in a folder, and the crate `acp-postgres` in a database. For any other
//! place, implement [`SessionStore`] and hand it to [`Server::store_in`](crate::Server::store_in).

mod archive;
mod buffer;
mod claim;
mod contract;
mod failure;
mod file;
mod format;
mod held;
mod history;
mod interrupted;
#[cfg(feature = "store-kit")]
mod kit;
mod recovery;
mod saved;
mod writer;

pub(crate) use self::archive::archive;
pub use self::contract::{Batch, Lease, SessionStore, StoreError};
pub use self::file::FileStore;
#[cfg(feature = "store-kit")]
pub use self::kit::check;
pub use self::saved::Saved;
