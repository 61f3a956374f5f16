//! `acp-client` against the mock agent.

mod app;
mod features;
mod schedules;
#[cfg(unix)]
mod supervision;
