//! `acp-chat` as a user runs it.
#![cfg(unix)]

mod interactive;
mod one_shot;
mod processes;
mod stage;
