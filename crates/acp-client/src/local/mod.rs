//! Files and terminals served from this machine.

mod files;
mod folders;
mod launch;
mod terminal;
mod terminals;

pub use files::LocalFiles;
pub use terminals::LocalTerminals;
