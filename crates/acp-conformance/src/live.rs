//! A connection of raw lines to the program under test.
//!
//! Nothing is repaired on the way, since the faults are what the harness is after. Each line of
//! both sides goes to the monitor in the order in which the harness wrote or read it.

use std::{fmt, ops::Deref, sync::Arc};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
    task::AbortHandle,
    time::{Instant, timeout_at},
};

use crate::{
    Frame, Side,
    monitor::{End, Monitor},
    report::Ledger,
    version::Version,
};

/// The most lines that the target may send between two calls of [`Live::renew`].
const MAX_LINES: usize = 50_000;
/// The most bytes that it may send in that time, and so also the longest line.
const MAX_BYTES: usize = 32 << 20;
/// The most JSON values that it may send in that time. Parsed, each takes far more than its bytes.
const MAX_VALUES: usize = 1_000_000;

/// One line of either side, cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Line(Arc<Content>);

#[derive(Debug)]
pub(crate) struct Content {
    pub(crate) frame: Frame,
    /// `Null` for a line that is not JSON.
    pub(crate) message: Value,
    /// The version that it was judged by.
    pub(crate) version: Version,
    /// Whether it is the `idle` that ends a session's work in version 2.
    pub(crate) ends_work: bool,
}

impl Deref for Line {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.0
    }
}

impl Line {
    pub(crate) fn method(&self) -> Option<&str> {
        self.message["method"].as_str()
    }

    pub(crate) fn id(&self) -> Option<&Value> {
        self.message.get("id")
    }

    pub(crate) fn params(&self) -> &Value {
        &self.message["params"]
    }

    pub(crate) fn result(&self) -> Option<&Value> {
        self.message.get("result")
    }

    pub(crate) fn error_code(&self) -> Option<i64> {
        self.message["error"]["code"].as_i64()
    }

    /// Whether this line is the response to `request`, which the other side sent.
    pub(crate) fn answers(&self, request: &Line) -> bool {
        self.frame.side() != request.frame.side()
            && self.message.get("method").is_none()
            && self.id().is_some_and(|id| request.id() == Some(id))
    }
}

/// Why no line came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Timeout,
    Closed,
    Flood,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timeout => f.write_str("did not answer in time"),
            Self::Closed => f.write_str("closed its output"),
            Self::Flood => write!(
                f,
                "sent more than {MAX_LINES} lines, {MAX_VALUES} values or {} MiB in one probe",
                MAX_BYTES >> 20
            ),
        }
    }
}

pub(crate) struct Live {
    reader: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    /// The start of the next line. It is kept here so that a read can be abandoned at a deadline.
    partial: Vec<u8>,
    /// Unbounded, so that a target that stops reading cannot stall the harness. All that is
    /// queued is a probe's own script or the answer to a line within the allowance.
    outbox: Option<mpsc::UnboundedSender<Vec<u8>>>,
    writer: Writer,
    monitor: Monitor,
    role: Side,
    lines_left: usize,
    bytes_left: usize,
    values_left: usize,
}

/// The writing task, which must not outlive the connection even if its pipe is full.
struct Writer(AbortHandle);

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Live {
    /// Connects the harness, which plays `role`.
    pub(crate) fn new(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        monitor: Monitor,
        role: Side,
    ) -> Self {
        let (outbox, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
        // A failed write needs no report of its own: the answer that it was owed stays away.
        let writing = tokio::spawn(async move {
            let mut writer = Box::pin(writer);
            while let Some(line) = queued.recv().await {
                writer.write_all(&line).await?;
                writer.flush().await?;
            }
            writer.shutdown().await
        });
        Self {
            reader: BufReader::new(Box::new(Box::pin(reader))),
            partial: Vec::new(),
            outbox: Some(outbox),
            writer: Writer(writing.abort_handle()),
            monitor,
            role,
            lines_left: MAX_LINES,
            bytes_left: MAX_BYTES,
            values_left: MAX_VALUES,
        }
    }

    pub(crate) fn send(&mut self, message: &Value) -> Line {
        self.send_raw(message.to_string().as_bytes())
    }

    /// Queues `line`, whatever it holds, and a line feed.
    pub(crate) fn send_raw(&mut self, line: &[u8]) -> Line {
        if let Some(outbox) = &self.outbox {
            let _ = outbox.send([line, b"\n"].concat());
        }
        self.observe(self.role, line)
    }

    /// The target's next line. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self, deadline: Instant) -> Result<Line, Stop> {
        if self.lines_left == 0 {
            return Err(Stop::Flood);
        }
        let room = self.bytes_left.saturating_sub(self.partial.len());
        let mut reader = (&mut self.reader).take(room as u64);
        timeout_at(deadline, reader.read_until(b'\n', &mut self.partial))
            .await
            .map_err(|_| Stop::Timeout)?
            .map_err(|_| Stop::Closed)?;

        let whole = self.partial.ends_with(b"\n");
        if !whole && self.partial.len() >= self.bytes_left {
            return Err(Stop::Flood);
        }
        if self.partial.is_empty() {
            return Err(Stop::Closed);
        }
        let values = memchr::memchr3_iter(b'{', b'[', b',', &self.partial).count();
        let Some(values_left) = self.values_left.checked_sub(values) else {
            self.lines_left = 0;
            return Err(Stop::Flood);
        };
        self.values_left = values_left;
        let bytes = std::mem::take(&mut self.partial);
        self.lines_left -= 1;
        self.bytes_left -= bytes.len();
        let text = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
        let line = self.observe(self.role.other(), text);
        // After we hang up, the target may be ended in the middle of a write.
        if !whole && self.outbox.is_some() {
            self.monitor.unterminated(&line.frame);
        }
        Ok(line)
    }

    fn observe(&mut self, from: Side, line: &[u8]) -> Line {
        let seen = self.monitor.feed(from, line, Some(jiff::Timestamp::now()));
        Line(Arc::new(Content {
            frame: seen.frame,
            message: seen.message.unwrap_or_default(),
            version: seen.version,
            ends_work: seen.ends_work,
        }))
    }

    /// Gives the target a fresh allowance of lines and bytes.
    pub(crate) fn renew(&mut self) {
        self.lines_left = MAX_LINES;
        self.bytes_left = MAX_BYTES;
        self.values_left = MAX_VALUES;
    }

    /// Closes the target's input, behind what is queued. Its output can still be read.
    pub(crate) fn hang_up(&mut self) {
        self.outbox = None;
        self.monitor.hung_up();
    }

    pub(crate) fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub(crate) fn monitor_mut(&mut self) -> &mut Monitor {
        &mut self.monitor
    }

    /// Ends the connection and returns what the monitor found on it.
    pub(crate) fn finish(self, end: End) -> Ledger {
        drop(self.writer);
        self.monitor.finish(end)
    }
}
