//! `terminal/*` by child processes.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use acp_process::terminal::{Listener, Status, Terminal};
use acp_types::{ErrorCode, RpcError, v1};
use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::launch;
use crate::{Context, ContextKey, Terminals};

type Sandbox = Box<dyn Fn(&Context, Command) -> io::Result<Command> + Send + Sync>;
type OutputListener = Arc<dyn Fn(&Context, &v1::TerminalId, &str) + Send + Sync>;
type Table = HashMap<(ContextKey, v1::TerminalId), Terminal>;

/// Runs an agent's commands as child processes of the app.
///
/// **There is no sandbox** unless you give one to [`sandbox`](Self::sandbox). A command must start
/// inside the session's folders, but from there it can do whatever the user can, with the app's
/// environment.
///
/// `command` is a program, found as a shell would find it, and `args` reach it untouched. Some
/// agents put a whole shell line in `command`. So if there are no `args`, no program has that very
/// name, and it holds a space or shell punctuation or is a word such as `dir`, a shell runs it:
/// the user's `SHELL` if that is POSIX-like, such as bash or zsh, or else `/bin/sh`, and `cmd /c`
/// on Windows.
///
/// A command gets no input and no terminal, not even the app's: on Unix it leads a session of its
/// own, so a password prompt on `/dev/tty` fails. Its stdout and stderr are captured as one. Its
/// whole tree ends, by `SIGTERM` and two seconds later `SIGKILL`, on kill, on release, when the
/// session or the connection ends, and when the app does. [`Process`](crate::Process)
/// says what belongs to a tree.
///
/// ```
/// use std::process::Command;
///
/// let terminals = acp_client::LocalTerminals::new().sandbox(|_cx, command| {
///     let mut jailed = Command::new("firejail");
///     jailed.args(["--quiet", "--net=none"]);
///     // Inside the jail, so that the agent's variables cannot steer the jailer.
///     jailed.args(["--", "env", "--"]);
///     for (name, value) in command.get_envs() {
///         jailed.arg([name, value.unwrap_or_default()].join("=".as_ref()));
///     }
///     jailed.arg(command.get_program()).args(command.get_args());
///     jailed.current_dir(command.get_current_dir().expect("always set"));
///     Ok(jailed)
/// });
/// ```
pub struct LocalTerminals {
    table: Mutex<Table>,
    slots: Arc<Semaphore>,
    max_terminals: u16,
    max_output: usize,
    sandbox: Option<Sandbox>,
    on_output: Option<OutputListener>,
}

impl LocalTerminals {
    /// Up to 64 terminals at a time, each keeping up to 4 MiB of output.
    pub fn new() -> Self {
        Self {
            table: Mutex::default(),
            slots: Arc::new(Semaphore::new(0)),
            max_terminals: 0,
            max_output: 4 * 1024 * 1024,
            sandbox: None,
            on_output: None,
        }
        .max_terminals(64)
    }

    /// Sets how many terminals may be unreleased at once, over all sessions. One more is refused.
    #[must_use]
    pub fn max_terminals(mut self, count: u16) -> Self {
        self.slots = Arc::new(Semaphore::new(count.into()));
        self.max_terminals = count;
        self
    }

    /// Sets the most bytes of output that a terminal keeps, if the agent gives no limit or a higher
    /// one. The oldest go first.
    #[must_use]
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.max_output = bytes;
        self
    }

    /// Has `wrap` turn each command into the one that is really run, or refuse it with an error,
    /// whose text the agent gets.
    ///
    /// The command comes with its program, arguments, the agent's variables and its working
    /// directory. A new command inherits none of these, so carry over what it needs.
    #[must_use]
    pub fn sandbox(
        mut self,
        wrap: impl Fn(&Context, Command) -> io::Result<Command> + Send + Sync + 'static,
    ) -> Self {
        self.sandbox = Some(Box::new(wrap));
        self
    }

    /// Calls `listener` with each piece of output as it arrives, so that a UI can show a terminal
    /// that a tool call embeds, also after its release.
    ///
    /// It must not block. The text may hold terminal control sequences.
    #[must_use]
    pub fn on_output(
        mut self,
        listener: impl Fn(&Context, &v1::TerminalId, &str) + Send + Sync + 'static,
    ) -> Self {
        self.on_output = Some(Arc::new(listener));
        self
    }

    /// Releases every terminal, and waits until all their processes have gone.
    ///
    /// They end without this too. Register an `Arc` of these terminals and call it before the app
    /// exits, if nothing may still be running at that moment.
    pub async fn close(&self) {
        self.lock().clear();
        let _ = self.slots.acquire_many(self.max_terminals.into()).await;
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(
        &self,
        cx: &Context,
        id: v1::TerminalId,
        action: impl FnOnce(&mut Terminal) -> T,
    ) -> Result<T, RpcError> {
        let mut table = self.lock();
        let terminal = table.get_mut(&(cx.key(), id)).ok_or_else(unknown)?;
        Ok(action(terminal))
    }
}

/// Passes on to the app what one terminal does.
struct Watcher {
    cx: Context,
    id: v1::TerminalId,
    on_output: Option<OutputListener>,
    /// Free once the terminal is released and its tree has gone.
    _slot: OwnedSemaphorePermit,
}

impl Listener for Watcher {
    fn output(&self, text: &str) {
        self.cx.report_terminal_output(&self.id, text);
        if let Some(listener) = &self.on_output {
            // A fault in the app's display must not take the command with it.
            let _ = catch_unwind(AssertUnwindSafe(|| listener(&self.cx, &self.id, text)));
        }
    }

    fn exited(&self, status: &Status) {
        self.cx
            .report_terminal_exit(&self.id, exit_status(status.clone()));
    }
}

/// Random, since a conversation that names a terminal can be saved and outlive the app.
fn fresh_id() -> v1::TerminalId {
    v1::TerminalId::new(format!("terminal-{:016x}", RandomState::new().hash_one(())))
}

fn exit_status(status: Status) -> v1::TerminalExitStatus {
    let mut wire = v1::TerminalExitStatus::new();
    (wire.exit_code, wire.signal) = (status.code, status.signal);
    wire
}

fn unknown() -> RpcError {
    let message = "This session has no such terminal.";
    RpcError::new(ErrorCode::RESOURCE_NOT_FOUND, message)
}

fn not_started(error: io::Error) -> RpcError {
    let code = match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorCode::RESOURCE_NOT_FOUND,
        io::ErrorKind::InvalidInput
        | io::ErrorKind::InvalidFilename
        | io::ErrorKind::ArgumentListTooLong => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    RpcError::new(code, format!("The command was not run: {error}."))
}

#[async_trait]
impl Terminals for LocalTerminals {
    async fn create_terminal(
        &self,
        cx: Context,
        request: v1::CreateTerminalRequest,
    ) -> Result<v1::CreateTerminalResponse, RpcError> {
        let slot = self.slots.clone().try_acquire_owned().map_err(|_| {
            let limit = self.max_terminals;
            let message = format!("The limit of {limit} terminals is reached; release one first.");
            RpcError::new(ErrorCode::INTERNAL_ERROR, message)
        })?;
        let mut command = launch::command(&cx, &request)?;
        if let Some(wrap) = &self.sandbox {
            command = wrap(&cx, command).map_err(not_started)?;
        }

        let id = fresh_id();
        let wanted = request.output_byte_limit.and_then(|n| n.try_into().ok());
        let limit = self.max_output.min(wanted.unwrap_or(usize::MAX));
        let watcher = Watcher {
            cx: cx.clone(),
            id: id.clone(),
            on_output: self.on_output.clone(),
            _slot: slot,
        };
        let terminal = Terminal::spawn(command, limit, watcher).map_err(not_started)?;

        // Under the lock, either this sees the session's end or `session_ended` sees the terminal.
        let mut table = self.lock();
        if cx.is_ended() {
            let message = "The session has ended.";
            return Err(RpcError::new(ErrorCode::RESOURCE_NOT_FOUND, message));
        }
        table.insert((cx.key(), id.clone()), terminal);
        Ok(v1::CreateTerminalResponse::new(id))
    }

    async fn terminal_output(
        &self,
        cx: Context,
        request: v1::TerminalOutputRequest,
    ) -> Result<v1::TerminalOutputResponse, RpcError> {
        self.with(&cx, request.terminal_id, |terminal| {
            // The status is read first: once there is one, the output is complete.
            let status = terminal.status();
            let (text, truncated) = terminal.output();
            let mut response = v1::TerminalOutputResponse::new(text, truncated);
            response.exit_status = status.map(exit_status);
            response
        })
    }

    async fn wait_for_terminal_exit(
        &self,
        cx: Context,
        request: v1::WaitForTerminalExitRequest,
    ) -> Result<v1::WaitForTerminalExitResponse, RpcError> {
        let exited = self.with(&cx, request.terminal_id, |terminal| terminal.exited())?;
        Ok(exit_status(exited.await).into())
    }

    async fn kill_terminal(
        &self,
        cx: Context,
        request: v1::KillTerminalRequest,
    ) -> Result<v1::KillTerminalResponse, RpcError> {
        self.with(&cx, request.terminal_id, Terminal::kill)?.await;
        Ok(v1::KillTerminalResponse::new())
    }

    async fn release_terminal(
        &self,
        cx: Context,
        request: v1::ReleaseTerminalRequest,
    ) -> Result<v1::ReleaseTerminalResponse, RpcError> {
        let terminal = self.lock().remove(&(cx.key(), request.terminal_id));
        terminal.ok_or_else(unknown)?.kill().await;
        Ok(v1::ReleaseTerminalResponse::new())
    }

    fn session_ended(&self, cx: &Context) {
        self.lock().retain(|(key, _), _| *key != cx.key());
    }
}

impl Default for LocalTerminals {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for LocalTerminals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalTerminals")
            .field("max_terminals", &self.max_terminals)
            .field("max_output", &self.max_output)
            .field("sandboxed", &self.sandbox.is_some())
            .finish_non_exhaustive()
    }
}
