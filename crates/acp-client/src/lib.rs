//! Drive any agent that speaks the Agent Client Protocol.
//!
//! A [`Connector`] starts an agent and gives an [`AgentConnection`]. That opens [`Session`]s, and
//! a session's [`prompt`](Session::prompt) is a [`Turn`]. What the agent says and asks reaches
//! your [`Client`], or a stream of [`events`].
//!
//! ```no_run
//! use acp_client::{AgentEntry, Client, Connector, Context, RpcError, async_trait, v1};
//!
//! struct Printer;
//!
//! #[async_trait]
//! impl Client for Printer {
//!     async fn session_update(&self, cx: Context, note: v1::SessionNotification) {
//!         if let Some(text) = note.update.agent_text().filter(|_| !cx.is_repeat()) {
//!             print!("{}", text.escape_debug());
//!         }
//!     }
//!
//!     async fn request_permission(
//!         &self,
//!         _: Context,
//!         request: v1::RequestPermissionRequest,
//!     ) -> Result<v1::RequestPermissionResponse, RpcError> {
//!         Ok(match request.option(v1::PermissionOptionKind::RejectOnce) {
//!             Some(option) => v1::RequestPermissionResponse::selected(&option.option_id),
//!             None => v1::RequestPermissionResponse::cancelled(),
//!         })
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let agent = Connector::new(v1::Implementation::new("printer", "1.0.0"), Printer)
//!     .spawn(AgentEntry::new("gemini").args(["--acp"]))
//!     .await?;
//! let session = agent.new_session(v1::NewSessionRequest::new(std::env::current_dir()?)).await?;
//! session.prompt("What does this project do?").await?;
//! agent.close().await;
//! # Ok(()) }
//! ```
//!
//! # What the library sees to
//!
//! - **Capabilities cannot lie.** Yours come from what you register. A call that the agent did not
//!   advertise fails with [`ErrorKind::Unsupported`] and never reaches the wire.
//! - **Order.** Updates arrive one at a time in the order of the wire, and a turn ends after its
//!   last. Those that beat the answer to `session/new` are held until it comes.
//! - **Cancels are never lost.** [`Session::cancel`] cannot pass its prompt, and answers the turn's
//!   open and later questions. Dropping a [`Turn`] cancels it.
//! - **No agent outlives the app,** nor does anything that it has started: see [`Process`].
//! - **Sessions outlive the agent.** After a crash, the next prompt restarts it and restores the
//!   session with its mode and options, or fails and says why.
//! - **Every call ends,** with an [`Error`] that a user can act on, and queues have [`Limits`].
//!
//! # Parts to take or leave
//!
//! [`AgentEntry`] describes an agent as data, [`LocalFiles`] and [`LocalTerminals`] serve it from
//! this machine, and [`Conversation`] folds its updates into what a UI shows. The default
//! features `local-files` and `agent-list` hold [`LocalFiles`], and [`AgentList`] with
//! [`AgentRegistry`]. The feature `attachments` adds `Attachment`, and `policy` `PermissionPolicy`.

mod app;
#[cfg(feature = "attachments")]
mod attachment;
mod connection;
mod connector;
mod conversation;
mod defaults;
mod entry;
mod error;
mod events;
#[cfg(any(feature = "agent-list", feature = "policy"))]
mod jsonc;
mod limits;
mod local;
#[cfg(feature = "policy")]
mod policy;
mod serve;
mod session;

pub use acp_peer::{Direction, Limits as PeerLimits, Transport};
#[doc(hidden)]
pub use acp_process::Signal;
pub use acp_process::{Process, ProcessExit, ProcessOptions, ProcessStdin, ProcessStdout};
pub use acp_types::{
    ErrorCode, Notification, Request, RpcError, UnknownFields, UnknownValue, UnknownVariant, v1,
};
pub use async_trait::async_trait;
pub use serde_json;

pub use app::setup::SessionSetup;
#[cfg(feature = "attachments")]
pub use attachment::Attachment;
pub use connection::AgentConnection;
pub use connection::gate::Capability;
pub use connector::Connector;
pub use connector::launch::AgentCommand;
pub use conversation::{
    Author, CompactionItem, Conversation, ConversationChange, ConversationItem, MessageItem,
    SessionMessageItem, SubagentItem, ToolCallItem,
};
pub use entry::{AgentEntry, EntryError};
#[cfg(feature = "agent-list")]
pub use entry::{AgentList, AgentRegistry, RegistryAgent, RegistryBinary};
pub use error::{Error, ErrorKind, Result};
pub use events::{Answers, Event, EventSender, Events, QuestionId, events};
pub use limits::Limits;
#[cfg(feature = "local-files")]
pub use local::LocalFiles;
pub use local::LocalTerminals;
#[cfg(feature = "policy")]
pub use policy::{PermissionPolicy, PolicyError};
pub use serve::client::Client;
pub use serve::context::{Context, ContextKey};
pub use serve::elicitation::Elicitations;
pub use serve::files::FileSystem;
pub use serve::terminals::Terminals;
pub use session::Session;
pub use session::setup::SkippedMcpServer;
pub use session::subagent::Subagent;
pub use session::turn::{Prompt, Turn};
