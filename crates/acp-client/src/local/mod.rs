//! Files and terminals served from this machine.

#[cfg(feature = "local-files")]
mod files;
mod folders;
mod launch;
mod terminals;

#[cfg(feature = "local-files")]
pub use files::LocalFiles;
pub use terminals::LocalTerminals;
