//! The server, driven through its public API by a client that speaks raw JSON.

mod cancel;
#[cfg(feature = "store")]
mod costs;
mod dispatch;
mod drafts;
mod elicitation;
mod errors;
mod lifecycle;
mod limits;
mod meta;
mod options;
#[cfg(feature = "store")]
mod own_turns;
mod permission;
mod scripted;
#[cfg(feature = "store")]
mod sharing;
mod sign_in;
#[cfg(feature = "store")]
mod spans;
#[cfg(feature = "store")]
mod store;
mod subagents;
mod terminals;
mod tools;
mod updates;
#[cfg(all(feature = "store", feature = "unstable-v2"))]
mod v2;
mod wire;
