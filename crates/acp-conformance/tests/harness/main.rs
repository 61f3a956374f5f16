//! The harness, tested through its public API and its command line.

mod agent_suite;

mod client_suite;

mod mock;

mod check;
mod coverage;
mod html;
#[cfg(unix)]
mod record;
mod remote;
mod replay;
mod reports;
mod transcripts;
