//! The program's side of a connection: two byte streams, with one message a line.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::coop;

use super::{Pipe, State, wake};
use crate::failure::Failure;
use crate::head::{Head, error_response};

impl Pipe {
    pub(crate) fn halves(self: &Arc<Self>) -> (Reader, Writer) {
        let writer = Writer {
            pipe: self.clone(),
            partial: Vec::new(),
        };
        (Reader(self.clone()), writer)
    }
}

pub(crate) struct Reader(Arc<Pipe>);

impl AsyncRead for Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let budget = ready!(coop::poll_proceed(cx));
        let mut state = self.0.state();
        if !state.refusals.is_empty() && !state.inbound.mid_line {
            let count = state.refusals.read(buf.initialize_unfilled())?;
            buf.advance(count);
        } else if state.inbound.bytes() > 0 {
            let was_full = !state.has_room();
            (state.inbound).hand_on(buf.remaining(), |piece| buf.put_slice(piece));
            state.wake_for_ack();
            if was_full && !state.resumes {
                self.0.changed.notify_waiters();
            }
        } else if !state.inbound.ended {
            if let Some(failure) = state.failure() {
                return Poll::Ready(Err(failure.into()));
            }
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        budget.made_progress();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.change(|state| {
            state.reader_gone = true;
            state.inbound.discard();
        });
    }
}

pub(crate) struct Writer {
    pipe: Arc<Pipe>,
    /// The start of a line whose end has not been written.
    partial: Vec<u8>,
}

impl Writer {
    /// Queues one line, made fit for a text frame and for an event.
    fn queue(&self, state: &mut State, mut line: Bytes) {
        if line.trim_ascii().is_empty() {
            return;
        }
        if memchr::memchr(b'\r', &line).is_some() || str::from_utf8(&line).is_err() {
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            line = text.replace('\r', " ").into();
        }
        if line.len() > state.size {
            return refuse(state, &line);
        }
        if !state.answered && Head::parse(&line).is_some_and(|head| head.is_success()) {
            state.answered = true;
            self.pipe.changed.notify_waiters();
        }
        state.outbound.push(line);
    }

    fn end(&mut self) {
        let last = std::mem::take(&mut self.partial);
        self.pipe.change(|state| {
            if !state.outbound.ended {
                // There was room when this line began, and nothing has been queued since.
                self.queue(state, last.into());
                state.outbound.push(Bytes::new());
            }
        });
    }

    /// Waits until the connection takes another message.
    fn poll_room(state: &mut State, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(failure) = state.failure() {
            Poll::Ready(Err(failure.into()))
        } else if state.outbound.ended {
            Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()))
        } else if state.outbound.bytes >= state.window {
            state.writer = Some(cx.waker().clone());
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        }
    }
}

/// Fails the one call that a message over the limit belongs to, so that the connection lives.
fn refuse(state: &mut State, line: &[u8]) {
    let why = Failure::too_large(state.size);
    tracing::warn!(bytes = line.len(), "{why}, and was not sent");
    let Some((id, head)) = Head::parse(line).and_then(|head| Some((head.id()?, head))) else {
        return;
    };
    if head.is_request() {
        let error = error_response(&id, -32600, &format!("The request was not sent: {why}."));
        state.refusals.extend(error.bytes().chain([b'\n']));
        wake(&mut state.reader);
    } else {
        let error = error_response(&id, -32603, &format!("The response was not sent: {why}."));
        state.outbound.push(error.into());
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let budget = ready!(coop::poll_proceed(cx));
        let mut state = this.pipe.state();
        ready!(Self::poll_room(&mut state, cx))?;
        budget.made_progress();

        let Some(first_end) = memchr::memchr(b'\n', bytes) else {
            this.partial.extend_from_slice(bytes);
            return Poll::Ready(Ok(bytes.len()));
        };
        let mut taken = 0;
        if this.partial.is_empty() {
            // The lines that fit share one copy.
            let room = (state.window - state.outbound.bytes).min(bytes.len());
            let end = memchr::memrchr(b'\n', &bytes[..room]).unwrap_or(first_end);
            let lines = Bytes::copy_from_slice(&bytes[..=end]);
            for end in memchr::memchr_iter(b'\n', &lines) {
                this.queue(&mut state, lines.slice(taken..end));
                taken = end + 1;
                if state.outbound.bytes >= state.window {
                    break;
                }
            }
        } else {
            let mut line = std::mem::take(&mut this.partial);
            line.extend_from_slice(&bytes[..first_end]);
            this.queue(&mut state, line.into());
            taken = first_end + 1;
        }
        wake(&mut state.sender);
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.end();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.end();
    }
}
