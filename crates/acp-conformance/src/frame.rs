//! One line of a connection, and the side that sent it.

use std::fmt;
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How much of a line a [`Frame`] keeps.
const KEPT_BYTES: usize = 2048;

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The program that answers prompts.
    Agent,
    /// The editor or app that sends them.
    Client,
}

impl Side {
    /// The opposite end.
    #[must_use]
    pub fn other(self) -> Self {
        match self {
            Self::Agent => Self::Client,
            Self::Client => Self::Agent,
        }
    }

    /// `agent` or `client`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Client => "client",
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One line of one connection, kept as evidence. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Frame {
    source: Arc<str>,
    line: u64,
    from: Side,
    time: Option<Timestamp>,
    text: Arc<str>,
    size: usize,
    /// All of a line that is longer than `text`, for as long as something else keeps it.
    whole: Weak<String>,
    blamed: bool,
}

impl Frame {
    pub(crate) fn new(
        source: Arc<str>,
        line: u64,
        from: Side,
        time: Option<Timestamp>,
        bytes: &[u8],
    ) -> Self {
        let mut end = bytes.len().min(KEPT_BYTES);
        // Step back over continuation bytes, so that the cut splits no character.
        while end + 3 > KEPT_BYTES && bytes.get(end).is_some_and(|byte| byte & 0xC0 == 0x80) {
            end -= 1;
        }
        Self {
            source,
            line,
            from,
            time,
            text: String::from_utf8_lossy(&bytes[..end]).into(),
            size: bytes.len(),
            whole: Weak::new(),
            blamed: false,
        }
    }

    /// The transcript's name, or the name of the live connection.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The line's number in its source, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Who sent the line.
    pub fn side(&self) -> Side {
        self.from
    }

    /// The first 2 KiB of the line. It is a peer's text: escape it before showing it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The length of the whole line in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn time(&self) -> Option<Timestamp> {
        self.time
    }

    /// Whether the line is longer than [`Self::text`].
    pub(crate) fn is_cut(&self) -> bool {
        self.size > KEPT_BYTES
    }

    pub(crate) fn whole(&self) -> Option<Arc<String>> {
        self.whole.upgrade()
    }

    pub(crate) fn with_whole(mut self, whole: &Arc<String>) -> Self {
        self.whole = Arc::downgrade(whole);
        self
    }

    /// Whether a rule has already been failed for this line.
    pub(crate) fn is_blamed(&self) -> bool {
        self.blamed
    }

    pub(crate) fn blame(&mut self) {
        self.blamed = true;
    }
}
