//! Child processes that never outlive the app.
//!
//! A [`Process`] is a program together with everything that it starts. The whole tree ends when
//! you close or drop the handle, when the program exits, and when your app does, even by
//! `kill -9`. [`resolve`] finds a program as a shell would, so that `npx` means `npx.cmd` on
//! Windows.
//!
//! ```no_run
//! use acp_process::{Process, ProcessOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let mut command = std::process::Command::new("npx");
//! command.args(["-y", "some-server"]);
//! let options = ProcessOptions::new().on_stderr(|line| eprintln!("{}", line.escape_debug()));
//! let (process, stdin, stdout) = Process::spawn(&mut command, options)?;
//! // Talk to it through `stdin` and `stdout`.
//! println!("it ended with {}", process.close().await);
//! # Ok(()) }
//! ```
//!
//! This crate knows nothing of the Agent Client Protocol. `acp-client` re-exports its types.

mod exit;
mod pipes;
mod process;
mod resolve;
mod stderr;
mod supervisor;
#[doc(hidden)]
pub mod terminal;
mod text_tail;
mod tree;

pub use exit::ProcessExit;
#[doc(hidden)]
pub use exit::Signal;
pub use pipes::{ProcessStdin, ProcessStdout};
pub use process::{Process, ProcessOptions};
#[doc(hidden)]
pub use resolve::duplicate;
pub use resolve::resolve;

/// Every task has this one type, since the runtime's code is compiled again for each.
fn start_task(task: std::pin::Pin<Box<dyn Future<Output = ()> + Send>>) {
    tokio::spawn(task);
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
