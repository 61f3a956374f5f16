//! Calls into the app that keep the order of the wire, and waiting behind them.
//!
//! The end of a turn, a load or a close is handed to its caller by a step on the peer's lane, so
//! it follows every earlier update. Two things could keep that step from ever running, and both
//! are turned into errors here: waiting for it from the lane itself, and an app that has stopped
//! taking updates.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Mutex, watch};

use crate::session::scope::serial;
use crate::{Error, ErrorKind, Result};

tokio::task_local! {
    static CURRENT: u64;
}

pub(crate) struct Lane {
    id: u64,
    patience: Duration,
    /// The peer's lane orders the calls of one run. This also keeps apart those that have no
    /// place on it, such as the end of a turn that never reached the agent.
    turnstile: Mutex<()>,
    /// Whether the running call has outlasted `patience`.
    stalled: watch::Sender<bool>,
}

impl Lane {
    pub(crate) fn new(patience: Duration) -> Self {
        Self {
            id: serial(),
            patience,
            turnstile: Mutex::new(()),
            stalled: watch::Sender::new(false),
        }
    }

    /// Runs one call into the app. A panic costs that call alone.
    pub(crate) async fn deliver(&self, call: impl Future<Output = ()>) {
        let _alone = match self.turnstile.try_lock() {
            Ok(alone) => alone,
            Err(_) => self.turnstile.lock().await,
        };
        let mut call = pin!(CURRENT.scope(self.id, AssertUnwindSafe(call).catch_unwind()));
        // Most calls finish at once, and need no timer.
        let first = std::future::poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await;
        let outcome = match first {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => Box::pin(self.watch(call)).await,
        };
        if outcome.is_err() {
            tracing::error!("a handler of the client panicked");
        }
    }

    async fn watch<F: Future + Unpin>(&self, mut call: F) -> F::Output {
        if let Ok(output) = tokio::time::timeout(self.patience, &mut call).await {
            return output;
        }
        self.stalled.send_replace(true);
        let _stall = scopeguard::guard((), |()| {
            self.stalled.send_replace(false);
        });
        call.await
    }

    /// Whether the caller is itself a call into the app, which later ones wait for.
    pub(crate) fn is_current(&self) -> bool {
        CURRENT.try_with(|id| *id == self.id).unwrap_or(false)
    }

    pub(crate) fn refuse_if_current(&self) -> Result<()> {
        if self.is_current() {
            return Err(Error::misuse(
                "this call ends only after the handler that awaits it; spawn a task for it",
            ));
        }
        Ok(())
    }

    /// Resolves once a call into the app has made no progress for too long.
    async fn stalled(&self) {
        // `self` holds the sender, so the wait cannot fail.
        let _ = self.stalled.subscribe().wait_for(|stalled| *stalled).await;
    }

    /// Waits for an outcome that a step on the lane will give.
    pub(crate) async fn behind<T>(&self, outcome: impl Future<Output = Result<T>>) -> Result<T> {
        self.refuse_if_current()?;
        tokio::select! {
            biased;
            outcome = outcome => outcome,
            () = self.stalled() => Err(Error::new(
                ErrorKind::Overloaded,
                format!(
                    "the app has taken no update for {:?}, and this call ends only after those \
                     before it; poll the event stream, or return from the handler, while waiting",
                    self.patience
                ),
            )),
        }
    }
}
