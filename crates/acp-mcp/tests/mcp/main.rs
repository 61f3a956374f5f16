//! Both halves of the crate, against each other and against scripted servers on loopback.

mod app;
mod guards;
mod rig;
mod servers;
#[cfg(unix)]
mod stdio;
