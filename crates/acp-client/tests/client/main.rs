//! The client, through its public API.

mod conversation;
mod entry;
#[cfg(unix)]
mod local;
#[cfg(unix)]
mod process;
