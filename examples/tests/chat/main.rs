//! `acp-chat` as a user runs it.

#[cfg(unix)]
mod interactive;
#[cfg(unix)]
mod one_shot;
#[cfg(unix)]
mod processes;
mod remote;
#[cfg(unix)]
mod stage;
