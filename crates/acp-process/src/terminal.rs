//! A command with no input, whose output is captured: what `acp-client`'s `LocalTerminals` runs.
//!
//! This module serves that crate, which pins this one's version. It is no part of the public API.

use std::fmt;
use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStdout};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::lock;
use crate::pipes::OutputPipe;
use crate::text_tail::TextTail;
use crate::tree::{self, Tree};

/// A command that has a shell run `line` as it stands.
pub fn shell(line: &str) -> Command {
    tree::shell(line)
}

/// How a command ended. Both are `None` if that is unknown.
#[derive(Debug, Clone, Default)]
pub struct Status {
    pub code: Option<u32>,
    /// A name such as `SIGKILL`, or else a number.
    pub signal: Option<String>,
}

/// Hears of a terminal as it runs. It is dropped once both the handle and the tree have gone.
pub trait Listener: Send + Sync + 'static {
    fn output(&self, text: &str);

    /// Follows all that the command wrote. What it left in the background may write more.
    fn exited(&self, status: &Status);
}

/// Dropping it ends the command's tree.
pub struct Terminal {
    output: Arc<Output>,
    /// Dropped to end the tree.
    keep_running: Option<oneshot::Sender<()>>,
    /// Closes once the tree has gone.
    status: watch::Receiver<Option<Status>>,
}

struct Output {
    tail: Mutex<TextTail>,
    listener: Box<dyn Listener>,
}

impl Terminal {
    /// Starts `command`, and keeps the last `limit` bytes of its stdout and stderr.
    pub fn spawn(mut command: Command, limit: usize, listener: impl Listener) -> io::Result<Self> {
        let mut command = tree::launcher(&mut command).unwrap_or(command);
        // One pipe for both streams keeps them in the order in which they were written.
        let (reader, writer) = io::pipe()?;
        let reader = tree::async_pipe(reader)?;
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let (child, tree) = Tree::spawn(&mut command, Duration::ZERO)?;

        let output = Arc::new(Output {
            tail: Mutex::new(TextTail::new(limit)),
            listener: Box::new(listener),
        });
        let (keep_running, stop) = oneshot::channel();
        let (report, status) = watch::channel(None);
        crate::start_task(Box::pin(supervise(
            child,
            tree,
            reader,
            output.clone(),
            stop,
            report,
        )));
        Ok(Self {
            output,
            keep_running: Some(keep_running),
            status,
        })
    }

    /// Once there is a status, the output is complete.
    pub fn status(&self) -> Option<Status> {
        self.status.borrow().clone()
    }

    /// The output that is kept, and whether some was cut from its front.
    pub fn output(&self) -> (String, bool) {
        let tail = lock(&self.output.tail);
        (tail.text().to_owned(), tail.is_truncated())
    }

    pub fn exited(&self) -> impl Future<Output = Status> + use<> {
        let mut status = self.status.clone();
        async move {
            let _ = status.wait_for(Option::is_some).await;
            status.borrow().clone().unwrap_or_default()
        }
    }

    /// Starts to end the tree. The future resolves when it has gone.
    pub fn kill(&mut self) -> impl Future<Output = ()> + use<> {
        self.keep_running = None;
        let mut status = self.status.clone();
        async move { while status.changed().await.is_ok() {} }
    }
}

impl fmt::Debug for Terminal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Terminal").finish_non_exhaustive()
    }
}

impl Output {
    async fn capture(&self, mut pipe: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 16 * 1024];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            let text = lock(&self.tail).push(&buffer[..length]);
            self.listener.output(&text);
        }
        lock(&self.tail).finish();
    }
}

async fn supervise(
    child: Child,
    mut tree: Tree,
    pipe: ChildStdout,
    output: Arc<Output>,
    stop: oneshot::Receiver<()>,
    report: watch::Sender<Option<Status>>,
) {
    let (tell_pipe, pipe_exited) = oneshot::channel();
    let (tell_tree, exited) = oneshot::channel::<()>();
    let (tell_reaper, tree_ended) = oneshot::channel();
    let mut background = JoinSet::new();
    let run = async {
        let mut pipe = OutputPipe::new(pipe, pipe_exited);
        let reap = async {
            let status = tree::reap(child, tree_ended).await;
            drop((tell_pipe, tell_tree));
            status
        };
        let (status, ()) = tokio::join!(reap, output.capture(&mut pipe));
        let status = status.map(exit_status).unwrap_or_default();
        output.listener.exited(&status);
        report.send_replace(Some(status));
        // What the command left running in the background lasts until the kill or the release.
        // It gets a clone, since the pipe can close, and drop the listener, before the tree has gone.
        let output = output.clone();
        background.spawn(async move { output.capture(pipe.into_inner()).await });
    };
    let end_tree = async {
        let vacated = async {
            tree.follow_until(exited).await;
            tree.vacated().await;
        };
        tokio::select! {
            _ = stop => {}
            () = vacated => {}
        }
        tree.terminate().await;
        tree.kill().await;
        drop(tell_reaper);
    };
    tokio::join!(run, end_tree);
    background.shutdown().await;
}

fn exit_status(status: ExitStatus) -> Status {
    let name = |number| tree::signal_name(number).map_or_else(|| number.to_string(), Into::into);
    Status {
        // Windows codes are unsigned, and the standard library hands them over as `i32`.
        code: status.code().map(i32::cast_unsigned),
        signal: tree::fatal_signal(status).map(name),
    }
}
