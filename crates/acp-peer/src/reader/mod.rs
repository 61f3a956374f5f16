//! The reader: from the input to the dispatcher, a line at a time.

mod dispatch;
mod throttle;

use std::io;
use std::sync::Arc;

use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout_at};

use self::dispatch::Dispatcher;
use crate::peer::PeerState;
use crate::transport::{Direction, Input, Tap};
use crate::wire::{Frame, Framer};
use crate::{Error, ErrorKind, Handler};

pub(crate) struct Reader {
    state: Arc<PeerState>,
    input: Input,
    tap: Tap,
    framer: Framer,
    dispatcher: Dispatcher,
    /// When the open calls fail, if the oversized line that is being discarded has not ended.
    overflow_deadline: Option<Instant>,
}

impl Reader {
    pub(crate) fn new(
        state: Arc<PeerState>,
        input: Input,
        tap: Tap,
        handler: Box<dyn Handler>,
    ) -> Self {
        let framer = Framer::new(state.config.limits.line_bytes);
        let dispatcher = Dispatcher::new(state.clone(), handler);
        Self {
            state,
            input,
            tap,
            framer,
            dispatcher,
            overflow_deadline: None,
        }
    }

    /// Reads to the end of input. Dropping the future loses nothing: a new one carries on.
    pub(crate) async fn run(&mut self) -> io::Result<()> {
        loop {
            if self.dispatcher.throttle.is_due() {
                self.dispatcher.throttle.pause().await;
            }
            let ended = self.framer.has_ended();
            match self.framer.next() {
                Some(Frame::Line { line, .. }) => {
                    self.tap.line(Direction::Incoming, line);
                    self.dispatcher.line(line);
                }
                Some(Frame::Overflowing(so_far)) => {
                    self.overflow_deadline = self.after_a_stall();
                    self.dispatcher.overflowing(&so_far);
                }
                Some(Frame::Oversized(outline)) => self.dispatcher.oversized(&outline),
                None if ended => return Ok(()),
                None => self.read().await?,
            }
        }
    }

    async fn read(&mut self) -> io::Result<()> {
        let deadline = self
            .overflow_deadline
            .filter(|_| self.framer.is_discarding());
        let read = self.input.read_buf(self.framer.buffer());
        let count = match deadline {
            None => Ok(read.await),
            // Boxed, since every idle connection would carry the timer.
            Some(deadline) => Box::pin(timeout_at(deadline, read)).await,
        };
        if let Ok(count) = count
            && count? == 0
        {
            self.framer.end();
        }
        // Not only at a timeout: endless input is always ready.
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.overflow_deadline = self.after_a_stall();
            let limit = self.state.config.limits.line_bytes;
            let why = format!("a message is over the limit of {limit} bytes, and does not end");
            self.fail_calls(&Error::new(ErrorKind::TooLarge, why));
        }
        Ok(())
    }

    fn after_a_stall(&self) -> Option<Instant> {
        Instant::now().checked_add(self.state.config.limits.stall)
    }

    pub(crate) fn begin_closing(&mut self) {
        self.dispatcher.begin_closing();
    }

    /// Fails the calls that can no longer be answered.
    pub(crate) fn end_calls(&mut self) {
        self.fail_calls(&Error::closed());
    }

    fn fail_calls(&mut self, error: &Error) {
        for entry in self.state.outgoing.take_all() {
            self.dispatcher.resolve(entry, Err(error.clone()), 0);
        }
    }
}
