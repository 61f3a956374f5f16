//! Keeps a panic in one handler from reaching any other.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use crate::Result;

/// A mutex without poisoning. Guards send messages while a handler unwinds, which must not
/// make the session unusable.
#[derive(Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs the author's code, and turns a panic into an error with no text for the client.
///
/// A request is first polled on the connection's one ordered lane, where a busy handler would hold
/// up every other session. Yielding once moves it to its own task.
pub(crate) async fn isolate<T>(handler: impl Future<Output = Result<T>>) -> Result<T> {
    let mut handler = pin!(handler);
    let mut off_the_lane = false;
    poll_fn(|cx| {
        if !std::mem::replace(&mut off_the_lane, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        poll_catching(handler.as_mut(), cx)
    })
    .await
}

/// Like [`isolate`], without the yield, for code that is not on the lane.
pub(crate) async fn catch_panic<T>(handler: impl Future<Output = Result<T>>) -> Result<T> {
    let mut handler = pin!(handler);
    poll_fn(|cx| poll_catching(handler.as_mut(), cx)).await
}

fn poll_catching<T>(
    handler: Pin<&mut impl Future<Output = Result<T>>>,
    cx: &mut Context<'_>,
) -> Poll<Result<T>> {
    catch_unwind(AssertUnwindSafe(|| handler.poll(cx)))
        .unwrap_or_else(|_| Poll::Ready(Err("a handler panicked".into())))
}
