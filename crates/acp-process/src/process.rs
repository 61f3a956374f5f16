//! The handle to a program with which the app talks through pipes.

use std::fmt;
use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};

use crate::exit::{ProcessExit, Signal};
use crate::pipes::{OutputPipe, ProcessStdin, ProcessStdout};
use crate::start_task;
use crate::stderr::{self, LineListener, StderrTail};
use crate::supervisor::{Order, Progress, Supervisor};
use crate::tree::{self, Tree};

/// How a [`Process`] is watched and ended.
#[derive(Clone)]
pub struct ProcessOptions {
    grace: Duration,
    on_stderr: Option<LineListener>,
}

impl ProcessOptions {
    /// Three seconds of grace, and nobody listening to stderr.
    pub fn new() -> Self {
        Self {
            grace: Duration::from_secs(3),
            on_stderr: None,
        }
    }

    /// Sets how long the program has to save and exit once its input has closed.
    ///
    /// An agent that exits sooner costs only the time that it took.
    #[must_use]
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Calls `listener` with each line of the program's stderr, without its line ending.
    ///
    /// A line longer than 64 KiB comes in pieces. The listener runs on the runtime, so it must not
    /// block. The text is the program's own: it may hold secrets and terminal control sequences.
    #[must_use]
    pub fn on_stderr(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_stderr = Some(Arc::new(listener));
        self
    }
}

impl Default for ProcessOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ProcessOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessOptions")
            .field("grace", &self.grace)
            .finish_non_exhaustive()
    }
}

/// A running program and everything that it starts, with no knowledge of the protocol.
///
/// The whole tree ends on [`close`](Self::close), when this handle is dropped, and when the
/// program itself exits. If the app goes first, by a panic, Ctrl-C or `kill -9`, a small `/bin/sh`
/// watchdog ends the tree by the same steps. On Windows a job object ends it, with no grace.
///
/// The program has no terminal, not even the app's, so a password prompt on `/dev/tty` fails at
/// once. In the background of the app's terminal, that prompt would stop the tree for good.
///
/// On Unix the tree is the program's process group. On Linux it also takes in any group that a
/// descendant has made: one thread, shared by all trees, looks for them every second. A daemon
/// that leaves both its group and its parent between two looks survives. So does a process that
/// the app may not signal: the wait for it is given up, and its status is unknown.
///
/// ```
/// # #[cfg(not(unix))] fn main() {}
/// # #[cfg(unix)]
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// use acp_process::{Process, ProcessOptions};
/// use tokio::io::{AsyncReadExt, AsyncWriteExt};
///
/// let mut cat = std::process::Command::new("cat");
/// let (process, mut stdin, mut stdout) = Process::spawn(&mut cat, ProcessOptions::new())?;
/// stdin.write_all(b"hello").await?;
/// assert!(process.close().await.success());
///
/// let mut echo = String::new();
/// stdout.read_to_string(&mut echo).await?;
/// assert_eq!(echo, "hello");
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Process {
    id: u32,
    tail: StderrTail,
    orders: watch::Sender<Order>,
    progress: watch::Receiver<Progress>,
}

impl Process {
    /// Starts `command` with pipes in place of its three standard streams. It can be spawned again.
    ///
    /// On Windows a name such as `npx` also finds its `.cmd` or `.bat` launcher.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::NotFound`] if there is no such command, [`io::ErrorKind::NotADirectory`]
    /// if its working directory is missing, or whatever else the system reports.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    pub fn spawn(
        command: &mut Command,
        options: ProcessOptions,
    ) -> io::Result<(Self, ProcessStdin, ProcessStdout)> {
        let mut launcher = tree::launcher(command);
        let command = launcher.as_mut().unwrap_or(command);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (mut child, tree) = Tree::spawn(command, options.grace)?;
        let (Some(id), Some(stdin), Some(stdout), Some(stderr)) = (
            child.id(),
            child.stdin.take(),
            child.stdout.take(),
            child.stderr.take(),
        ) else {
            unreachable!("a child that was never awaited has its id and its pipes");
        };
        tracing::debug!(pid = id, "process started");

        let (stdout_exit, stdout_exited) = oneshot::channel();
        let (stderr_exit, stderr_exited) = oneshot::channel();
        let (abandon_stdout, abandoned_stdout) = oneshot::channel();
        let (orders, orders_rx) = watch::channel(Order::Run);
        let (progress_tx, progress) = watch::channel(Progress::default());
        let stdin = ProcessStdin::new(stdin);
        let tail = StderrTail::default();
        let stderr = OutputPipe::new(stderr, stderr_exited);
        let (hand_back, drained) = oneshot::channel();
        let drain = stderr::drain(stderr, tail.clone(), options.on_stderr);
        start_task(Box::pin(async { drop(hand_back.send(drain.await)) }));
        let supervisor = Supervisor {
            child,
            tree,
            grace: options.grace,
            stdin: stdin.closer(),
            stderr: drained,
            tail: tail.clone(),
            pipes: [stdout_exit, stderr_exit],
            abandoned_stdout,
            orders: orders_rx,
            progress: progress_tx,
        };
        start_task(Box::pin(supervisor.run()));

        let process = Self {
            id,
            tail,
            orders,
            progress,
        };
        let stdout = ProcessStdout::new(OutputPipe::new(stdout, stdout_exited), abandon_stdout);
        Ok((process, stdin, stdout))
    }

    /// The system's id for the process.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The last 8 KiB that the process has written to stderr so far.
    pub fn stderr_tail(&self) -> String {
        self.tail.text()
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit(&self) -> Option<ProcessExit> {
        self.progress.borrow().exit.clone()
    }

    /// Waits until the process has exited and its stderr has been read.
    ///
    /// The future neither ends the process nor keeps it alive.
    pub fn wait(&self) -> impl Future<Output = ProcessExit> + Send + use<> {
        self.exit_once(|progress| progress.exit.is_some())
    }

    /// Closes the process's input, waits for the grace period, sends the tree `SIGTERM`, waits two
    /// seconds more, and sends it `SIGKILL`. Each wait ends as soon as there is nothing to wait for.
    ///
    /// The steps start at the call. The future resolves when the whole tree has gone.
    pub fn close(&self) -> impl Future<Output = ProcessExit> + Send + use<> {
        self.order(Order::Shutdown)
    }

    /// Kills the whole tree at the call. The future resolves when it has gone.
    pub fn kill(&self) -> impl Future<Output = ProcessExit> + Send + use<> {
        self.order(Order::Kill)
    }

    /// Sends `signal` to the process alone. After its exit this does nothing.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::Unsupported`] on Windows, or the system's refusal.
    #[doc(hidden)]
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        if self.progress.borrow().reaped {
            // The id may belong to a stranger by now.
            return Ok(());
        }
        tree::signal_process(self.id, signal)
    }

    fn order(&self, order: Order) -> impl Future<Output = ProcessExit> + Send + use<> {
        self.orders
            .send_modify(|current| *current = order.max(*current));
        self.exit_once(|progress| progress.tree_ended)
    }

    fn exit_once(
        &self,
        reached: fn(&Progress) -> bool,
    ) -> impl Future<Output = ProcessExit> + Send + use<> {
        let mut progress = self.progress.clone();
        let tail = self.tail.clone();
        async move {
            // The supervisor leaves early only with its runtime, and then nobody learns the status.
            let _ = progress.wait_for(reached).await;
            let exit = progress.borrow().exit.clone();
            exit.unwrap_or_else(|| ProcessExit::new(None, tail.text()))
        }
    }
}
