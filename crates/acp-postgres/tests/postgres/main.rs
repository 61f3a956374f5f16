//! The store against a real PostgreSQL. Run these through `.ci/run postgres`, or
//! `tests/with-postgres cargo test -p acp-postgres --all-features -- --include-ignored`.

mod agent;
mod contract;
mod database;
mod failures;
mod tables;
#[cfg(feature = "rustls-0_23")]
mod tls;
mod verdict;
