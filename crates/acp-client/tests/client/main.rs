//! The client, through its public API.

mod connect;
mod conversation;
mod entry;
#[cfg(unix)]
mod local;
#[cfg(unix)]
mod process;
mod restore;
mod script;
mod sessions;
mod stream;
mod subagents;
mod turns;
