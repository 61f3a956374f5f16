//! Standard streams that can only block, each served by a thread.
//!
//! The threads are detached. Tokio's own blocking pool would make the runtime's shutdown wait for
//! a read that may never return.

use std::io::{self, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::thread;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::{Input, Output, PIPE_BYTES};

pub(super) fn input(mut source: impl Read + Send + 'static, runtime: Handle) -> io::Result<Input> {
    let (near, mut far) = tokio::io::duplex(PIPE_BYTES);
    let mut copy = move || -> io::Result<()> {
        let mut buffer = vec![0; PIPE_BYTES];
        loop {
            match source.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => runtime.block_on(far.write_all(&buffer[..count]))?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    };
    thread::Builder::new()
        .name("acp-stdin".into())
        .spawn(move || {
            if let Err(error) = copy() {
                tracing::debug!(%error, "reading stdin ended");
            }
        })?;
    Ok(Box::pin(near))
}

pub(super) fn output(mut sink: impl Write + Send + 'static, runtime: Handle) -> io::Result<Output> {
    let (near, mut far) = tokio::io::duplex(PIPE_BYTES);
    let (finish, finished) = oneshot::channel();
    let mut copy = move || -> io::Result<()> {
        let mut buffer = vec![0; PIPE_BYTES];
        while let count @ 1.. = runtime.block_on(far.read(&mut buffer))? {
            sink.write_all(&buffer[..count])?;
            sink.flush()?;
        }
        Ok(())
    };
    thread::Builder::new()
        .name("acp-stdout".into())
        .spawn(move || finish.send(copy()))?;
    Ok(Box::pin(ThreadWriter {
        pipe: near,
        finished,
    }))
}

/// Its shutdown waits for the thread, so that the process does not exit with output unwritten.
struct ThreadWriter {
    pipe: DuplexStream,
    finished: oneshot::Receiver<io::Result<()>>,
}

impl AsyncWrite for ThreadWriter {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.pipe).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.pipe).poll_shutdown(cx))?;
        Pin::new(&mut self.finished)
            .poll(cx)
            .map(|result| result.map_err(io::Error::other)?)
    }
}
