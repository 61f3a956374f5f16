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
//! this machine, and a [`Model`] folds the events of all agents into what a UI shows. The default
//! features `local-files` and `agent-list` hold [`LocalFiles`], and [`AgentList`] with
//! [`AgentRegistry`]. The feature `attachments` adds `Attachment`, `policy` `PermissionPolicy`,
//! and `schemars` the `JsonSchema` of events and the model.

mod app;
#[cfg(feature = "attachments")]
mod attachment;
mod calls;
mod connection;
mod connector;
mod context;
mod conversation;
mod entry;
mod error;
mod event;
mod events;
mod gate;
mod handle;
#[cfg(any(feature = "agent-list", feature = "policy"))]
mod jsonc;
mod limits;
mod local;
mod model;
#[cfg(feature = "policy")]
mod policy;
mod prompt;
mod run;
mod scope;
mod serve;
mod sync;
mod table;
mod tail;

pub use acp_peer::{Direction, Limits as PeerLimits, Transport};
#[doc(hidden)]
pub use acp_process::Signal;
pub use acp_process::{Process, ProcessExit, ProcessOptions, ProcessStdin, ProcessStdout};
pub use acp_types::{
    ErrorCode, Notification, Request, RpcError, UnknownFields, UnknownValue, UnknownVariant, v1,
};
pub use async_trait::async_trait;
pub use serde_json;

pub use app::client::Client;
pub use app::elicitations::Elicitations;
pub use app::files::FileSystem;
pub use app::setup::SessionSetup;
pub use app::terminals::Terminals;
#[cfg(feature = "attachments")]
pub use attachment::Attachment;
pub use connector::Connector;
pub use context::Context;
pub use conversation::{
    Author, CompactionItem, Conversation, ConversationChange, ConversationItem, LinkState,
    MessageItem, RunningTurn, SessionMessageItem, SubagentItem, TerminalItem, ToolCallItem,
};
pub use entry::{AgentEntry, EntryError};
#[cfg(feature = "agent-list")]
pub use entry::{AgentList, AgentRegistry, RegistryAgent, RegistryBinary};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, QuestionId, Reopened};
pub use events::{Answers, EventSender, Events, events};
pub use gate::Capability;
pub use handle::agent::AgentConnection;
pub use handle::session::Session;
pub use handle::subagent::Subagent;
pub use handle::turn::Turn;
pub use limits::Limits;
#[cfg(feature = "local-files")]
pub use local::LocalFiles;
pub use local::LocalTerminals;
pub use model::{AgentState, Model, ModelChange, Question};
#[cfg(feature = "policy")]
pub use policy::{PermissionPolicy, PolicyError};
pub use prompt::Prompt;
pub use run::launch::AgentCommand;
pub use scope::ContextKey;
pub use table::setup::SkippedMcpServer;
