//! The transcript format: one JSON object a line, for each line that a side sent.
//!
//! ```text
//! {"from":"client","time":"2026-12-25T20:52:17.123Z","message":{"jsonrpc":"2.0","method":"…"}}
//! {"from":"agent","raw":"a line that is no JSON"}
//! ```

use std::borrow::Cow;
use std::io::{BufRead, Read};

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Error, Result, Side};

/// Stands for a string that was taken out of a transcript. Nothing is concluded from its content.
pub(crate) const REDACTED: &str = "[redacted]";

/// Twice the longest line that our peers accept by default.
const MAX_LINE_BYTES: u64 = 128 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();
const ENTRY_FORM: &str = r#"each line is {"from": "client" or "agent", "message": {…}}, or has "raw": "…" in place of "message""#;

/// Appends the entry for one line of a connection. JSON goes in as it was sent.
pub(crate) fn encode(out: &mut Vec<u8>, from: Side, time: Option<Timestamp>, line: &[u8]) {
    let time = time
        .map(|time| format!(r#""time":"{time:.3}","#))
        .unwrap_or_default();
    out.extend(format!(r#"{{"from":"{from}",{time}"#).bytes());
    match String::from_utf8_lossy(line) {
        Cow::Borrowed(text)
            if !text.contains('\n') && serde_json::from_str::<IgnoredAny>(text).is_ok() =>
        {
            out.extend(br#""message":"#);
            out.extend(line.trim_ascii());
        }
        Cow::Borrowed(text) => out.extend(format!(r#""raw":{}"#, Value::from(text)).bytes()),
        Cow::Owned(text) => {
            out.extend(format!(r#""raw":{},"invalidUtf8":true"#, Value::from(text)).bytes())
        }
    }
    out.extend(b"}\n");
}

/// One line of a recorded connection.
#[derive(Debug)]
pub(crate) struct Entry<'a> {
    /// The line of the file, from 1.
    pub(crate) number: u64,
    pub(crate) from: Side,
    pub(crate) time: Option<Timestamp>,
    /// What was on the wire, without its LF.
    pub(crate) line: Cow<'a, [u8]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Stored<'a> {
    #[serde(borrow)]
    from: Cow<'a, str>,
    /// Other recorders spell times their own way, which costs the time and not the entry.
    #[serde(default)]
    time: Value,
    #[serde(borrow, default, deserialize_with = "even_null")]
    message: Option<&'a RawValue>,
    raw: Option<String>,
    #[serde(default)]
    invalid_utf8: bool,
}

/// A peer can send the line `null`, which is not the same as no message.
fn even_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// Reads a transcript one entry at a time.
#[derive(Debug)]
pub(crate) struct Reader<R> {
    name: String,
    input: R,
    buffer: Vec<u8>,
    number: u64,
    torn: bool,
}

impl<R: BufRead> Reader<R> {
    pub(crate) fn new(name: impl Into<String>, input: R) -> Self {
        Self {
            name: name.into(),
            input,
            buffer: Vec::new(),
            number: 0,
            torn: false,
        }
    }

    /// Whether the transcript ended in the middle of an entry, as when its recorder was killed.
    pub(crate) fn is_torn(&self) -> bool {
        self.torn
    }

    pub(crate) fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        if !self.next_line()? {
            return Ok(None);
        }
        let line = self.buffer.trim_ascii();
        if !line.starts_with(b"{") {
            let utf16 = line.contains(&0);
            return Err(self.no_entry(if utf16 {
                "it holds NUL bytes, as UTF-16 does; save the file as UTF-8"
            } else {
                "it is no JSON object"
            }));
        }
        let stored: Stored<'_> = match serde_json::from_slice(line) {
            Ok(stored) => stored,
            Err(error) if error.is_eof() && !self.buffer.ends_with(b"\n") => {
                self.torn = true;
                return Ok(None);
            }
            Err(error) => {
                return Err(self.no_entry(&error.to_string().replace("line 1 column", "column")));
            }
        };
        let from = [Side::Agent, Side::Client]
            .into_iter()
            .find(|side| stored.from.eq_ignore_ascii_case(side.as_str()))
            .ok_or_else(|| self.no_entry("`from` names neither side"))?;
        let line = match (stored.message, stored.raw) {
            (Some(message), None) => Cow::Borrowed(message.get().as_bytes()),
            (None, Some(raw)) if stored.invalid_utf8 => Cow::Owned(with_invalid_bytes(&raw)),
            (None, Some(raw)) => Cow::Owned(raw.into_bytes()),
            (None, None) => return Err(self.no_entry("it has neither `message` nor `raw`")),
            (Some(_), Some(_)) => return Err(self.no_entry("it has both `message` and `raw`")),
        };
        let time = stored.time.as_str().and_then(|time| time.parse().ok());
        Ok(Some(Entry {
            number: self.number,
            from,
            time,
            line,
        }))
    }

    /// Fills the buffer with the next line that is not blank.
    fn next_line(&mut self) -> Result<bool> {
        loop {
            self.buffer.clear();
            self.number += 1;
            let read = (&mut self.input)
                .take(MAX_LINE_BYTES + 1)
                .read_until(b'\n', &mut self.buffer)
                .map_err(|error| Error::io(format_args!("cannot read {}", self.name), error))?;
            if read as u64 > MAX_LINE_BYTES {
                let (name, number, mib) = (&self.name, self.number, MAX_LINE_BYTES >> 20);
                return Err(Error::input(format!(
                    "{name}:{number}: the line is longer than {mib} MiB; shorten its text or remove it"
                )));
            }
            if self.buffer.starts_with(BOM) {
                self.buffer.drain(..BOM.len());
            }
            if read == 0 || !self.buffer.trim_ascii().is_empty() {
                return Ok(read > 0);
            }
        }
    }

    fn no_entry(&self, cause: &str) -> Error {
        let (name, number) = (&self.name, self.number);
        Error::input(format!(
            "{name}:{number}: line {number} is no transcript entry: {cause}; {ENTRY_FORM}"
        ))
    }
}

/// Puts a byte that is never UTF-8 where [`encode`] wrote a replacement character.
fn with_invalid_bytes(raw: &str) -> Vec<u8> {
    raw.split(char::REPLACEMENT_CHARACTER)
        .map(str::as_bytes)
        .collect::<Vec<_>>()
        .join(&0xFF)
}
