//! The client, through its public API.

#[cfg(feature = "attachments")]
mod attachments;
mod connect;
mod conversation;
#[cfg(unix)]
mod defaults;
mod entry;
mod local;
#[cfg(feature = "policy")]
mod policy;
#[cfg(unix)]
mod process;
mod registry;
mod restore;
mod script;
mod sessions;
mod setup;
mod stream;
mod subagents;
mod turns;
