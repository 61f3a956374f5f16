//! The app's handles. They name each other, and nothing below names them.

pub(crate) mod agent;
mod auth;
mod context;
mod defaults;
mod list;
mod reopen;
pub(crate) mod session;
pub(crate) mod subagent;
pub(crate) mod turn;
