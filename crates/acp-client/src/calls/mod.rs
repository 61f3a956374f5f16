//! The calls to the agent that change the table: each from its request to its answer.

pub(crate) mod close;
pub(crate) mod open;
pub(crate) mod restore;
pub(crate) mod set;
pub(crate) mod start;
