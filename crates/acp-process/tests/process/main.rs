//! Supervision, through the public API.

mod portable;
#[cfg(unix)]
mod unix;
