//! The client, through its public API.

mod entry;
#[cfg(unix)]
mod process;
