//! The newest part of a stream of bytes, as text.

use std::mem;

/// Decodes UTF-8 that arrives in arbitrary pieces, and keeps at most `limit` bytes of its end.
#[derive(Debug)]
pub(crate) struct TextTail {
    /// Up to twice the limit, so that cutting the front costs constant time per byte.
    text: String,
    /// The start of a character whose other bytes have yet to arrive.
    partial: Vec<u8>,
    limit: usize,
    cut: bool,
}

impl TextTail {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            text: String::new(),
            partial: Vec::new(),
            limit,
            cut: false,
        }
    }

    /// Returns the text that `bytes` added.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        let mut pending = mem::take(&mut self.partial);
        pending.extend_from_slice(bytes);
        self.partial = pending.split_off(whole_characters(&pending));
        let added = String::from_utf8_lossy(&pending).into_owned();
        self.text.push_str(&added);
        if self.text.len() / 2 > self.limit {
            self.text.drain(..self.start());
            self.cut = true;
        }
        added
    }

    /// Ends the stream: half a character will never be completed now.
    pub(crate) fn finish(&mut self) {
        if !mem::take(&mut self.partial).is_empty() {
            self.text.push(char::REPLACEMENT_CHARACTER);
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text[self.start()..]
    }

    pub(crate) fn is_truncated(&self) -> bool {
        self.cut || self.text.len() > self.limit
    }

    fn start(&self) -> usize {
        let mut start = self.text.len().saturating_sub(self.limit);
        while !self.text.is_char_boundary(start) {
            start += 1;
        }
        start
    }
}

/// The length of `bytes` without the unfinished character at its end, if there is one.
pub(super) fn whole_characters(bytes: &[u8]) -> usize {
    let unfinished = |&start: &usize| {
        str::from_utf8(&bytes[start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len())
        .find(unfinished)
        .unwrap_or(bytes.len())
}
