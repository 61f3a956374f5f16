//! The event streams of a plain HTTP connection, and the task that fills them.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::StatusCode;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::body::Refusal;
use super::routes::{Routes, StreamId};
use crate::failure::Failure;
use crate::head::Head;
use crate::pipe::{BATCH_BYTES, Lease, Pipe};
use crate::{lock, sse};

/// How long the agent's last messages wait for their streams to open.
const LAST_EVENTS: Duration = Duration::from_secs(2);

pub(super) struct Router {
    pipe: Arc<Pipe>,
    state: Mutex<State>,
    /// A reader has taken events or has gone.
    drained: Notify,
}

#[derive(Default)]
struct State {
    routes: Routes,
    streams: HashMap<StreamId, Queue>,
    /// The size of all queues.
    bytes: usize,
    /// How many streams of sessions are open.
    session_readers: usize,
    readers_so_far: u64,
    /// Takes the response to `initialize`, which is the body of its POST.
    opening: Option<oneshot::Sender<Bytes>>,
    ended: bool,
}

#[derive(Default)]
struct Queue {
    /// Events that a reader has begun on, and those behind them.
    begun: Bytes,
    events: Vec<u8>,
    reader: Option<u64>,
    waker: Option<Waker>,
}

impl Queue {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

fn is_open(streams: &HashMap<StreamId, Queue>, session: &str) -> bool {
    let queue = streams.get(&Some(session.to_owned()));
    queue.is_some_and(|queue| queue.reader.is_some())
}

impl Router {
    pub(super) fn start(lease: Lease) -> Arc<Self> {
        let router = Arc::new(Self {
            pipe: lease.pipe.clone(),
            state: Mutex::default(),
            drained: Notify::new(),
        });
        tokio::spawn(router.clone().run(lease));
        router
    }

    async fn run(self: Arc<Self>, lease: Lease) {
        tokio::select! {
            () = self.route_all(&lease) => {}
            () = lease.revoked() => {}
            failure = self.unread() => self.pipe.fail(failure),
        }
        self.pipe.hang_up();
        let mut state = lock(&self.state);
        state.ended = true;
        state.opening = None;
        state.streams.values_mut().for_each(Queue::wake);
    }

    async fn route_all(&self, lease: &Lease) {
        while let Some(batch) = lease.next().await {
            for message in batch.messages {
                if message.is_empty() {
                    lock(&self.state).opening = None;
                    let _ = timeout(LAST_EVENTS, self.drained_to(0)).await;
                    return;
                }
                self.route(message);
            }
            self.drained_to(self.pipe.limits.resume_bytes).await;
        }
    }

    async fn drained_to(&self, bytes: usize) {
        while lock(&self.state).bytes > bytes {
            self.drained.notified().await;
        }
    }

    fn route(&self, message: Bytes) {
        let head = Head::parse(&message);
        let state = &mut *lock(&self.state);
        if head.as_ref().is_some_and(Head::is_response)
            && let Some(opening) = state.opening.take()
        {
            let _ = opening.send(message.clone());
            return;
        }
        let is_open = |session: &str| is_open(&state.streams, session);
        let stream = head.and_then(|head| state.routes.outgoing(&head, is_open));
        let queue = state.streams.entry(stream).or_default();
        let before = queue.events.len();
        sse::write(&mut queue.events, None, None, &message);
        state.bytes += queue.events.len() - before;
        queue.wake();
    }

    /// Waits until nobody has read or posted for the grace period. An open stream that is not stuck
    /// beats with each of its comments.
    async fn unread(&self) -> Failure {
        let (pulse, limits) = (&self.pipe.pulse, &self.pipe.limits);
        loop {
            pulse.silent(limits.resume_grace).await;
            let is_awaited = {
                let state = lock(&self.state);
                let is_read = state.streams.values().any(|queue| queue.reader.is_some());
                is_read && pulse.elapsed() < limits.silence
                    || state.opening.as_ref().is_some_and(|post| !post.is_closed())
            };
            if !is_awaited {
                let message = format!("nobody read the connection for {:?}", limits.resume_grace);
                return Failure::new(ErrorKind::TimedOut, message);
            }
            sleep(limits.ping.min(limits.silence)).await;
        }
    }

    /// Diverts the agent's first response to the caller.
    pub(super) fn first_response(&self) -> oneshot::Receiver<Bytes> {
        let (sender, receiver) = oneshot::channel();
        let mut state = lock(&self.state);
        state.opening = (!state.ended).then_some(sender);
        receiver
    }

    pub(super) fn posted(&self, head: &Head<'_>) {
        let State {
            routes, streams, ..
        } = &mut *lock(&self.state);
        routes.incoming(head, |session| is_open(streams, session));
    }

    /// Opens a stream. It replaces an earlier reader, whose socket may be dead without our knowing.
    pub(super) fn read(
        self: &Arc<Self>,
        id: StreamId,
    ) -> Result<impl Stream<Item = Bytes> + use<>, Refusal> {
        let state = &mut *lock(&self.state);
        if id.as_ref().is_some_and(|id| !is_open(&state.streams, id)) {
            let limit = self.pipe.limits.streams;
            if state.session_readers >= limit {
                let why = format!("the limit of {limit} session streams is reached");
                return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, why));
            }
            state.session_readers += 1;
        }
        state.readers_so_far += 1;
        let queue = state.streams.entry(id.clone()).or_default();
        queue.reader = Some(state.readers_so_far);
        // The rest of an event is of no use without its start.
        state.bytes -= std::mem::take(&mut queue.begun).len();
        queue.wake();
        self.drained.notify_one();
        let reader = Reader {
            router: self.clone(),
            id,
            number: state.readers_so_far,
        };
        Ok(stream::unfold(reader, |reader| async {
            let pipe = &reader.router.pipe;
            pipe.pulse.beat();
            let events = timeout(pipe.limits.ping, reader.next()).await;
            let events = events.unwrap_or(Some(Bytes::from_static(sse::COMMENT)));
            Some((events?, reader))
        }))
    }
}

struct Reader {
    router: Arc<Router>,
    id: StreamId,
    number: u64,
}

impl Reader {
    /// The next whole events, or the next piece of a long one: the client's progress shows between
    /// pieces.
    async fn next(&self) -> Option<Bytes> {
        poll_fn(|cx| {
            let failure = self.router.pipe.state().failure();
            let is_revoked = failure.is_some_and(|it| it.kind == ErrorKind::PermissionDenied);
            let state = &mut *lock(&self.router.state);
            let queue = state.streams.get_mut(&self.id);
            let Some(queue) = queue.filter(|it| it.reader == Some(self.number) && !is_revoked)
            else {
                return Poll::Ready(None);
            };
            if queue.begun.is_empty() {
                queue.begun = std::mem::take(&mut queue.events).into();
            }
            if queue.begun.is_empty() {
                queue.waker = Some(cx.waker().clone());
                return if state.ended {
                    Poll::Ready(None)
                } else {
                    Poll::Pending
                };
            }
            let piece = queue
                .begun
                .split_to(queue.begun.len().min(16 * BATCH_BYTES));
            if queue.begun.is_empty() {
                queue.begun = Bytes::new();
            }
            state.bytes -= piece.len();
            self.router.drained.notify_one();
            Poll::Ready(Some(piece))
        })
        .await
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let state = &mut *lock(&self.router.state);
        let queue = state.streams.get_mut(&self.id);
        let Some(queue) = queue.filter(|queue| queue.reader == Some(self.number)) else {
            return;
        };
        queue.reader = None;
        state.session_readers -= usize::from(self.id.is_some());
        if queue.events.is_empty() && queue.begun.is_empty() {
            state.streams.remove(&self.id);
        }
        self.router.pipe.pulse.beat();
    }
}
