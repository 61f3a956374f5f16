//! Every stable message of protocol version 1, under the names of the official schema.

mod agent_capabilities;
mod auth;
mod cancel;
mod client_capabilities;
mod command;
mod compaction;
mod config;
mod content;
mod elicitation;
mod elicitation_check;
mod elicitation_schema;
mod fs;
mod initialize;
mod mcp;
mod message;
mod mode;
mod permission;
mod plan;
mod prompt;
mod session;
mod slips;
mod subagent;
mod terminal;
mod tool_call;
mod update;

pub use agent_capabilities::*;
pub use auth::*;
pub use cancel::*;
pub use client_capabilities::*;
pub use command::*;
pub use compaction::*;
pub use config::*;
pub use content::*;
pub use elicitation::*;
#[doc(hidden)]
pub use elicitation_check::Misfit;
pub use elicitation_schema::*;
pub use fs::*;
pub use initialize::*;
pub use mcp::*;
pub use message::*;
pub use mode::*;
pub use permission::*;
pub use plan::*;
pub use prompt::*;
pub use session::*;
pub use subagent::*;
pub use terminal::*;
pub use tool_call::*;
pub use update::*;

#[doc(no_inline)]
pub use crate::{Meta, Patch, ProtocolVersion};
