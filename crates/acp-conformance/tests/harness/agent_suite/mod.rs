//! The agent suite, run on agents that are sound, unusual, broken and hostile.

mod command;
mod fixtures;
mod hostile;
mod model;
mod mutations;
mod safety;
mod shim;
mod single_fault;
mod situations;
mod unusual;
mod version_2;

pub(crate) use mutations::mutated;
