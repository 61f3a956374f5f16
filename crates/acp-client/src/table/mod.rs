//! The sessions of a connection, behind its one lock.
//!
//! Whatever the agent says changes this table on the reader, in wire order. Whatever the app says
//! is queued for the wire under the same lock as the change that it makes. Nothing here waits or
//! calls the app: a change leaves `steps` for the connection to take. Start with `life`.

pub(crate) mod attach;
pub(crate) mod early;
pub(crate) mod entry;
pub(crate) mod life;
pub(crate) mod settings;
pub(crate) mod setup;
pub(crate) mod state;
pub(crate) mod steps;
pub(crate) mod subagents;
pub(crate) mod turns;
