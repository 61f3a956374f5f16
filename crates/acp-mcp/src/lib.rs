//! The Model Context Protocol (MCP), as both ends of the Agent Client Protocol need it.
//!
//! | You write | Use | Feature |
//! | --- | --- | --- |
//! | An app that drives agents | `AppTools` offers your own functions to each session, by the best way that its agent has | `app` |
//! | An agent | `McpServers` connects a session's `mcpServers`, and lists and calls their tools | `agent`, and `tls` for `https` |
//!
//! `app` and `agent` are on by default; turn off the one that you do not need. Both halves speak
//! MCP 2026-07-28 and the revisions before it. They are built on `rmcp`, which shows in no
//! signature. At the level `trace`, `rmcp` logs whole messages, so keep that level off for it.

#[cfg(feature = "agent")]
mod agent;
#[cfg(feature = "app")]
mod app;
#[cfg(any(feature = "agent", feature = "app"))]
mod message;
#[cfg(any(feature = "agent", feature = "app"))]
mod output;

#[cfg(feature = "agent")]
pub use agent::{McpFailure, McpOptions, McpServers, McpTool};
#[cfg(feature = "app")]
pub use app::{AppTools, Caller, OfferStatus, ToolResult, Way, run_relay_if_asked};
#[cfg(any(feature = "agent", feature = "app"))]
pub use output::ToolOutput;

/// No lock here guards anything that a panic could leave half changed.
#[cfg(any(feature = "agent", feature = "app"))]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
