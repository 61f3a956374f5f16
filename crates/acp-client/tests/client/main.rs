//! The client, through its public API.

#[cfg(feature = "attachments")]
mod attachments;
mod connect;
mod conversation;
#[cfg(unix)]
mod defaults;
mod entry;
mod local;
mod model;
#[cfg(feature = "policy")]
mod policy;
#[cfg(unix)]
mod process;
mod recovery;
mod registry;
mod restore;
mod script;
mod sessions;
mod setup;
mod sharing;
mod slips;
mod stream;
mod subagents;
mod turns;
