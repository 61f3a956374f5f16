//! Drive any agent that speaks the Agent Client Protocol.

mod process;
pub use process::*;

mod entry;
pub use entry::*;

mod local;
pub use local::*;

mod conversation;
pub use conversation::*;
