//! Draining stderr, so that no amount of logging stalls the child or fills the app's memory.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;

use crate::pipes::OutputPipe;
use crate::text_tail::{TextTail, whole_characters};

const TAIL_BYTES: usize = 8 * 1024;
const LINE_BYTES: usize = 64 * 1024;

pub(super) type LineListener = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub(super) struct StderrTail(Arc<Mutex<TextTail>>);

impl StderrTail {
    pub(super) fn text(&self) -> String {
        self.lock().text().to_owned()
    }

    fn lock(&self) -> MutexGuard<'_, TextTail> {
        crate::lock(&self.0)
    }
}

impl Default for StderrTail {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(TextTail::new(TAIL_BYTES))))
    }
}

impl fmt::Debug for StderrTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StderrTail").finish_non_exhaustive()
    }
}

/// Reads all that the process writes, and returns the pipe still open.
pub(super) async fn drain(
    mut pipe: OutputPipe<ChildStderr>,
    tail: StderrTail,
    listener: Option<LineListener>,
) -> ChildStderr {
    let mut lines = listener.map(|listener| Lines {
        listener,
        line: Vec::new(),
    });
    let mut buffer = vec![0; 16 * 1024];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        tail.lock().push(&buffer[..length]);
        if let Some(lines) = &mut lines {
            lines.push(&buffer[..length]);
        }
    }
    tail.lock().finish();
    if let Some(lines) = lines.filter(|lines| !lines.line.is_empty()) {
        lines.report(&lines.line);
    }
    pipe.into_inner()
}

struct Lines {
    listener: LineListener,
    line: Vec<u8>,
}

impl Lines {
    fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            self.line.extend_from_slice(text.unwrap_or(piece));
            while self.line.len() > LINE_BYTES {
                let length = whole_characters(&self.line[..LINE_BYTES]);
                self.report(&self.line[..length]);
                self.line.drain(..length);
            }
            if text.is_some() {
                self.report(self.line.strip_suffix(b"\r").unwrap_or(&self.line));
                self.line.clear();
            }
        }
    }

    fn report(&self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        // Unwinding would close the pipe, and the child would die of its next log line.
        let _ = catch_unwind(AssertUnwindSafe(|| (self.listener)(&line)));
    }
}
