//! The reader: from the input to the dispatcher, a line at a time.

mod dispatch;
mod throttle;

use std::io;
use std::sync::Arc;

use tokio::io::AsyncReadExt;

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
            if self.dispatcher.throttle.is_due() {
                self.dispatcher.throttle.pause().await;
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
}
