//! The server, driven through its public API by a client that speaks raw JSON.

mod cancel;
mod dispatch;
mod elicitation;
mod errors;
mod lifecycle;
mod limits;
mod meta;
mod options;
mod permission;
mod scripted;
mod sign_in;
#[cfg(feature = "store")]
mod store;
mod subagents;
mod terminals;
mod tools;
mod updates;
mod wire;
