//! The agent suite, run on agents that are sound, unusual, broken and hostile.

mod command;
mod fixtures;
mod hostile;
mod mutations;
mod safety;
mod shim;
mod single_fault;
mod unusual;

pub(crate) use mutations::mutated;
