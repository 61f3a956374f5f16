//! The queue between the connection and the file, and the thread that empties it.

use std::io::{self, BufWriter, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::redact::Redactor;
use super::{file, warn};
use crate::{Side, transcript};

/// How many bytes may wait for the disk, unfinished lines included.
const MAX_BACKLOG: usize = 256 << 20;

/// What a queued line costs beside its bytes.
const LINE_OVERHEAD: usize = 64;

/// How long the exit waits for a file that takes nothing more.
const STALL: Duration = Duration::from_secs(3);

enum Event {
    Line(Side, Timestamp, Vec<u8>),
    Overflow,
    End,
}

#[derive(Default)]
struct Gauge {
    backlog: AtomicUsize,
    /// Set for good. A transcript that is cut off blames nobody, while one with a gap would.
    stopped: AtomicBool,
    /// Whether the writer is inside a call to the file system.
    writing: AtomicBool,
}

pub(super) struct Journal {
    events: Sender<Event>,
    gauge: Arc<Gauge>,
    done: Receiver<()>,
}

impl Journal {
    pub(super) fn start(path: PathBuf, redactor: Redactor) -> Self {
        let (events, queue) = mpsc::channel();
        let (working, done) = mpsc::channel();
        let gauge = Arc::new(Gauge::default());
        let journal = Self {
            events,
            gauge: gauge.clone(),
            done,
        };
        thread::spawn(move || {
            if let Err(error) = write(&path, queue, redactor, &gauge) {
                gauge.stopped.store(true, SeqCst);
                warn(&format!(
                    "recording to {path:?} has stopped: {error}. The connection goes on"
                ));
            }
            drop(working);
        });
        journal
    }

    pub(super) fn tape(&self, from: Side) -> Tape {
        Tape {
            from,
            line: Vec::new(),
            events: self.events.clone(),
            gauge: self.gauge.clone(),
        }
    }

    /// Waits until all is written, unless the file has stalled.
    pub(super) fn finish(self) {
        let _ = self.events.send(Event::End);
        let mut before = self.gauge.backlog.load(SeqCst);
        while self.done.recv_timeout(STALL) == Err(RecvTimeoutError::Timeout) {
            let now = self.gauge.backlog.load(SeqCst);
            if now >= before && self.gauge.writing.load(SeqCst) {
                return;
            }
            before = now;
        }
    }
}

fn write(
    path: &Path,
    queue: Receiver<Event>,
    mut redactor: Redactor,
    gauge: &Gauge,
) -> io::Result<()> {
    gauge.writing.store(true, SeqCst);
    let mut file = BufWriter::new(file::create(path)?);
    let mut entry = Vec::new();
    loop {
        let event = match queue.try_recv() {
            Ok(event) => event,
            Err(_) => {
                file.flush()?;
                queue.recv().unwrap_or(Event::End)
            }
        };
        let (from, time, line) = match event {
            Event::Line(from, time, line) => (from, time, line),
            Event::End => return file.flush(),
            Event::Overflow => {
                file.flush()?;
                return Err(io::Error::other(format!(
                    "over {} MiB were waiting to be written",
                    MAX_BACKLOG >> 20
                )));
            }
        };
        gauge.writing.store(false, SeqCst);
        entry.clear();
        entry.shrink_to(1 << 20);
        transcript::encode(&mut entry, from, Some(time), &redactor.line(from, &line));
        gauge.backlog.fetch_sub(line.len() + LINE_OVERHEAD, SeqCst);
        gauge.writing.store(true, SeqCst);
        file.write_all(&entry)?;
    }
}

/// Cuts one direction's bytes into lines and queues them. It never waits.
pub(super) struct Tape {
    from: Side,
    line: Vec<u8>,
    events: Sender<Event>,
    gauge: Arc<Gauge>,
}

impl Tape {
    pub(super) fn note(&mut self, mut bytes: &[u8]) {
        let time = Timestamp::now();
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if !self.reserve(end + LINE_OVERHEAD) {
                return;
            }
            self.line.extend_from_slice(&bytes[..end]);
            let _ = self
                .events
                .send(Event::Line(self.from, time, mem::take(&mut self.line)));
            bytes = &bytes[end + 1..];
        }
        if self.reserve(bytes.len()) {
            self.line.extend_from_slice(bytes);
        }
    }

    /// Keeps a last line without LF, unless it is a message that the end cut in two.
    pub(super) fn end(&mut self) {
        let torn = self.line.starts_with(b"{")
            && serde_json::from_slice::<IgnoredAny>(&self.line).is_err();
        if !self.line.is_empty() && !torn {
            self.note(b"\n");
        }
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        if !self.gauge.stopped.load(SeqCst) {
            if self.gauge.backlog.fetch_add(bytes, SeqCst) + bytes <= MAX_BACKLOG {
                return true;
            }
            self.gauge.stopped.store(true, SeqCst);
            let _ = self.events.send(Event::Overflow);
        }
        self.line = Vec::new();
        false
    }
}
