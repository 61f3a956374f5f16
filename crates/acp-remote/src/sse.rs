//! Server-sent events, written and read. No I/O.

use std::io::Write;

use crate::failure::Failure;

/// What an idle stream sends.
pub(crate) const COMMENT: &[u8] = b":\n\n";
/// The room that a line may take beyond its data.
const FIELD_BYTES: usize = 64;

/// Appends an event. `data` has no line end.
pub(crate) fn write(out: &mut Vec<u8>, kind: Option<&str>, id: Option<u64>, data: &[u8]) {
    if let Some(kind) = kind {
        let _ = writeln!(out, "event: {kind}");
    }
    if let Some(id) = id {
        let _ = writeln!(out, "id: {id}");
    }
    out.extend_from_slice(b"data: ");
    out.extend_from_slice(data);
    out.extend_from_slice(b"\n\n");
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Event {
    /// Empty for a message.
    pub(crate) kind: Vec<u8>,
    /// The event's own id, if that is a number.
    pub(crate) id: Option<u64>,
    pub(crate) data: Vec<u8>,
}

/// Reads events from pieces of any size, as the HTML standard says, in bounded memory.
#[derive(Default)]
pub(crate) struct Decoder {
    limit: usize,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    event: Event,
    has_data: bool,
    /// `event` was given out, and is cleared at the next call.
    delivered: bool,
    after_cr: bool,
    past_first_line: bool,
}

impl Decoder {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    /// Consumes `input` up to the end of the next event, or all of it.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Result<Option<&Event>, Failure> {
        if std::mem::take(&mut self.delivered) {
            self.clear();
        }
        while !input.is_empty() {
            if std::mem::take(&mut self.after_cr) && input[0] == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let piece = &input[..end.unwrap_or(input.len())];
            if self.partial.len() + piece.len() > self.limit.saturating_add(FIELD_BYTES) {
                return Err(Failure::too_large(self.limit));
            }
            let Some(end) = end else {
                self.partial.extend_from_slice(std::mem::take(input));
                break;
            };
            self.after_cr = input[end] == b'\r';
            *input = &input[end + 1..];
            if self.partial.is_empty() {
                self.line(piece)?;
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(piece);
                self.line(&line)?;
            }
            if self.delivered {
                return Ok(Some(&self.event));
            }
        }
        Ok(None)
    }

    fn line(&mut self, mut line: &[u8]) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.past_first_line, true) {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        let colon = line.iter().position(|&byte| byte == b':');
        let (field, value) = colon.map_or((line, &[][..]), |at| (&line[..at], &line[at + 1..]));
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            _ if line.is_empty() && self.has_data => self.delivered = true,
            _ if line.is_empty() => self.clear(),
            b"data" => {
                if std::mem::replace(&mut self.has_data, true) {
                    self.event.data.push(b'\n');
                }
                self.event.data.extend_from_slice(value);
                if self.event.data.len() > self.limit {
                    return Err(Failure::too_large(self.limit));
                }
            }
            b"event" if value == b"message" => self.event.kind.clear(),
            b"event" => value.clone_into(&mut self.event.kind),
            b"id" => self.event.id = number(value),
            _ => {}
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.has_data = false;
        self.event.id = None;
        self.event.kind.clear();
        self.event.data.clear();
        self.event.data.shrink_to(64 << 10);
    }
}

pub(crate) fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}
