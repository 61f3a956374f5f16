//! A child's pipes, tied to its life rather than to whoever else holds their far ends.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::oneshot;

use crate::tree::{self, Pipe};

/// The input of a [`Process`](crate::Process).
///
/// Dropping it or shutting it down gives the process EOF. Once the process has exited or is being
/// ended, writes fail with [`io::ErrorKind::BrokenPipe`], also those that were waiting for room.
#[derive(Debug)]
pub struct ProcessStdin(StdinCloser);

/// Lets the supervisor close the input while a transport still holds the [`ProcessStdin`].
#[derive(Debug, Clone)]
pub(super) struct StdinCloser(Arc<Mutex<StdinState>>);

#[derive(Debug)]
struct StdinState {
    pipe: Option<ChildStdin>,
    blocked_writer: Option<Waker>,
}

impl StdinCloser {
    pub(super) fn close(&self) {
        let mut state = self.lock();
        state.pipe = None;
        let writer = state.blocked_writer.take();
        drop(state);
        if let Some(writer) = writer {
            writer.wake();
        }
    }

    fn lock(&self) -> MutexGuard<'_, StdinState> {
        crate::lock(&self.0)
    }
}

impl ProcessStdin {
    pub(super) fn new(pipe: ChildStdin) -> Self {
        Self(StdinCloser(Arc::new(Mutex::new(StdinState {
            pipe: Some(pipe),
            blocked_writer: None,
        }))))
    }

    pub(super) fn closer(&self) -> StdinCloser {
        self.0.clone()
    }

    fn poll_pipe<T>(
        &self,
        cx: &mut Context<'_>,
        when_closed: io::Result<T>,
        operation: impl FnOnce(Pin<&mut ChildStdin>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let mut state = self.0.lock();
        let Some(pipe) = &mut state.pipe else {
            return Poll::Ready(when_closed);
        };
        let poll = operation(Pin::new(pipe), cx);
        if poll.is_pending() {
            state.blocked_writer = Some(cx.waker().clone());
        }
        poll
    }
}

impl AsyncWrite for ProcessStdin {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let closed = Err(io::ErrorKind::BrokenPipe.into());
        self.poll_pipe(cx, closed, |pipe, cx| pipe.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_pipe(cx, Ok(()), AsyncWrite::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(self.as_mut().poll_flush(cx));
        self.0.close();
        Poll::Ready(flushed)
    }
}

impl Drop for ProcessStdin {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// The output of a [`Process`](crate::Process).
///
/// It ends once the process has exited and all that it wrote has been read, even if a descendant
/// still holds the pipe. Once it is dropped, further output is discarded, so that a process which
/// is saving its work neither blocks nor dies of a broken pipe.
#[derive(Debug)]
pub struct ProcessStdout {
    /// `None` only on the way out.
    open: Option<(OutputPipe<ChildStdout>, oneshot::Sender<ChildStdout>)>,
}

impl ProcessStdout {
    pub(super) fn new(
        pipe: OutputPipe<ChildStdout>,
        abandon: oneshot::Sender<ChildStdout>,
    ) -> Self {
        Self {
            open: Some((pipe, abandon)),
        }
    }

    /// Closes the pipe for good, so that the process's next write fails.
    pub fn close(mut self) {
        self.open = None;
    }
}

impl Drop for ProcessStdout {
    fn drop(&mut self) {
        if let Some((pipe, abandon)) = self.open.take() {
            let _ = abandon.send(pipe.into_inner());
        }
    }
}

impl AsyncRead for ProcessStdout {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match &mut self.open {
            Some((pipe, _)) => Pin::new(pipe).poll_read(cx, buf),
            None => Poll::Ready(Ok(())),
        }
    }
}

/// Reads a pipe up to the last byte that a process wrote before its exit.
#[derive(Debug)]
pub(crate) struct OutputPipe<P> {
    pipe: P,
    writer: Writer,
}

#[derive(Debug)]
enum Writer {
    Running(oneshot::Receiver<()>),
    /// Counting the bytes, rather than reading until the pipe is empty, also ends the stream when
    /// a descendant floods it.
    Exited {
        unread: usize,
    },
}

impl<P> OutputPipe<P> {
    /// Dropping the sender of `exited` says that the process has exited.
    pub(crate) fn new(pipe: P, exited: oneshot::Receiver<()>) -> Self {
        Self {
            pipe,
            writer: Writer::Running(exited),
        }
    }

    /// Gives the pipe back, for what descendants write later.
    pub(crate) fn into_inner(self) -> P {
        self.pipe
    }
}

impl<P: Pipe + AsyncRead + Unpin> AsyncRead for OutputPipe<P> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { pipe, writer } = self.get_mut();
        if let Writer::Running(exited) = writer
            && Pin::new(exited).poll(cx).is_ready()
        {
            let unread = tree::unread_bytes(pipe)?;
            *writer = Writer::Exited { unread };
        }
        if let Writer::Exited { unread: 0 } = writer {
            return Poll::Ready(Ok(()));
        }
        let before = buf.filled().len();
        ready!(Pin::new(pipe).poll_read(cx, buf))?;
        if let Writer::Exited { unread } = writer {
            *unread = unread.saturating_sub(buf.filled().len() - before);
        }
        Poll::Ready(Ok(()))
    }
}
