//! What a connection runs on.

mod lines;
#[cfg(unix)]
mod polled;
mod stdio;
mod threads;

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use futures_core::Stream;
use futures_sink::Sink;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::panic::{contain, lock};

pub(crate) type Input = Pin<Box<dyn AsyncRead + Send>>;
pub(crate) type Output = Pin<Box<dyn AsyncWrite + Send>>;

/// How much an in-memory pipe holds: as much as one of the operating system's.
const PIPE_BYTES: usize = 64 << 10;

/// The two streams of a connection, each carrying one JSON message a line.
pub struct Transport {
    pub(crate) input: Input,
    pub(crate) output: Output,
    pub(crate) tap: Tap,
    /// For a transport that resumes after a cut: why it is down, or `None` while it is up.
    #[doc(hidden)]
    pub outage: Option<watch::Receiver<Option<String>>>,
}

impl Transport {
    /// Takes the process's standard input and output for the protocol alone.
    ///
    /// On Unix it duplicates both, then points descriptor 1 at stderr and descriptor 0 at the
    /// null device, so a stray `println!` or a child process cannot corrupt the connection.
    /// Pipes and sockets are polled; files and terminals use a thread each, and a blocked read
    /// never keeps the process from exiting. Windows always uses threads and redirects nothing.
    ///
    /// It fails outside a tokio runtime, and when called a second time. The runtime needs its
    /// I/O driver, which `#[tokio::main]` enables.
    pub fn stdio() -> io::Result<Self> {
        let (input, output) = stdio::take()?;
        Ok(Self {
            input,
            output,
            tap: Tap::default(),
            outage: None,
        })
    }

    /// Runs on any pair of byte streams, such as a child's pipes or the halves of a socket.
    pub fn io(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> Self {
        Self {
            input: Box::pin(reader),
            output: Box::pin(writer),
            tap: Tap::default(),
            outage: None,
        }
    }

    /// Runs on anything that carries whole messages, such as a WebSocket or a web view's events.
    ///
    /// Each string is one message, with no line end. The end of `stream` is the end of input,
    /// and `sink` is closed with the connection.
    pub fn lines<S>(stream: impl Stream<Item = String> + Send + 'static, sink: S) -> Self
    where
        S: Sink<String> + Send + 'static,
        S::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        Self::io(lines::LineReader::new(stream), lines::LineWriter::new(sink))
    }

    /// The two ends of a connection in memory, for tests and for an agent in the same process.
    pub fn pair() -> (Self, Self) {
        let (left_output, right_input) = tokio::io::duplex(PIPE_BYTES);
        let (right_output, left_input) = tokio::io::duplex(PIPE_BYTES);
        (
            Self::io(left_input, left_output),
            Self::io(right_input, right_output),
        )
    }

    /// The two streams, for a program that speaks raw lines. This is for the harness, and no part
    /// of the API.
    #[doc(hidden)]
    pub fn into_io(self) -> (Input, Output) {
        (self.input, self.output)
    }

    /// Shows `observer` each line, without its line end, before it is handled or written.
    ///
    /// It runs on the reader and the writer, so it must not block. Lines hold conversation text
    /// and secrets. An oversized line is not kept, so it is not shown.
    #[must_use]
    pub fn tap(mut self, observer: impl FnMut(Direction, &[u8]) + Send + 'static) -> Self {
        self.tap.0.push(Arc::new(Mutex::new(observer)));
        self
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// Which way a tapped line is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the other end to this one.
    Incoming,
    /// From this end to the other.
    Outgoing,
}

type Observer = dyn FnMut(Direction, &[u8]) + Send;

#[derive(Clone, Default)]
pub(crate) struct Tap(Vec<Arc<Mutex<Observer>>>);

impl Tap {
    pub(crate) fn line(&self, direction: Direction, line: &[u8]) {
        for observer in &self.0 {
            contain(|| lock(observer)(direction, line));
        }
    }

    /// Shows each line of `batch`, which ends in LF.
    pub(crate) fn lines(&self, direction: Direction, batch: &[u8]) {
        if self.0.is_empty() {
            return;
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', batch) {
            self.line(direction, &batch[start..end]);
            start = end + 1;
        }
    }
}
