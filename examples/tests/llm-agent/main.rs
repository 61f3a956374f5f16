//! Runs `llm-agent` as an editor would, against scripted servers on loopback.

mod editor;
mod failures;
mod mcp;
mod server;
mod sessions;
mod streaming;
mod tools;
