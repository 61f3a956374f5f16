//! One running command and its output.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use acp_types::v1;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};
use tokio::task::JoinSet;

use crate::process::tree::{self, Tree, Tty};
use crate::process::{OutputPipe, TextTail};

/// Dropping it ends the command's tree.
pub(super) struct Terminal {
    output: Arc<Output>,
    /// Dropped to end the tree.
    keep_running: Option<oneshot::Sender<()>>,
    /// Closes once the tree has gone.
    status: watch::Receiver<Option<v1::TerminalExitStatus>>,
}

/// Shared by the handle and the task, so the slot is free only when both have gone.
pub(super) struct Output {
    pub(super) tail: Mutex<TextTail>,
    pub(super) listener: Box<dyn Fn(&str) + Send + Sync>,
    pub(super) _slot: OwnedSemaphorePermit,
}

impl Terminal {
    pub(super) fn spawn(mut command: Command, output: Output) -> io::Result<Self> {
        // One pipe for both streams keeps them in the order in which they were written.
        let (reader, writer) = io::pipe()?;
        let reader = tree::async_pipe(reader)?;
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let (child, tree) = Tree::spawn(&mut command, Duration::ZERO, Tty::Detach)?;

        let output = Arc::new(output);
        let (keep_running, stop) = oneshot::channel();
        let (report, status) = watch::channel(None);
        tokio::spawn(supervise(child, tree, reader, output.clone(), stop, report));
        Ok(Self {
            output,
            keep_running: Some(keep_running),
            status,
        })
    }

    pub(super) fn output(&self) -> v1::TerminalOutputResponse {
        // The status is read first: once there is one, the output is complete.
        let status = self.status.borrow().clone();
        let tail = self.output.lock();
        let mut response = v1::TerminalOutputResponse::new(tail.text(), tail.is_truncated());
        response.exit_status = status;
        response
    }

    pub(super) fn exited(&self) -> impl Future<Output = v1::TerminalExitStatus> + use<> {
        let mut status = self.status.clone();
        async move {
            let _ = status.wait_for(Option::is_some).await;
            status.borrow().clone().unwrap_or_default()
        }
    }

    /// Starts to end the tree. The future resolves when it has gone.
    pub(super) fn kill(&mut self) -> impl Future<Output = ()> + use<> {
        self.keep_running = None;
        let mut status = self.status.clone();
        async move { while status.changed().await.is_ok() {} }
    }
}

impl Output {
    fn lock(&self) -> MutexGuard<'_, TextTail> {
        self.tail.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn capture(&self, mut pipe: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 16 * 1024];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            let text = self.lock().push(&buffer[..length]);
            (self.listener)(&text);
        }
        self.lock().finish();
    }
}

async fn supervise(
    child: Child,
    mut tree: Tree,
    pipe: ChildStdout,
    output: Arc<Output>,
    stop: oneshot::Receiver<()>,
    report: watch::Sender<Option<v1::TerminalExitStatus>>,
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
        report.send_replace(Some(status.map(exit_status).unwrap_or_default()));
        // What the command left running in the background lasts until the kill or the release.
        // It gets a clone, since the pipe can close, and free the slot, before the tree has gone.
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

fn exit_status(status: ExitStatus) -> v1::TerminalExitStatus {
    let mut wire = v1::TerminalExitStatus::new();
    // Windows codes are unsigned, and the standard library hands them over as `i32`.
    wire.exit_code = status.code().map(i32::cast_unsigned);
    wire.signal = tree::fatal_signal(status)
        .map(|number| tree::signal_name(number).map_or_else(|| number.to_string(), Into::into));
    wire
}
