//! What the app implements, and the calls into it.

pub(crate) mod setup;
