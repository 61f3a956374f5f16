//! What the app implements and registers, and the order of the calls into it.

pub(crate) mod client;
pub(crate) mod elicitations;
pub(crate) mod files;
pub(crate) mod form;
pub(crate) mod order;
pub(crate) mod permission;
pub(crate) mod registered;
pub(crate) mod setup;
pub(crate) mod terminals;
