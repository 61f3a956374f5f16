//! The one queue of output, and the task that writes it.
//!
//! Senders serialize straight into a buffer. The writer swaps that buffer for an empty one and
//! writes whatever has gathered, with no timer: a lone message leaves at once, and a stream costs
//! one system call per buffer.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use acp_types::{ErrorCode, RpcError};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;

use crate::panic::{contain, lock};
use crate::transport::{Direction, Output, Tap};
use crate::wire::{Message, Payload, release_spare};
use crate::{Error, ErrorKind, Limits, Result, Template, error};

/// An error of this size is written whatever the limit on lines, or a request could go unanswered.
const SHORT_ERROR: usize = 1024;

/// Which limit decides whether a message is taken. An empty queue takes any.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Room {
    /// Up to `outbox_bytes`.
    Ordinary,
    /// Up to `backlog_bytes`.
    Backlog,
    /// `backlog_bytes` of its own, which nothing else can use up.
    Reserved,
    /// Always taken. The reader bounds responses, by taking no more requests.
    Response,
}

pub(crate) struct Outbox {
    state: Mutex<State>,
    limits: Limits,
    /// Mirrors the state, so that a sender with room takes the lock only once.
    full: AtomicBool,
    /// How many writes have succeeded.
    progress: AtomicU64,
    filled: Notify,
    /// Senders wait for room in turn, so one swap wakes one of them, not thousands.
    turnstile: tokio::sync::Mutex<()>,
    swapped: Notify,
    responses_sent: Notify,
}

#[derive(Default)]
struct State {
    buffer: Vec<u8>,
    /// The bytes of `buffer` that went into reserved room.
    reserved: usize,
    /// The bytes of `buffer` that are responses.
    responses: usize,
    /// The same for the buffer that is being written.
    responses_in_flight: usize,
    /// The writer's progress when the connection was last found stalled.
    stalled_at: Option<u64>,
    sealed: bool,
}

impl Outbox {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            state: Mutex::default(),
            limits,
            full: AtomicBool::new(false),
            progress: AtomicU64::new(0),
            filled: Notify::new(),
            turnstile: tokio::sync::Mutex::new(()),
            swapped: Notify::new(),
            responses_sent: Notify::new(),
        }
    }

    pub(crate) fn push(&self, message: Message<'_>, room: Room) -> Result<()> {
        let limit = match message {
            Message::Response { id, result: Err(_) } => {
                self.limits.line_bytes.max(id.len() + SHORT_ERROR)
            }
            _ => self.limits.line_bytes,
        };
        self.push_with(room, limit, |buffer| {
            match contain(|| message.write(buffer)) {
                Some(written) => written.map_err(Error::unwritable),
                None => Err(Error::unwritable("its serializer panicked")),
            }
        })
    }

    /// The way of a streamed chunk, which runs no serializer.
    pub(crate) fn push_filled(&self, template: &Template, text: &str) -> Result<()> {
        self.push_with(Room::Reserved, self.limits.line_bytes, |buffer| {
            template.fill(text, buffer);
            Ok(())
        })
    }

    /// Appends a whole line or nothing.
    #[inline]
    fn push_with(
        &self,
        room: Room,
        limit: usize,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut state = lock(&self.state);
        if state.sealed {
            return Err(Error::closed());
        }
        let start = state.buffer.len();
        let was_full = start > self.limits.outbox_bytes;
        let refused = match room {
            Room::Ordinary => was_full,
            Room::Backlog => start > self.limits.backlog_bytes,
            Room::Reserved => state.reserved > self.limits.backlog_bytes,
            Room::Response => false,
        };
        if refused {
            let message = "the output queue is full because the other end is not reading";
            return Err(Error::new(ErrorKind::Overloaded, message));
        }

        let written = write(&mut state.buffer);
        let size = state.buffer.len() - start;
        if written.is_err() || size > limit {
            state.buffer.truncate(start);
            release_spare(&mut state.buffer);
            return written.and(Err(Error::too_large(size, limit)));
        }
        state.buffer.push(b'\n');
        match room {
            Room::Reserved if was_full => state.reserved += size + 1,
            Room::Response => state.responses += size + 1,
            _ => {}
        }
        self.announce(state, start);
        Ok(())
    }

    /// Queues bytes as they are, for a relay. It bounds them by waiting for room before it reads.
    #[cfg(feature = "relay")]
    pub(crate) fn forward(&self, bytes: &[u8]) {
        let mut state = lock(&self.state);
        if !state.sealed {
            let start = state.buffer.len();
            state.buffer.extend_from_slice(bytes);
            self.announce(state, start);
        }
    }

    /// Tells senders and the writer that the buffer has grown from `start`.
    #[inline]
    fn announce(&self, state: MutexGuard<'_, State>, start: usize) {
        if state.buffer.len() > self.limits.outbox_bytes {
            self.full.store(true, Relaxed);
        }
        drop(state);
        if start == 0 {
            self.filled.notify_one();
        }
    }

    /// Queues a response, or an error in its place if it cannot be written.
    pub(crate) fn respond(&self, id: &str, result: Result<&dyn Payload, &RpcError>) {
        let Err(error) = self.push(Message::Response { id, result }, Room::Response) else {
            return;
        };
        let substitute = match error.kind() {
            ErrorKind::Closed => return,
            ErrorKind::TooLarge => RpcError::new(
                ErrorCode::INTERNAL_ERROR,
                format!(
                    "The response is over the limit of {} bytes.",
                    self.limits.line_bytes
                ),
            ),
            _ => error::internal(),
        };
        tracing::warn!(kind = ?error.kind(), "a response could not be written");
        let _ = self.push(
            Message::Response {
                id,
                result: Err(&substitute),
            },
            Room::Response,
        );
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        !self.full.load(Relaxed)
    }

    /// Waits until the queue has room or is sealed.
    pub(crate) async fn room(&self) -> Result<()> {
        let _turn = self.turnstile.lock().await;
        while !self.has_room() {
            if lock(&self.state).stalled_at == Some(self.progress()) {
                return Err(Error::stalled());
            }
            self.swapped.notified().await;
        }
        Ok(())
    }

    /// Fails every wait for room until the writer moves again. Two peers whose handlers each
    /// wait for the other to read would otherwise wait forever.
    pub(crate) fn mark_stalled(&self) {
        lock(&self.state).stalled_at = Some(self.progress());
        self.swapped.notify_one();
    }

    pub(crate) fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    pub(crate) fn unsent_responses(&self) -> usize {
        let state = lock(&self.state);
        state.responses + state.responses_in_flight
    }

    /// Waits until at most `mark` bytes of responses are unsent. Only the reader waits here.
    pub(crate) async fn responses_below(&self, mark: usize) {
        while self.unsent_responses() > mark {
            self.responses_sent.notified().await;
        }
    }

    /// Takes no more messages. The writer sends what is queued, then closes the output.
    pub(crate) fn seal(&self) {
        let mut state = lock(&self.state);
        state.sealed = true;
        self.full.store(false, Relaxed);
        drop(state);
        self.filled.notify_one();
        self.swapped.notify_one();
    }

    /// Seals the queue and forgets what is in it, once the writer has gone.
    #[cfg(feature = "relay")]
    pub(crate) fn abandon(&self) {
        *lock(&self.state) = State {
            sealed: true,
            ..State::default()
        };
        self.seal();
        self.responses_sent.notify_one();
    }

    /// The writer's task.
    pub(crate) async fn write_to(&self, mut output: Output, tap: Tap) -> io::Result<()> {
        let mut batch = Vec::new();
        while self.next_batch(&mut batch).await {
            tap.lines(Direction::Outgoing, &batch);
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                match output.write(rest).await? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    count => rest = &rest[count..],
                }
                self.progress.fetch_add(1, Relaxed);
            }
            output.flush().await?;
            batch.clear();
            release_spare(&mut batch);
        }
        output.shutdown().await
    }

    /// Swaps the empty `batch` for what has gathered. Returns false when no more will come.
    async fn next_batch(&self, batch: &mut Vec<u8>) -> bool {
        loop {
            {
                let mut state = lock(&self.state);
                if std::mem::take(&mut state.responses_in_flight) > 0 {
                    self.responses_sent.notify_one();
                }
                if !state.buffer.is_empty() {
                    std::mem::swap(&mut state.buffer, batch);
                    state.responses_in_flight = std::mem::take(&mut state.responses);
                    state.reserved = 0;
                    if self.full.swap(false, Relaxed) {
                        self.swapped.notify_one();
                    }
                    return true;
                }
                if state.sealed {
                    return false;
                }
            }
            self.filled.notified().await;
        }
    }
}
