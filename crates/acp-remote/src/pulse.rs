//! Signs of life. They are counted in bytes, so a long message on a slow line is no silence.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep};

use crate::lock;

/// When the other end was last known to be there.
#[derive(Clone)]
pub(crate) struct Pulse(Arc<Mutex<Instant>>);

impl Pulse {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(crate) fn beat(&self) {
        *lock(&self.0) = Instant::now();
    }

    pub(crate) fn elapsed(&self) -> Duration {
        lock(&self.0).elapsed()
    }

    /// Waits until there has been no beat for `time`.
    pub(crate) async fn silent(&self, time: Duration) {
        while self.elapsed() < time {
            sleep(time.saturating_sub(self.elapsed())).await;
        }
    }
}

/// Which writes show that the other end is there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Writes {
    All,
    /// Only one that had to wait: the kernel takes the others whether anyone reads or not.
    Unblocked,
}

/// A socket that beats a pulse.
pub(crate) struct Watched<T> {
    socket: T,
    pulse: Pulse,
    writes: Writes,
    blocked: bool,
}

impl<T> Watched<T> {
    pub(crate) fn new(socket: T, pulse: Pulse, writes: Writes) -> Self {
        Self {
            socket,
            pulse,
            writes,
            blocked: false,
        }
    }

    fn wrote(&mut self, poll: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let was_blocked = std::mem::replace(&mut self.blocked, poll.is_pending());
        if poll.is_ready() && (was_blocked || self.writes == Writes::All) {
            self.pulse.beat();
        }
        poll
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Watched<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(cx, buf))?;
        self.pulse.beat();
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Watched<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.socket).poll_write(cx, buf);
        self.wrote(poll)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.socket).poll_write_vectored(cx, bufs);
        self.wrote(poll)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
