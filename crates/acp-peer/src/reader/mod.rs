//! Reads lines, and pauses when too much is waiting.

mod dispatch;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep_until};

use self::dispatch::Dispatcher;
use crate::peer::Shared;
use crate::transport::{Direction, Input, Tap};
use crate::wire::{Frame, Framer};
use crate::{Error, Handler};

pub(crate) struct Reader {
    shared: Arc<Shared>,
    input: Input,
    tap: Tap,
    framer: Framer,
    dispatcher: Dispatcher,
}

impl Reader {
    pub(crate) fn new(
        shared: Arc<Shared>,
        input: Input,
        tap: Tap,
        handler: Box<dyn Handler>,
    ) -> Self {
        let framer = Framer::new(shared.config.limits.line_bytes);
        let dispatcher = Dispatcher::new(shared.clone(), handler);
        Self {
            shared,
            input,
            tap,
            framer,
            dispatcher,
        }
    }

    /// Reads to the end of input. Dropping the future loses nothing: a new one carries on.
    pub(crate) async fn run(&mut self) -> io::Result<()> {
        loop {
            if self.dispatcher.is_crowded() {
                self.make_way().await;
            }
            let ended = self.framer.has_ended();
            match self.framer.next() {
                Some(Frame::Line(line)) => {
                    self.tap.line(Direction::Incoming, line);
                    self.dispatcher.line(line);
                }
                Some(Frame::Oversized(outline)) => self.dispatcher.oversized(&outline),
                None if ended => return Ok(()),
                None => {
                    if self.input.read_buf(self.framer.buffer()).await? == 0 {
                        self.framer.end();
                    }
                }
            }
        }
    }

    pub(crate) fn begin_closing(&mut self) {
        self.dispatcher.begin_closing();
    }

    /// Fails the calls that can no longer be answered.
    pub(crate) fn end_calls(&mut self) {
        for entry in self.shared.outgoing.take_all() {
            self.dispatcher.resolve(entry, Err(Error::closed()), 0);
        }
    }

    /// Pauses for as long as the lane or the unsent responses are over their budget.
    async fn make_way(&mut self) {
        let shared = self.shared.clone();
        let limits = &shared.config.limits;
        // A call's response may be anywhere in the unread input, so reading goes on for longer.
        let budget = |needed: bool| {
            if needed {
                limits.backlog_bytes
            } else {
                limits.inbox_bytes
            }
        };
        let closing = self.dispatcher.is_closing();

        let lane_budget = || budget(closing || shared.outgoing.has_unfenced());
        let mut watch = StallWatch::new(&shared);
        while shared.lane.bytes() > lane_budget() {
            // Waiting for half, not for one item, lets both sides work in batches.
            if watch.wait(shared.lane.below(lane_budget() / 2)).await == Waited::Stalled {
                shared
                    .jammed
                    .store(shared.lane.bytes() > limits.backlog_bytes, Relaxed);
            }
        }
        shared.jammed.store(false, Relaxed);

        let response_budget = || budget(closing || shared.outgoing.len() > 0);
        while self.dispatcher.has_answered() && shared.outbox.unsent_responses() > response_budget()
        {
            if self.dispatcher.is_shedding() {
                return self.dispatcher.carry_on();
            }
            let below = shared.outbox.responses_below(response_budget());
            if watch.wait(below).await == Waited::Stalled {
                self.dispatcher.start_shedding();
            }
        }
        if self.dispatcher.has_answered() {
            self.dispatcher.stop_shedding();
        }
        self.dispatcher.carry_on();
    }
}

#[derive(PartialEq)]
enum Waited {
    Woken,
    Stalled,
}

/// Notices when a paused reader has seen no progress for too long.
struct StallWatch<'a> {
    shared: &'a Shared,
    /// When the watch began, and the progress of the lane and the writer then.
    since: Option<(Instant, u64, u64)>,
}

impl<'a> StallWatch<'a> {
    fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            since: None,
        }
    }

    /// Waits for `relief` or a new call. At a stall, it fails whatever depends on the reader.
    async fn wait(&mut self, relief: impl Future<Output = ()>) -> Waited {
        let Shared {
            lane,
            outbox,
            outgoing,
            called,
            config,
            ..
        } = self.shared;
        let (began, handled, written) = *self
            .since
            .get_or_insert_with(|| (Instant::now(), lane.progress(), outbox.progress()));
        let deadline = async {
            match began.checked_add(config.limits.stall) {
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = relief => return Waited::Woken,
            () = deadline => self.since = None,
            () = called.notified() => return Waited::Woken,
        }

        let writer_moved = outbox.progress() != written;
        let lane_is_stuck = lane.bytes() > 0 && lane.progress() == handled;
        if !lane_is_stuck && (writer_moved || lane.progress() != handled) {
            return Waited::Woken;
        }
        tracing::warn!("reading has stalled; failing the open calls");
        outgoing.fail_all(&Error::stalled());
        lane.fail_fences(&Error::stalled());
        if !writer_moved {
            outbox.mark_stalled();
        }
        Waited::Stalled
    }
}
