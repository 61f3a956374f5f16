//! One connection, apart from whichever socket carries it.
//!
//! The program reads and writes lines at one side ([`halves`]). At the other, one socket at a time
//! holds the [`Lease`], and moves whole messages.

mod halves;
mod window;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker, ready};

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::{Sleep, sleep, timeout};

pub(crate) use self::window::BATCH_BYTES;
use self::window::{Inbound, Outbound};
use crate::failure::Failure;
use crate::headers::Handshake;
use crate::pulse::Pulse;
use crate::{Limits, lock};

pub(crate) struct Pipe {
    state: Mutex<State>,
    /// Wakes [`Pipe::until`]. Messages that merely flow do not ring it.
    changed: Notify,
    pub(crate) limits: Limits,
    pub(crate) pulse: Pulse,
}

#[derive(Default)]
pub(crate) struct State {
    outbound: Outbound,
    inbound: Inbound,
    /// Errors for requests that could not be sent. They have no number.
    refusals: VecDeque<u8>,
    resumes: bool,
    window: usize,
    /// The longest message that the other end takes.
    size: usize,
    /// Rises with each socket, which ends the lease of the one before.
    lease: u64,
    attempt: Option<u64>,
    carried: bool,
    /// This end has answered a request with success, which for an agent is `initialize`.
    answered: bool,
    reader_gone: bool,
    failure: Option<Failure>,
    reader: Option<Waker>,
    writer: Option<Waker>,
    sender: Option<Waker>,
}

impl State {
    pub(crate) fn resumes(&self) -> bool {
        self.resumes
    }

    pub(crate) fn is_carried(&self) -> bool {
        self.carried
    }

    pub(crate) fn has_received(&self) -> bool {
        self.inbound.received > 0
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.answered
    }

    pub(crate) fn input_ended(&self) -> bool {
        self.inbound.ended
    }

    /// The program has let go of both halves.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.reader_gone && self.outbound.ended
    }

    pub(crate) fn failure(&self) -> Option<Failure> {
        self.failure.clone()
    }

    /// It has failed, or each end has all that the other sent.
    pub(crate) fn is_over(&self) -> bool {
        self.failure.is_some() || self.resumes && self.outbound.is_done() && self.inbound.is_done()
    }

    /// A number that rises whenever a message gets through.
    pub(crate) fn progress(&self) -> u64 {
        self.inbound.received + self.outbound.released
    }

    fn has_room(&self) -> bool {
        self.inbound.bytes() < self.window
    }

    fn wake_all(&mut self) {
        for waker in [&mut self.reader, &mut self.writer, &mut self.sender] {
            wake(waker);
        }
    }

    fn take_in(&mut self, message: &[u8]) {
        self.inbound.push(message);
        if self.reader_gone {
            self.inbound.discard();
        }
        wake(&mut self.reader);
        self.wake_for_ack();
    }

    fn wake_for_ack(&mut self) {
        if self.resumes && self.inbound.owes_ack(self.window) {
            wake(&mut self.sender);
        }
    }
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

impl Pipe {
    /// It takes one message from the program, and no more until [`agree`](Self::agree).
    pub(crate) fn new(limits: Limits) -> Arc<Self> {
        let state = State {
            window: 1,
            size: limits.message_bytes,
            ..State::default()
        };
        Arc::new(Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            limits,
            pulse: Pulse::new(),
        })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        state.wake_all();
        drop(state);
        self.changed.notify_waiters();
        result
    }

    pub(crate) async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.state()) {
                return;
            }
            changed.await;
        }
    }

    /// Settles the terms: those of `theirs` where they are tighter, or the plain transport.
    pub(crate) fn agree(&self, theirs: Option<&Handshake>) {
        let (window, size) = theirs.map_or((usize::MAX, usize::MAX), |it| (it.window, it.size));
        self.change(|state| {
            state.resumes = theirs.is_some();
            state.window = self.limits.resume_bytes.min(window).max(1);
            state.size = self.limits.message_bytes.min(size);
            if !state.resumes {
                let _ = state.outbound.release(state.outbound.sent);
            }
        });
    }

    /// The program's first message, which opens an HTTP connection. It stays kept until the terms
    /// are known.
    pub(crate) async fn first_message(&self) -> Bytes {
        poll_fn(|cx| {
            let mut state = self.state();
            state.sender = Some(cx.waker().clone());
            let first = state.outbound.take(1).pop();
            first.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// This end's side of a handshake.
    pub(crate) fn handshake(&self, id: &str, attempt: u64) -> Handshake {
        Handshake {
            id: id.to_owned(),
            attempt,
            received: self.state().inbound.received,
            window: self.limits.resume_bytes,
            size: self.limits.message_bytes,
        }
    }

    /// Gives the connection to a socket.
    pub(crate) fn lease(self: &Arc<Self>) -> Lease {
        self.change(|state| self.next_lease(state))
    }

    /// Gives the connection to the socket that brought `theirs`, or `None` if a later one has come
    /// first. A number that is not kept ends the connection, since going on would leave a gap.
    pub(crate) fn resume(self: &Arc<Self>, theirs: &Handshake) -> Result<Option<Lease>, Failure> {
        let resumed = self.change(|state| {
            if state.attempt >= Some(theirs.attempt) {
                return Ok(None);
            }
            state.attempt = Some(theirs.attempt);
            state.outbound.rewind(theirs.received)?;
            state.inbound.repeat_ack(state.window);
            Ok(Some(self.next_lease(state)))
        });
        resumed.inspect_err(|failure: &Failure| self.fail(failure.clone()))
    }

    fn next_lease(self: &Arc<Self>, state: &mut State) -> Lease {
        self.pulse.beat();
        state.lease += 1;
        state.carried = true;
        Lease {
            pipe: self.clone(),
            number: state.lease,
        }
    }

    /// Takes the connection from its socket. The client may bring another.
    pub(crate) fn cut(&self) {
        self.change(|state| {
            state.lease += 1;
            state.carried = false;
        });
    }

    /// Ends the connection. The program still reads what has arrived, then gets `failure`.
    pub(crate) fn fail(&self, failure: Failure) {
        self.change(|state| {
            if !state.is_over() {
                tracing::debug!(why = %failure, "a remote connection has ended");
                state.failure = Some(failure);
            }
        });
    }

    /// Ends the connection, and withholds what the program has not read.
    pub(crate) fn revoke(&self, why: &str) {
        self.fail(Failure::new(ErrorKind::PermissionDenied, why));
        self.change(|state| state.inbound.discard());
    }

    /// Gives the program the end of its input. Its output still flows.
    pub(crate) fn end_input(&self) {
        self.change(|state| state.inbound.ended |= state.failure.is_none());
    }

    /// Ends the connection in good order.
    pub(crate) fn hang_up(&self) {
        self.end_input();
        self.fail(Failure::new(
            ErrorKind::BrokenPipe,
            "the connection is closed",
        ));
    }

    /// Takes a message of the plain transport, once there is room. False if the connection is over.
    pub(crate) async fn deliver(&self, message: &[u8]) -> bool {
        loop {
            {
                let mut state = self.state();
                if state.is_over() {
                    return false;
                }
                if message.is_empty() || state.inbound.ended {
                    return true;
                }
                if state.has_room() {
                    self.take_in(&mut state, message);
                    return true;
                }
            }
            // The other end cannot be heard while it is kept waiting.
            let mut room = pin!(self.until(|state| state.has_room() || state.is_over()));
            self.pulse.beat();
            while timeout(self.limits.ping, &mut room).await.is_err() {
                self.pulse.beat();
            }
        }
    }

    /// Takes message `number`, unless it has come before.
    pub(crate) fn receive(&self, number: u64, message: &[u8]) -> Result<(), Failure> {
        let mut state = self.state();
        let expected = state.inbound.received + 1;
        if number < expected || state.inbound.ended || state.failure.is_some() {
            Ok(())
        } else if number > expected {
            let message = format!("message {number} came in place of message {expected}");
            Err(Failure::protocol(message))
        } else if message.len() > self.limits.message_bytes {
            Err(Failure::too_large(self.limits.message_bytes))
        } else if !message.is_empty() && !state.has_room() {
            let message = format!("more than the window of {} bytes was sent", state.window);
            Err(Failure::protocol(message))
        } else {
            self.take_in(&mut state, message);
            Ok(())
        }
    }

    fn take_in(&self, state: &mut State, message: &[u8]) {
        state.take_in(message);
        if state.inbound.received == 1 || message.is_empty() {
            self.changed.notify_waiters();
        }
    }

    /// The other end has handed on the messages up to `number`.
    pub(crate) fn acknowledged(&self, number: u64) -> Result<(), Failure> {
        let mut state = self.state();
        state.outbound.release(number)?;
        wake(&mut state.writer);
        if state.is_over() {
            wake(&mut state.sender);
            self.changed.notify_waiters();
        }
        Ok(())
    }
}

/// What a socket is to send next.
#[derive(Default)]
pub(crate) struct Batch {
    /// The number of the first message.
    pub(crate) first: u64,
    pub(crate) messages: Vec<Bytes>,
    pub(crate) ack: Option<u64>,
    /// Nothing was due but a sign of life.
    pub(crate) ping: bool,
}

/// One socket's hold on a connection.
pub(crate) struct Lease {
    pub(crate) pipe: Arc<Pipe>,
    number: u64,
}

impl Lease {
    /// Waits for something to send. `None` once the connection is over or has another socket.
    pub(crate) async fn next(&self) -> Option<Batch> {
        poll_fn(|cx| {
            let budget = ready!(tokio::task::coop::poll_proceed(cx));
            let mut state = self.pipe.state();
            if state.lease != self.number || state.is_over() {
                return Poll::Ready(None);
            }
            let first = state.outbound.sent + 1;
            let messages = state.outbound.take(BATCH_BYTES);
            let owes_ack = state.resumes && state.inbound.owes_ack(state.window);
            if messages.is_empty() && !owes_ack {
                state.sender = Some(cx.waker().clone());
                return Poll::Pending;
            }
            budget.made_progress();
            if !state.resumes {
                let sent = state.outbound.sent;
                let _ = state.outbound.release(sent);
                wake(&mut state.writer);
            }
            let ack = owes_ack.then(|| state.inbound.take_ack());
            if state.is_over() {
                self.pipe.changed.notify_waiters();
            }
            Poll::Ready(Some(Batch {
                first,
                messages,
                ack,
                ping: false,
            }))
        })
        .await
    }

    /// Like [`next`](Self::next), but gives a ping whenever `timer` runs out.
    pub(crate) async fn next_or_ping(&self, timer: &mut Pin<Box<Sleep>>) -> Option<Batch> {
        tokio::select! {
            biased;
            () = timer.as_mut() => {}
            batch = self.next() => return batch,
        }
        timer.set(sleep(self.pipe.limits.ping));
        self.pipe.change(|state| {
            if state.lease != self.number || state.is_over() {
                return None;
            }
            // A connection that has gone idle gives back what its last burst took.
            state.inbound.shrink();
            state.outbound.shrink();
            Some(Batch {
                ack: state.resumes.then(|| state.inbound.take_ack()),
                ping: true,
                ..Batch::default()
            })
        })
    }

    pub(crate) fn ping_timer(&self) -> Pin<Box<Sleep>> {
        Box::pin(sleep(self.pipe.limits.ping))
    }

    /// Waits until the connection fails or has another socket.
    pub(crate) async fn revoked(&self) {
        let revoked = |state: &State| state.lease != self.number || state.failure.is_some();
        self.pipe.until(revoked).await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pipe.change(|state| {
            state.carried &= state.lease != self.number;
        });
    }
}
