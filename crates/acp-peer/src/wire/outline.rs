//! Finds the id and the method of a line that is too long to keep or too broken to parse.

const MAX_STRING: usize = 1024;
const MAX_OUTLINE: usize = 8 * MAX_STRING;

/// The top level of the first JSON object in a line, with every nested value emptied and every
/// long string replaced by `null`. It is built a piece at a time, in constant memory.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    text: Vec<u8>,
    depth: usize,
    /// Where in `text` the open string began.
    string: Option<usize>,
    escaped: bool,
    done: bool,
}

impl Outline {
    pub(crate) fn of(line: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(line);
        outline
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// The outline as if the line ended here, with whatever is open closed.
    pub(crate) fn so_far(&self) -> Self {
        let mut outline = self.clone();
        let text = &mut outline.text;
        match (self.depth, self.string) {
            (1, Some(start)) => {
                text.truncate(start);
                text.extend_from_slice(b"null}");
            }
            (2.., _) if text.ends_with(b"[") => text.extend_from_slice(b"]}"),
            (2.., _) => text.extend_from_slice(b"}}"),
            _ => {}
        }
        outline
    }

    /// Whether it has a result or an error, with or without an id.
    pub(crate) fn is_response(&self) -> bool {
        let text = str::from_utf8(&self.text).unwrap_or_default();
        let found = super::members(text, ["method", "result", "error"]);
        found.is_some_and(|[method, result, error]| method.is_none() && result.or(error).is_some())
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8]) {
        if self.depth == 0 {
            bytes = &bytes[memchr::memchr(b'{', bytes).unwrap_or(bytes.len())..];
        }
        for &byte in bytes {
            if self.done || self.text.len() > MAX_OUTLINE {
                return;
            }
            match self.string {
                Some(start) => self.in_string(byte, start),
                None => self.between_strings(byte),
            }
        }
    }

    fn in_string(&mut self, byte: u8, start: usize) {
        let closes = byte == b'"' && !self.escaped;
        self.escaped = byte == b'\\' && !self.escaped;
        if closes {
            self.string = None;
        }
        if self.depth > 1 {
            return;
        }
        if self.text.len() - start <= MAX_STRING {
            self.text.push(byte);
        } else if closes {
            self.text.truncate(start);
            self.text.extend_from_slice(b"null");
        }
    }

    fn between_strings(&mut self, byte: u8) {
        let outer = self.depth <= 1;
        match byte {
            b'"' => self.string = Some(self.text.len()),
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        if (outer || self.depth <= 1) && !byte.is_ascii_whitespace() {
            self.text.push(byte);
        }
        self.done = self.depth == 0;
    }
}
