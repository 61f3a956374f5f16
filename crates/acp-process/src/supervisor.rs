//! The task that reaps one process and ends its tree.
//!
//! If the task is dropped with its runtime, the [`Tree`] hands the job to its watchdog.

use std::time::Duration;

use tokio::io::AsyncRead;
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use crate::exit::ProcessExit;
use crate::pipes::StdinCloser;
use crate::stderr::StderrTail;
use crate::tree::{self, Tree};

/// What the handle wants. It only ever moves down this list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    Run,
    Shutdown,
    Kill,
}

/// The fields are set in the order in which they stand.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub(super) reaped: bool,
    pub(super) exit: Option<ProcessExit>,
    pub(super) tree_ended: bool,
}

pub(super) struct Supervisor {
    pub(super) child: Child,
    pub(super) tree: Tree,
    pub(super) grace: Duration,
    pub(super) stdin: StdinCloser,
    pub(super) stderr: oneshot::Receiver<ChildStderr>,
    pub(super) tail: StderrTail,
    /// Dropped to tell stdout and stderr that the process has exited.
    pub(super) pipes: [oneshot::Sender<()>; 2],
    pub(super) abandoned_stdout: oneshot::Receiver<ChildStdout>,
    pub(super) orders: watch::Receiver<Order>,
    pub(super) progress: watch::Sender<Progress>,
}

impl Supervisor {
    pub(super) async fn run(self) {
        let Self {
            child,
            mut tree,
            grace,
            stdin,
            stderr,
            tail,
            pipes,
            abandoned_stdout,
            orders,
            progress,
        } = self;

        let (hand_over_stderr, drained_stderr) = oneshot::channel();
        // Both outputs stay open to the end, so that a descendant can write while it saves.
        let discarding = async {
            tokio::join!(discard(abandoned_stdout), discard(drained_stderr));
            std::future::pending().await
        };
        let (tell_reaper, tree_ended) = oneshot::channel();
        let reap = async {
            let pid = child.id();
            let status = tree::reap(child, tree_ended).await;
            progress.send_modify(|progress| progress.reaped = true);
            drop(pipes);
            if let Ok(stderr) = stderr.await {
                let _ = hand_over_stderr.send(stderr);
            }
            let exit = ProcessExit::new(status, tail.text());
            tracing::debug!(pid, %exit, "process ended");
            progress.send_modify(|progress| progress.exit = Some(exit));
        };
        let end_tree = async {
            let gently = async {
                let ending = async {
                    tokio::select! {
                        () = reaped(&progress) => {}
                        () = shutdown_ordered(orders.clone()) => {}
                    }
                };
                tree.follow_until(ending).await;
                // Once the process has gone, nothing leads to the groups that its children made.
                tree.survey().await;
                stdin.close();
                tree.follow_until(timeout(grace, reaped(&progress))).await;
                tree.terminate().await;
            };
            tokio::select! {
                biased;
                () = kill_ordered(orders.clone()) => {}
                () = gently => {}
            }
            tree.kill().await;
            drop(tell_reaper);
            stdin.close();
        };
        tokio::select! {
            biased;
            ((), ()) = async { tokio::join!(reap, end_tree) } => {}
            () = discarding => {}
        }
        progress.send_modify(|progress| progress.tree_ended = true);
    }
}

async fn discard(pipe: oneshot::Receiver<impl AsyncRead + Unpin>) {
    if let Ok(mut pipe) = pipe.await {
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
}

async fn reaped(progress: &watch::Sender<Progress>) {
    let _ = progress.subscribe().wait_for(|now| now.reaped).await;
}

/// Dropping the handle is an order to shut down too.
async fn shutdown_ordered(mut orders: watch::Receiver<Order>) {
    let _ = orders.wait_for(|&order| order >= Order::Shutdown).await;
}

async fn kill_ordered(mut orders: watch::Receiver<Order>) {
    let handle_dropped = orders
        .wait_for(|&order| order == Order::Kill)
        .await
        .is_err();
    if handle_dropped {
        std::future::pending::<()>().await;
    }
}
