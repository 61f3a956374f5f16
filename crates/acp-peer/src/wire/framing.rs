//! Splits a byte stream into lines, in bounded memory.

use super::Outline;

/// The least room that a read is offered on a busy connection: the size of a pipe.
const READ_SIZE: usize = 64 << 10;
/// The same until a read fills its room, so that an idle connection stays small.
const FIRST_READ_SIZE: usize = 2 << 10;

/// Gives back the memory that one big message took.
pub(crate) fn release_spare(buffer: &mut Vec<u8>) {
    if buffer.capacity() > 16 * READ_SIZE && buffer.len() <= READ_SIZE {
        buffer.shrink_to(2 * READ_SIZE);
    }
}

pub(crate) enum Frame<'a> {
    /// A line without its LF or CRLF, and with it.
    Line {
        line: &'a [u8],
        #[cfg_attr(not(feature = "relay"), expect(dead_code))]
        whole: &'a [u8],
    },
    /// The start of a line that has just passed the limit, and may never end.
    Overflowing(Outline),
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
    read_size: usize,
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
            read_size: FIRST_READ_SIZE,
            discarding: None,
            ended: false,
        }
    }

    /// The next whole line, if the buffer holds one.
    pub(crate) fn next(&mut self) -> Option<Frame<'_>> {
        let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) else {
            self.searched = self.buffer.len();
            return self.discard_excess();
        };
        let end = self.searched + offset;
        let (line, whole) = (
            &self.buffer[self.start..end],
            &self.buffer[self.start..=end],
        );
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        (self.start, self.searched) = (end + 1, end + 1);
        if self.discarding.is_none() && line.len() <= self.limit {
            return Some(Frame::Line { line, whole });
        }
        let mut outline = self.discarding.take().unwrap_or_default();
        outline.feed(line);
        Some(Frame::Oversized(outline))
    }

    fn discard_excess(&mut self) -> Option<Frame<'static>> {
        let partial = &self.buffer[self.start..];
        let is_new = self.discarding.is_none();
        // One byte more may be the CR of a CRLF.
        if is_new && partial.len() <= self.limit.saturating_add(1) {
            return None;
        }
        let outline = self.discarding.get_or_insert_default();
        outline.feed(partial);
        self.start = self.buffer.len();
        is_new.then(|| Frame::Overflowing(outline.so_far()))
    }

    /// The buffer to append input to, once [`next`](Self::next) has returned `None`.
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        if self.buffer.len() >= self.read_size {
            self.read_size = READ_SIZE.min(4 * self.read_size);
        }
        self.buffer.drain(..self.start);
        (self.start, self.searched) = (0, self.buffer.len());
        release_spare(&mut self.buffer);
        self.buffer.reserve(self.read_size);
        &mut self.buffer
    }

    /// Everything that has been read, whether or not it is whole lines.
    #[cfg(feature = "relay")]
    pub(crate) fn take_all(&mut self) -> &[u8] {
        let start = std::mem::replace(&mut self.start, self.buffer.len());
        self.searched = self.start;
        &self.buffer[start..]
    }

    /// Notes the end of input, which also ends a last line that has no LF.
    pub(crate) fn end(&mut self) {
        self.ended = true;
        if self.start < self.buffer.len() || self.discarding.is_some() {
            self.buffer.push(b'\n');
        }
    }

    /// Whether the input is in the middle of a line that is over the limit.
    pub(crate) fn is_discarding(&self) -> bool {
        self.discarding.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended
    }
}
