//! Supervision, through the public API.

#[cfg(unix)]
mod unix;
