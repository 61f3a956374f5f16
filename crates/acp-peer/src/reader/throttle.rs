//! Pauses the reader when too much is waiting, without letting a pause become a deadlock.
//!
//! Two queues grow with the input: the lane, and the responses that the other end has yet to read.
//! Not reading is the only way to bound them. But a pause is safe only while the queue can drain
//! *without* further input, and there are three cases in which it cannot.
//!
//! 1. **The lane waits for a response.** A notification's handler has made a call, and the answer
//!    lies in the unread input, behind any number of notifications. So while a call is open whose
//!    response bypasses the lane, the budget is `backlog_bytes` instead of `inbox_bytes`. A new
//!    call wakes the paused reader to work that out again. A fenced call does not count: its
//!    response waits for the lane, so reading further would not bring it sooner.
//! 2. **Both ends wait for their writers.** Each has stopped reading until its responses are sent,
//!    which takes the other end reading. The responses that the other end is stuck with answer
//!    calls of ours, so here too an open call raises the budget to `backlog_bytes`.
//! 3. **Both lanes wait for room.** A handler on each end sends, and waits for an outbox that the
//!    other end's paused reader does not empty.
//!
//! A larger budget only makes a circle rarer, so a timer breaks what is left. After `stall` with no
//! progress, everything that could be part of a circle fails: the open calls, which frees the lane
//! in case 1, and the waits for room, which frees it in case 3. In case 2 failing a call frees
//! nothing, so the reader *sheds*: it reads on and gives each request a short refusal, for as many
//! as a peer with our limits can have on their way. That lets the other end's writer finish.
//!
//! So every pause ends in progress or in an error, and memory stays bounded throughout. A consumer
//! that is slow but moving fails nothing, since any progress starts the timer again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::{Instant, sleep_until};

use crate::Error;
use crate::peer::PeerState;

pub(super) struct Throttle {
    state: Arc<PeerState>,
    /// The connection is ending, so what is left of the input is read without delay.
    pub(super) closing: bool,
    /// The last line took the lane past its smaller budget.
    lane_is_long: bool,
    /// The last line called for a response. Only such a line pauses for unsent responses.
    answered: bool,
    /// How many more responses may be queued past the budget. When both ends have stopped
    /// reading because their responses are unsent, they have to read on, and refuse requests.
    shedding: Option<usize>,
}

impl Throttle {
    pub(super) fn new(state: Arc<PeerState>) -> Self {
        Self {
            state,
            closing: false,
            lane_is_long: false,
            answered: false,
            shedding: None,
        }
    }

    pub(super) fn note_lane(&mut self, bytes: usize) {
        self.lane_is_long |= bytes > self.state.config.limits.inbox_bytes;
    }

    pub(super) fn note_response(&mut self) {
        self.answered = true;
    }

    /// Whether requests are to be refused.
    pub(super) fn is_shedding(&mut self) -> bool {
        if self.shedding.is_some() && !self.responses_are_over_budget() {
            self.shedding = None;
        }
        self.shedding.is_some()
    }

    /// Whether [`pause`](Self::pause) has anything to check.
    pub(super) fn is_due(&self) -> bool {
        self.lane_is_long || self.answered
    }

    /// Waits for as long as the lane or the unsent responses are over their budget.
    pub(super) async fn pause(&mut self) {
        if self.lane_is_long {
            self.wait_for_lane().await;
            self.lane_is_long = false;
        }
        if self.answered {
            self.wait_for_writer().await;
            self.answered = false;
        }
    }

    async fn wait_for_lane(&self) {
        let PeerState {
            lane,
            outgoing,
            jammed,
            config,
            ..
        } = &*self.state;
        let budget = || self.budget(outgoing.has_unfenced());
        let mut watch = StallWatch::new(&self.state);
        while lane.bytes() > budget() {
            // Waiting for half, not for one item, lets both sides work in batches.
            if watch.wait(lane.below(budget() / 2)).await == Waited::Stalled {
                jammed.store(lane.bytes() > config.limits.backlog_bytes, Relaxed);
            }
        }
        jammed.store(false, Relaxed);
    }

    async fn wait_for_writer(&mut self) {
        let mut watch = StallWatch::new(&self.state);
        while self.responses_are_over_budget() {
            if let Some(left @ 1..) = &mut self.shedding {
                *left -= 1;
                return;
            }
            let relief = self.state.outbox.responses_below(self.response_budget());
            if watch.wait(relief).await == Waited::Stalled {
                // A peer with our limits has no more than this on its way.
                let requests = self.state.config.limits.open_requests.saturating_mul(2);
                self.shedding.get_or_insert(requests);
            }
        }
    }

    fn responses_are_over_budget(&self) -> bool {
        let unsent = self.state.outbox.unsent_responses();
        unsent > self.state.config.limits.inbox_bytes && unsent > self.response_budget()
    }

    fn response_budget(&self) -> usize {
        self.budget(self.state.outgoing.len() > 0)
    }

    /// A response that is `awaited` may be anywhere in the unread input, so reading goes further.
    fn budget(&self, awaited: bool) -> usize {
        let limits = &self.state.config.limits;
        if awaited || self.closing {
            limits.backlog_bytes
        } else {
            limits.inbox_bytes
        }
    }
}

#[derive(PartialEq)]
enum Waited {
    Woken,
    Stalled,
}

/// Notices when a paused reader has seen no progress for too long.
struct StallWatch<'a> {
    state: &'a PeerState,
    /// When the watch began, and the progress of the lane and the writer then.
    since: Option<(Instant, u64, u64)>,
}

impl<'a> StallWatch<'a> {
    fn new(state: &'a PeerState) -> Self {
        Self { state, since: None }
    }

    /// Waits for `relief` or a new call. At a stall, it fails whatever depends on the reader.
    async fn wait(&mut self, relief: impl Future<Output = ()>) -> Waited {
        let PeerState {
            lane,
            outbox,
            outgoing,
            called,
            config,
            ..
        } = self.state;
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
