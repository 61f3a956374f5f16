//! Files and terminals served from this machine.

#[cfg(feature = "local-files")]
mod files;
pub(crate) mod folders;
mod launch;
#[cfg(feature = "local-files")]
mod rewrite;
mod terminals;

#[cfg(feature = "local-files")]
pub use files::LocalFiles;
pub use terminals::LocalTerminals;
