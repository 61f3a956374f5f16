//! Splits a byte stream into lines, in bounded memory.

use super::Outline;

/// The least room that a read is offered: the size of a pipe.
const READ_SIZE: usize = 64 << 10;

/// Gives back the memory that one big message took.
pub(crate) fn release_spare(buffer: &mut Vec<u8>) {
    if buffer.capacity() > 16 * READ_SIZE && buffer.len() <= READ_SIZE {
        buffer.shrink_to(2 * READ_SIZE);
    }
}

pub(crate) enum Frame<'a> {
    /// A line without its LF or CRLF.
    Line(&'a [u8]),
    /// What is left of a line that was over the limit.
    Oversized(Outline),
}

pub(crate) struct Framer {
    buffer: Vec<u8>,
    /// Where the current line starts.
    start: usize,
    /// No LF lies between `start` and here, so a long line is searched only once.
    searched: usize,
    limit: usize,
    discarding: Option<Outline>,
    ended: bool,
}

impl Framer {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            limit,
            discarding: None,
            ended: false,
        }
    }

    /// The next whole line, if the buffer holds one.
    pub(crate) fn next(&mut self) -> Option<Frame<'_>> {
        let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) else {
            self.searched = self.buffer.len();
            return None;
        };
        let end = self.searched + offset;
        let line = &self.buffer[self.start..end];
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        (self.start, self.searched) = (end + 1, end + 1);
        if self.discarding.is_none() && line.len() <= self.limit {
            return Some(Frame::Line(line));
        }
        let mut outline = self.discarding.take().unwrap_or_default();
        outline.feed(line);
        Some(Frame::Oversized(outline))
    }

    /// The buffer to append input to, once [`next`](Self::next) has returned `None`.
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        let partial = &self.buffer[self.start..];
        // One byte more may be the CR of a CRLF.
        if self.discarding.is_some() || partial.len() > self.limit.saturating_add(1) {
            self.discarding.get_or_insert_default().feed(partial);
            self.start = self.buffer.len();
        }
        self.buffer.drain(..self.start);
        (self.start, self.searched) = (0, self.buffer.len());
        release_spare(&mut self.buffer);
        self.buffer.reserve(READ_SIZE);
        &mut self.buffer
    }

    /// Notes the end of input, which also ends a last line that has no LF.
    pub(crate) fn end(&mut self) {
        self.ended = true;
        if self.start < self.buffer.len() || self.discarding.is_some() {
            self.buffer.push(b'\n');
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended
    }
}
