//! Keeps an [`acp_agent`] agent's sessions in PostgreSQL, so that any of several servers can open
//! them and another takes over when one dies.
//!
//! ```no_run
//! # use acp_agent::{Agent, Server, Transport};
//! # async fn run(server: Server<impl Agent>) -> std::io::Result<()> {
//! let store = acp_postgres::PostgresStore::connect("postgres://agent@localhost/agent").await?;
//! server.store_in(store).serve(Transport::stdio()?).await
//! # }
//! ```
//!
//! - **A turn is committed before its response.** While the database is out of reach, requests fail
//!   with a sentence that says so. What was not committed is kept, and written once it is back.
//! - **One process has a session at a time.** It holds a lease, which ends by the database's clock
//!   unless it is renewed. Each write names the lease's fencing number and its own position, so a
//!   stale holder is refused and a repeated write is applied once.
//! - **Sessions share a pool**, and one statement renews all the leases of a process.
//! - **The store makes its own tables**, `acp_sessions`, `acp_records` and `acp_version`, in the
//!   first schema of the `search_path`. It needs PostgreSQL 11 or later.

mod builder;
mod database;
mod lease;
mod listing;
mod renewal;
mod store;
mod tables;

pub use builder::Builder;
#[cfg(feature = "rustls-0_23")]
pub use rustls;
pub use store::PostgresStore;
