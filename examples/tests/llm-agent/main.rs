//! Runs `llm-agent` as an editor would, against scripted servers on loopback.

#[cfg(feature = "app-tools")]
mod app_tools;
mod dialects;
mod editor;
mod failures;
mod history;
mod mcp;
mod server;
mod sessions;
mod streaming;
mod strict;
mod tools;
