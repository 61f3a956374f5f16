//! Puts an agent behind the [Agent Client Protocol](https://agentclientprotocol.com), so that any
//! ACP editor can drive it.
//!
//! Implement [`Agent`] and hand it to a [`Server`]:
//!
//! ```no_run
//! use acp_agent::{Agent, Result, Server, Setup, Transport, Turn, async_trait, v1::*};
//!
//! struct Echo;
//!
//! #[async_trait]
//! impl Agent for Echo {
//!     type Session = ();
//!
//!     async fn new_session(&self, _: Setup, _: NewSessionRequest) -> Result<()> {
//!         Ok(())
//!     }
//!
//!     async fn prompt(&self, _: &(), turn: Turn, request: PromptRequest) -> Result<PromptResponse> {
//!         turn.say(request.text()).await?;
//!         Ok(PromptResponse::end_turn())
//!     }
//! }
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> std::io::Result<()> {
//!     let info = Implementation::new("echo-agent", "1.0.0");
//!     Server::new(info, Echo).serve(Transport::stdio()?).await
//! }
//! ```
//!
//! The library keeps the protocol's rules, so that the agent holds only its own logic:
//!
//! - **Capabilities come from registration** on the [`Server`], and are checked both ways.
//! - **Cancellation** is never lost, and a cancelled [`Turn`] is always answered `cancelled`.
//! - **Order** is automatic: updates follow a new session's response, and precede a turn's.
//! - **Guards** finish what a handler leaves open: [`ToolHandle`], [`TerminalHandle`],
//!   [`CompactionHandle`].
//! - **Errors do not leak**: only an [`Error`] built on purpose carries text to the client.
//!
//! Modes and options live on the [`SessionHandle`]. With the feature `store`, `FileStore` makes
//! sessions outlive the process, and `Server::share_sessions` lets several clients have one open.
//! With the feature `unstable-v2`, `Server::unstable_v2` also serves version 2 of the protocol.

// Without `store`, what only stored and shared sessions call is left uncalled, and so not compiled.
#![cfg_attr(not(feature = "store"), allow(dead_code))]

mod agent;
mod client;
mod context;
mod elicitation;
mod error;
mod handle;
mod handshake;
mod host;
mod id;
mod journal;
mod limits;
mod link;
mod method;
mod note;
mod routes;
mod server;
mod session;
mod setup;
mod signal;
mod size;
#[cfg(feature = "store")]
pub mod store;
mod table;
mod task;
mod turn;
mod unwind;

pub use acp_peer::{Direction, Limits as PeerLimits, Transport};
pub use acp_types::{
    ErrorCode, Notification, Request, RpcError, UnknownFields, UnknownValue, UnknownVariant, v1,
};
pub use async_trait::async_trait;
pub use serde_json;

pub use agent::{
    Agent, Authenticate, CloseSession, DeleteSession, Extension, ExtensionNotification,
    ListSessions, LoadSession, Logout, ResumeSession,
};
pub use client::ClientConnection;
pub use context::Context;
pub use elicitation::{Accepted, Elicitation};
pub use error::{Error, ErrorKind, Result};
pub use handle::{OptionChange, SessionHandle, SubagentHandle};
pub use handshake::Handshake;
pub use id::unique_id;
pub use limits::Limits;
pub use server::Server;
pub use setup::Setup;
#[cfg(feature = "store")]
pub use store::{FileStore, Saved};
pub use turn::{Approval, CompactionHandle, TerminalHandle, TerminalOutcome, ToolHandle, Turn};
