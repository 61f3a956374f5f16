//! The numbered messages of each direction. No I/O.
//!
//! ```text
//! sender:    1 ‥ released │ ‥ sent │ ‥ last        kept: all past `released`
//! receiver:  1 ‥ handed   │ ‥ received             buffered: all past `handed`
//!
//!            released ≤ handed ≤ received ≤ the highest ever sent ≤ last
//! ```
//!
//! An acknowledgement moves `released` up to `handed`, and a new socket moves `sent` to `received`.
//! A message is taken only while less than the window is kept. What the receiver buffers is a part
//! of what the sender keeps, so it has room for whatever comes, and never has to stop reading.
//! It acknowledges each quarter of a window, so a sender that waits is always released.
//!
//! An empty message is the last of its direction.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::failure::Failure;

/// How much is gathered for one write to a socket.
pub(crate) const BATCH_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Outbound {
    kept: VecDeque<Bytes>,
    /// The size of `kept`, with a line end for each message.
    pub(super) bytes: usize,
    pub(super) released: u64,
    pub(super) sent: u64,
    highest_sent: u64,
    pub(super) ended: bool,
}

impl Outbound {
    pub(super) fn push(&mut self, message: Bytes) {
        self.ended = message.is_empty();
        self.bytes += message.len() + 1;
        self.kept.push_back(message);
    }

    /// Takes the next messages to send, until they fill `room`. They stay kept.
    pub(super) fn take(&mut self, room: usize) -> Vec<Bytes> {
        let unsent = self.kept.range((self.sent - self.released) as usize..);
        let mut bytes = 0;
        let fits = |message: &&Bytes| {
            let fits = bytes < room;
            bytes += message.len() + 1;
            fits
        };
        let messages: Vec<Bytes> = unsent.take_while(fits).cloned().collect();
        self.sent += messages.len() as u64;
        self.highest_sent = self.highest_sent.max(self.sent);
        messages
    }

    /// Forgets the messages up to `number`. An older acknowledgement changes nothing.
    pub(super) fn release(&mut self, number: u64) -> Result<(), Failure> {
        if number > self.highest_sent {
            let message = format!("message {number} was acknowledged, but never sent");
            return Err(Failure::protocol(message));
        }
        let count = number.saturating_sub(self.released);
        for message in self.kept.drain(..count as usize) {
            self.bytes -= message.len() + 1;
        }
        self.released += count;
        self.sent = self.sent.max(self.released);
        Ok(())
    }

    /// Goes on after `received`, on a new socket.
    pub(super) fn rewind(&mut self, received: u64) -> Result<(), Failure> {
        if !(self.released..=self.highest_sent).contains(&received) {
            let message = format!("cannot resume after message {received}, which is not kept");
            return Err(Failure::protocol(message));
        }
        self.sent = received;
        Ok(())
    }

    pub(super) fn is_done(&self) -> bool {
        self.ended && self.kept.is_empty()
    }

    pub(super) fn shrink(&mut self) {
        self.kept.shrink_to_fit();
    }
}

#[derive(Default)]
pub(super) struct Inbound {
    /// Whole lines, but for the part of the first that has been handed on.
    buffer: VecDeque<u8>,
    pub(super) mid_line: bool,
    pub(super) received: u64,
    handed: u64,
    /// The last acknowledgement that was taken for sending, and the bytes handed on since.
    acknowledged: u64,
    unacknowledged_bytes: usize,
    pub(super) ended: bool,
}

impl Inbound {
    pub(super) fn bytes(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn push(&mut self, message: &[u8]) {
        self.received += 1;
        if message.is_empty() {
            self.ended = true;
        } else if memchr::memchr(b'\n', message).is_none() {
            self.buffer.extend(message);
            self.buffer.push_back(b'\n');
        } else {
            // Within one message a line end is only white space.
            let flat = |&byte: &u8| if byte == b'\n' { b' ' } else { byte };
            self.buffer.extend(message.iter().map(flat).chain([b'\n']));
        }
        self.settle();
    }

    /// Hands up to `room` bytes to `take`.
    pub(super) fn hand_on(&mut self, room: usize, take: impl FnOnce(&[u8])) {
        let front = self.buffer.as_slices().0;
        let piece = &front[..room.min(front.len())];
        take(piece);
        self.mid_line = piece.last().map_or(self.mid_line, |&last| last != b'\n');
        self.handed += memchr::memchr_iter(b'\n', piece).count() as u64;
        self.unacknowledged_bytes += piece.len();
        self.buffer.drain(..piece.len());
        self.settle();
    }

    pub(super) fn discard(&mut self) {
        self.unacknowledged_bytes += std::mem::take(&mut self.buffer).len();
        self.settle();
    }

    /// The last message takes no room, so it is handed on with the one before it.
    fn settle(&mut self) {
        if self.buffer.is_empty() {
            self.handed = self.received;
            self.buffer.shrink_to(16 * BATCH_BYTES);
        }
    }

    pub(super) fn owes_ack(&self, window: usize) -> bool {
        self.handed > self.acknowledged
            && (self.unacknowledged_bytes >= window / 4 || self.ended && self.buffer.is_empty())
    }

    pub(super) fn take_ack(&mut self) -> u64 {
        (self.acknowledged, self.unacknowledged_bytes) = (self.handed, 0);
        self.handed
    }

    /// The last acknowledgement may have been lost with the old socket.
    pub(super) fn repeat_ack(&mut self, window: usize) {
        (self.acknowledged, self.unacknowledged_bytes) = (0, window);
    }

    pub(super) fn is_done(&self) -> bool {
        self.ended && self.acknowledged == self.received
    }

    pub(super) fn shrink(&mut self) {
        self.buffer.shrink_to_fit();
    }
}
