//! A request of ours, from its options to its result.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};

use crate::lane::{Awaiting, Fence};
use crate::outbox::Room;
use crate::outgoing::{OpenCall, Waiter};
use crate::panic::contain;
use crate::peer::PeerState;
use crate::wire::{Json, decode};
use crate::{Error, ErrorKind, Result, Work};

type Hook<T> = Box<dyn FnOnce(&mut Result<T>) -> Work + Send>;

/// A request that has not been sent yet, from [`JsonRpcPeer::prepare`](crate::JsonRpcPeer::prepare).
#[must_use = "nothing is sent until `send`"]
pub struct Prepared<'a, P: ?Sized, T> {
    state: &'a Arc<PeerState>,
    method: &'a str,
    params: &'a P,
    fenced: bool,
    room: Room,
    timeout: Option<Duration>,
    hook: Option<Hook<T>>,
}

impl<'a, P: Serialize + ?Sized, T: DeserializeOwned + Send + 'static> Prepared<'a, P, T> {
    pub(crate) fn new(state: &'a Arc<PeerState>, method: &'a str, params: &'a P) -> Self {
        Self {
            state,
            method,
            params,
            fenced: false,
            room: Room::Backlog,
            timeout: None,
            hook: None,
        }
    }

    /// Sends the response through the lane, so that every notification that came before it has
    /// been handled when the call returns. Made from the lane, such a call could never end, so it
    /// fails with [`Misuse`](ErrorKind::Misuse).
    pub fn fenced(mut self) -> Self {
        self.fenced = true;
        self
    }

    /// Uses reserved room, and twice the limit on open requests. This is for a request that frees
    /// something and cannot be tried again, such as one sent on drop.
    pub fn reserved(mut self) -> Self {
        self.room = Room::Reserved;
        self
    }

    /// Fails the call with [`Timeout`](ErrorKind::Timeout), and cancels the request, when no
    /// response has come within `limit` of sending.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Shows `hook` the outcome on the reader, in wire order and before the caller gets it. Its
    /// work goes on the lane, ahead of a fenced response.
    ///
    /// Once [`send`](Self::send) has succeeded the hook runs exactly once: on the response, even
    /// if the call was dropped or timed out, or else when the connection ends.
    pub fn on_response(
        mut self,
        hook: impl FnOnce(&mut Result<T>) -> Work + Send + 'static,
    ) -> Self {
        self.hook = Some(Box::new(hook));
        self
    }

    /// Queues the request. After an error nothing was queued, and the hook never runs.
    pub fn send(self) -> Result<Call<T>> {
        let Self {
            state,
            method,
            params,
            fenced,
            room,
            timeout,
            hook,
        } = self;
        if fenced && state.lane.is_current() {
            return Err(fenced_on_lane());
        }
        let (sender, receiver) = oneshot::channel();
        let hooked = hook.is_some();
        let waiter = Box::new(Typed {
            sender: Some(sender),
            fenced,
            hook,
        });
        let id = state.send_request(
            method,
            &Json(params),
            room,
            OpenCall {
                waiter,
                fenced,
                hooked,
            },
        )?;
        let open = Unanswered {
            state: state.clone(),
            id,
            fenced,
            ending: Ending::Cancel,
            deadline: timeout.and_then(|limit| Instant::now().checked_add(limit)),
            timer: None,
            awaiting: None,
        };
        Ok(Call {
            open: Some(open),
            receiver,
        })
    }
}

impl<P: ?Sized, T> fmt::Debug for Prepared<'_, P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared")
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}

fn fenced_on_lane() -> Error {
    let message = "this call waits for the notification handler that makes it; \
                   make it from a spawned task";
    Error::new(ErrorKind::Misuse, message)
}

/// A request that has been queued. Await it for the result; dropping it sends `$/cancel_request`.
#[must_use = "dropping a call cancels it"]
pub struct Call<T> {
    open: Option<Unanswered>,
    receiver: oneshot::Receiver<Result<T>>,
}

impl<T> Call<T> {
    pub(crate) fn failed(error: Error) -> Self {
        let (sender, receiver) = oneshot::channel();
        let _ = sender.send(Err(error));
        Self {
            open: None,
            receiver,
        }
    }

    /// Stops waiting for the result, and lets the request run.
    pub fn detach(mut self) {
        if let Some(open) = &mut self.open {
            open.ending = Ending::Forget;
        }
    }
}

impl<T> Future for Call<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let result = match (Pin::new(&mut self.receiver).poll(cx), &mut self.open) {
            (Poll::Ready(result), _) => result.unwrap_or_else(|_| Err(Error::closed())),
            (Poll::Pending, Some(open)) => Err(std::task::ready!(open.poll_failure(cx))),
            (Poll::Pending, None) => return Poll::Pending,
        };
        if let (Some(mut open), Ok(_)) = (self.open.take(), &result) {
            open.ending = Ending::Answered;
        }
        Poll::Ready(result)
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.open.as_ref().map(|open| open.id);
        f.debug_struct("Call")
            .field("id", &id)
            .finish_non_exhaustive()
    }
}

/// The part of a call that does not depend on its type.
struct Unanswered {
    state: Arc<PeerState>,
    id: u64,
    fenced: bool,
    ending: Ending,
    deadline: Option<Instant>,
    /// Made on the first poll, since a call may be made outside the runtime.
    timer: Option<Pin<Box<Sleep>>>,
    awaiting: Option<Awaiting>,
}

enum Ending {
    Answered,
    Forget,
    Cancel,
}

impl Unanswered {
    fn poll_failure(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        if self.fenced && self.state.lane.is_current() {
            return Poll::Ready(fenced_on_lane());
        }
        if self.awaiting.is_none() {
            self.awaiting = Awaiting::on_current_lane();
        }
        let Some(deadline) = self.deadline else {
            return Poll::Pending;
        };
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(tokio::time::sleep_until(deadline)));
        let timed_out = |()| Error::new(ErrorKind::Timeout, "the other end did not answer in time");
        timer.as_mut().poll(cx).map(timed_out)
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        match self.ending {
            Ending::Answered => {}
            Ending::Forget => drop(self.state.outgoing.abandon(self.id)),
            Ending::Cancel => self.state.cancel_request(self.id),
        }
    }
}

struct Typed<T> {
    sender: Option<oneshot::Sender<Result<T>>>,
    fenced: bool,
    hook: Option<Hook<T>>,
}

impl<T: DeserializeOwned + Send + 'static> Waiter for Typed<T> {
    fn fail(&mut self, error: Error) {
        if let Some(sender) = self.sender.take() {
            let _ = sender.send(Err(error));
        }
    }

    fn resolve(self: Box<Self>, result: Result<&str>) -> (Work, Option<Box<dyn Fence>>) {
        let mut result = result.and_then(|json| decode(json).map_err(Error::invalid_response));
        let Self {
            sender,
            fenced,
            hook,
        } = *self;
        let work = hook.and_then(|hook| contain(|| hook(&mut result)));
        let work = work.unwrap_or_else(Work::done);
        match sender {
            Some(sender) if fenced => return (work, Some(Box::new((sender, result)))),
            Some(sender) => drop(sender.send(result)),
            None => {}
        }
        (work, None)
    }
}

impl<T: Send> Fence for (oneshot::Sender<Result<T>>, Result<T>) {
    fn open(self: Box<Self>, failure: Option<Error>) {
        let (sender, result) = *self;
        let _ = sender.send(failure.map_or(result, Err));
    }
}
