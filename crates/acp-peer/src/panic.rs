//! Keeps a panic in a user's code from taking the connection with it.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use tokio::task::JoinHandle;

pub(crate) type BoxFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

/// tokio compiles its task code again for each type of future, so they are all given one.
pub(crate) fn start_task(future: BoxFuture) -> JoinHandle<()> {
    tokio::spawn(future)
}

/// No user code unwinds through a half-made change, so a poisoned lock guards sound data.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a user's code. `None` means that it panicked.
pub(crate) fn contain<T>(run: impl FnOnce() -> T) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(run)).ok();
    if outcome.is_none() {
        tracing::error!("a handler panicked");
    }
    outcome
}

/// Runs a user's future until it ends or panics.
pub(crate) fn contain_future(mut future: BoxFuture) -> impl Future<Output = ()> + Unpin {
    poll_fn(move |cx| contain(|| future.as_mut().poll(cx)).unwrap_or(Poll::Ready(())))
}
