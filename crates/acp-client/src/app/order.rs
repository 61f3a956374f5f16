//! The order of the calls into the app, and waiting behind them.
//!
//! The peer's lane orders what one run of the agent sends. The app is also told of things that have
//! no place on it: a prompt that is queued, a turn that never reached the agent, the next run. So
//! each batch of calls draws a [`Ticket`] when its cause happens, and runs once all earlier tickets
//! are dropped. Nothing is queued here. The reader draws its tickets in the lane's own order, so
//! work on the lane waits only for work that does not wait for the lane.
//!
//! The end of a turn, a load or a close is handed to its caller in this order too. Two things could
//! keep that from ever happening, and both are turned into errors here: waiting for it from a call
//! into the app, and an app that has stopped taking updates.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::sync::{lock, serial};
use crate::{Client, Error, ErrorKind, Result};

tokio::task_local! {
    static CURRENT: u64;
}

/// A call into the app that has all its arguments.
pub(crate) type AppCall = Box<dyn FnOnce(&dyn Client) -> BoxFuture<'_, ()> + Send>;

pub(crate) struct CallOrder {
    id: u64,
    client: Arc<dyn Client>,
    patience: Duration,
    drawn: AtomicU64,
    /// The ticket whose turn it is. It changes only under the lock of `later`.
    serving: AtomicU64,
    /// Later tickets that wait, or with `None` were dropped before their turn.
    later: Mutex<BTreeMap<u64, Option<Waker>>>,
    /// Whether the running call has outlasted `patience`.
    stalled: watch::Sender<bool>,
}

/// A place in the order. Dropping it, used or not, lets the next one go.
pub(crate) struct Ticket {
    order: Arc<CallOrder>,
    number: u64,
}

impl Ticket {
    fn is_up(&self) -> bool {
        self.order.serving.load(Ordering::Acquire) == self.number
    }

    fn poll_up(&self, cx: &task::Context<'_>) -> Poll<()> {
        if self.is_up() {
            return Poll::Ready(());
        }
        let mut later = lock(&self.order.later);
        if self.is_up() {
            return Poll::Ready(());
        }
        later.insert(self.number, Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Makes one call into the app, after those of all earlier tickets. Its future is not made
    /// earlier, since the event stream takes an update then, and not when that future is polled.
    pub(crate) async fn deliver<'a>(
        &'a self,
        call: impl FnOnce(&'a dyn Client) -> BoxFuture<'a, ()>,
    ) {
        poll_fn(|cx| self.poll_up(cx)).await;
        self.order.run(self.order.begin(call)).await;
    }

    /// Like [`deliver`](Self::deliver), for a ticket's only call. Going through that would make the
    /// future hold an update twice, which adds a quarter to the work of a chunk.
    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` holds its arguments twice too"
    )]
    pub(crate) fn spend_on(
        self,
        call: impl FnOnce(&dyn Client) -> BoxFuture<'_, ()>,
    ) -> impl Future<Output = ()> {
        async move {
            poll_fn(|cx| self.poll_up(cx)).await;
            self.order.run(self.order.begin(call)).await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut later = lock(&self.order.later);
        if !self.is_up() {
            later.insert(self.number, None);
            return;
        }
        let mut next = self.number + 1;
        let waiting = loop {
            match later.remove(&next) {
                Some(None) => next += 1,
                waiting => break waiting.flatten(),
            }
        };
        self.order.serving.store(next, Ordering::Release);
        drop(later);
        waiting.into_iter().for_each(Waker::wake);
    }
}

impl CallOrder {
    pub(crate) fn new(client: Arc<dyn Client>, patience: Duration) -> Arc<Self> {
        Arc::new(Self {
            id: serial(),
            client,
            patience,
            drawn: AtomicU64::new(0),
            serving: AtomicU64::new(0),
            later: Mutex::default(),
            stalled: watch::Sender::new(false),
        })
    }

    pub(crate) fn ticket(self: &Arc<Self>) -> Ticket {
        Ticket {
            order: self.clone(),
            number: self.drawn.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// An implementation that is no `async fn` can panic before it gives its future.
    fn begin<'a>(
        &'a self,
        call: impl FnOnce(&'a dyn Client) -> BoxFuture<'a, ()>,
    ) -> BoxFuture<'a, ()> {
        catch_unwind(AssertUnwindSafe(|| call(&*self.client)))
            .unwrap_or_else(|panic| Box::pin(async { resume_unwind(panic) }))
    }

    /// A panic costs that call alone.
    async fn run(&self, call: BoxFuture<'_, ()>) {
        let mut call = pin!(CURRENT.scope(self.id, AssertUnwindSafe(call).catch_unwind()));
        // Most calls finish at once, and need no timer.
        let outcome = match poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await {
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

    /// Waits for an outcome that is handed over in this order.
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
