//! The one ordered queue of incoming work.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;

use crate::Error;
use crate::panic::{BoxFuture, contain_future, lock, start_task};

/// What a queued future costs beyond its message, so that tiny messages count too.
const ITEM_OVERHEAD: usize = 256;

tokio::task_local! {
    /// Set while a notification's future is being polled.
    static CURRENT: Arc<Lane>;
}

/// A response that waits for everything ahead of it.
pub(crate) trait Fence: Send {
    /// Gives the caller its result, or `failure` in its place.
    fn open(self: Box<Self>, failure: Option<Error>);
}

pub(crate) enum Item {
    /// Runs to its end before the next item starts.
    Work(BoxFuture),
    /// Is polled once, then moves to a task of its own.
    Request(BoxFuture),
    Fence(Box<dyn Fence>),
}

pub(crate) struct Lane {
    state: Mutex<State>,
    filled: Notify,
    /// Tells the connection's task that the lane has shrunk to `State::low_mark`.
    drained: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(Item, usize)>,
    /// The cost of the queue and of the item that is running.
    bytes: usize,
    /// How many items have ended.
    progress: u64,
    /// How many of the queue's items are requests.
    requests: usize,
    /// How many calls the running item is awaiting.
    awaiting: usize,
    low_mark: Option<usize>,
    finished: bool,
}

impl State {
    fn extract(&mut self, wanted: fn(&Item) -> bool) -> impl Iterator<Item = Item> + use<> {
        let (taken, kept): (VecDeque<_>, _) =
            self.queue.drain(..).partition(|(item, _)| wanted(item));
        self.queue = kept;
        self.bytes -= taken.iter().map(|(_, cost)| cost).sum::<usize>();
        taken.into_iter().map(|(item, _)| item)
    }
}

impl Lane {
    pub(crate) fn new() -> Self {
        Self {
            state: Mutex::default(),
            filled: Notify::new(),
            drained: Notify::new(),
        }
    }

    /// Whether the caller is a notification's future on this lane.
    pub(crate) fn is_current(self: &Arc<Self>) -> bool {
        CURRENT
            .try_with(|lane| Arc::ptr_eq(lane, self))
            .unwrap_or(false)
    }

    pub(crate) fn bytes(&self) -> usize {
        lock(&self.state).bytes
    }

    pub(crate) fn progress(&self) -> u64 {
        lock(&self.state).progress
    }

    /// Queues the work for a message of `size` bytes. Returns the cost of the whole lane.
    pub(crate) fn push(&self, item: Item, size: usize) -> usize {
        let mut state = lock(&self.state);
        let bytes = state.bytes;
        match item {
            Item::Request(request) if state.awaiting > 0 => {
                drop(state);
                start_task(request);
                bytes
            }
            Item::Fence(fence) if bytes == 0 => {
                drop(state);
                fence.open(None);
                bytes
            }
            item => {
                state.requests += usize::from(matches!(item, Item::Request(_)));
                state.bytes += size + ITEM_OVERHEAD;
                state.queue.push_back((item, size + ITEM_OVERHEAD));
                if bytes == 0 {
                    self.filled.notify_one();
                }
                state.bytes
            }
        }
    }

    /// Waits until the lane costs at most `mark`. Only the connection's task waits here.
    pub(crate) async fn below(&self, mark: usize) {
        loop {
            {
                let mut state = lock(&self.state);
                if state.bytes <= mark {
                    return;
                }
                state.low_mark = Some(mark);
            }
            self.drained.notified().await;
        }
    }

    /// Waits until the lane is empty, or one item has held it for `patience`.
    pub(crate) async fn drain(&self, patience: Duration) {
        loop {
            let before = self.progress();
            let emptied = tokio::time::timeout(patience, self.below(0)).await.is_ok();
            if emptied || self.progress() == before {
                return;
            }
        }
    }

    /// Fails the calls whose responses are stuck in the queue.
    pub(crate) fn fail_fences(&self, error: &Error) {
        let fences = lock(&self.state).extract(|item| matches!(item, Item::Fence(_)));
        for item in fences {
            if let Item::Fence(fence) = item {
                fence.open(Some(error.clone()));
            }
        }
    }

    /// Lets [`run`](Self::run) return once the queue is empty.
    pub(crate) fn finish(&self) {
        lock(&self.state).finished = true;
        self.filled.notify_one();
    }

    pub(crate) async fn run(self: Arc<Self>) {
        let mut ended = 0;
        loop {
            let (next, finished) = self.advance(ended);
            ended = next.as_ref().map_or(0, |(_, cost)| *cost);
            match next.map(|(item, _)| item) {
                Some(Item::Work(work)) => CURRENT.scope(self.clone(), contain_future(work)).await,
                Some(Item::Request(request)) => start(request).await,
                Some(Item::Fence(fence)) => fence.open(None),
                None if finished => return,
                None => self.filled.notified().await,
            }
        }
    }

    /// Takes the cost of the item that `ended` off the books, and picks the next.
    fn advance(&self, ended: usize) -> (Option<(Item, usize)>, bool) {
        let mut state = lock(&self.state);
        state.bytes -= ended;
        state.progress += 1;
        if state.low_mark.is_some_and(|mark| state.bytes <= mark) {
            state.low_mark = None;
            self.drained.notify_one();
        }
        let next = state.queue.pop_front();
        match next {
            Some((Item::Request(_), _)) => state.requests -= 1,
            Some(_) => {}
            None => state.queue.shrink_to(1024),
        }
        (next, state.finished)
    }
}

/// Polls a request once, so that requests start in order and a quick one needs no task.
async fn start(request: BoxFuture) {
    let mut request = contain_future(request);
    if poll_fn(|cx| Poll::Ready(Pin::new(&mut request).poll(cx)))
        .await
        .is_pending()
    {
        start_task(Box::pin(request));
    }
}

/// Marks that a lane's running item awaits a call. The answer may depend on a request that is
/// queued behind that item, so requests start early for as long as this lives.
pub(crate) struct Awaiting {
    lane: Arc<Lane>,
}

impl Awaiting {
    pub(crate) fn on_current_lane() -> Option<Self> {
        let lane = CURRENT.try_with(Arc::clone).ok()?;
        let mut state = lock(&lane.state);
        state.awaiting += 1;
        let any = std::mem::take(&mut state.requests) > 0;
        let requests = any.then(|| state.extract(|item| matches!(item, Item::Request(_))));
        drop(state);
        lane.drained.notify_one();
        for item in requests.into_iter().flatten() {
            if let Item::Request(request) = item {
                start_task(request);
            }
        }
        Some(Self { lane })
    }
}

impl Drop for Awaiting {
    fn drop(&mut self) {
        lock(&self.lane.state).awaiting -= 1;
    }
}
