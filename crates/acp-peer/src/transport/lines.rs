//! Byte streams over a stream and a sink of whole messages.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use futures_sink::Sink;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) struct LineReader<S> {
    stream: Pin<Box<S>>,
    line: io::Cursor<Vec<u8>>,
}

impl<S> LineReader<S> {
    pub(super) fn new(stream: S) -> Self {
        Self {
            stream: Box::pin(stream),
            line: io::Cursor::default(),
        }
    }
}

impl<S: Stream<Item = String>> AsyncRead for LineReader<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            self.line = io::Cursor::default();
            // A stream that is always ready must not keep the runtime to itself.
            let budget = ready!(tokio::task::coop::poll_proceed(cx));
            let Some(message) = ready!(self.stream.as_mut().poll_next(cx)) else {
                return Poll::Ready(Ok(()));
            };
            budget.made_progress();
            // Within one message a line end is only white space.
            let mut line = message.replace('\n', " ").into_bytes();
            line.push(b'\n');
            self.line = io::Cursor::new(line);
        }
        Pin::new(&mut self.line).poll_read(cx, buf)
    }
}

pub(super) struct LineWriter<S> {
    sink: Pin<Box<S>>,
}

impl<S> LineWriter<S> {
    pub(super) fn new(sink: S) -> Self {
        Self {
            sink: Box::pin(sink),
        }
    }
}

impl<S> AsyncWrite for LineWriter<S>
where
    S: Sink<String>,
    S::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    /// Takes one line. The outbox only ever offers whole ones.
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        lines: &[u8],
    ) -> Poll<io::Result<usize>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        ready!(self.sink.as_mut().poll_ready(cx)).map_err(gone)?;
        budget.made_progress();
        let end = memchr::memchr(b'\n', lines).ok_or(io::ErrorKind::InvalidInput)?;
        let message = String::from_utf8(lines[..end].to_vec()).map_err(io::Error::other)?;
        self.sink.as_mut().start_send(message).map_err(gone)?;
        Poll::Ready(Ok(end + 1))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sink.as_mut().poll_flush(cx).map_err(gone)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sink.as_mut().poll_close(cx).map_err(gone)
    }
}

/// A sink that fails takes no more messages, which is what a broken pipe means.
fn gone(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, error)
}
