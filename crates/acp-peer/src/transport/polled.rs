//! Standard streams that are pipes or sockets, polled by the runtime with no thread between.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::pin::Pin;
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use super::{Input, Output};

/// Whether `stream` can be polled. Non-blocking mode would spread to any of the `others` that is
/// the same file, as stderr is under `2>&1`, and make its blocking writes fail.
pub(super) fn suits(stream: &File, others: [&File; 2]) -> io::Result<bool> {
    let own = stream.metadata()?;
    let mut shared = false;
    for other in others {
        let other = other.metadata()?;
        shared |= (own.dev(), own.ino()) == (other.dev(), other.ino());
    }
    let pollable = own.file_type().is_fifo() || own.file_type().is_socket();
    Ok(pollable && (!shared || SockRef::from(stream).nonblocking()?))
}

pub(super) fn input(file: File) -> io::Result<Input> {
    let _mode = NonBlocking::set(&file)?;
    widen(&file);
    Ok(match file.metadata()?.file_type().is_fifo() {
        true => Box::pin(Polled {
            stream: pipe::Receiver::from_file(file)?,
            _mode,
        }),
        false => Box::pin(Polled {
            stream: socket(file)?,
            _mode,
        }),
    })
}

pub(super) fn output(file: File) -> io::Result<Output> {
    let _mode = NonBlocking::set(&file)?;
    widen(&file);
    Ok(match file.metadata()?.file_type().is_fifo() {
        true => Box::pin(Polled {
            stream: pipe::Sender::from_file(file)?,
            _mode,
        }),
        false => Box::pin(Polled {
            stream: socket(file)?,
            _mode,
        }),
    })
}

/// A wider pipe saves a big message most of its wake-ups. It stays modest, since Linux caps the
/// total for each user. A socket, or a user past that cap, keeps its size.
#[cfg(target_os = "linux")]
fn widen(file: &File) {
    const PIPE_BYTES: usize = 256 << 10;
    if rustix::pipe::fcntl_getpipe_size(file).is_ok_and(|size| size < PIPE_BYTES) {
        let _ = rustix::pipe::fcntl_setpipe_size(file, PIPE_BYTES);
    }
}

#[cfg(not(target_os = "linux"))]
fn widen(_: &File) {}

fn socket(file: File) -> io::Result<UnixStream> {
    UnixStream::from_std(OwnedFd::from(file).into())
}

/// Non-blocking mode outlives the process, in a pipe that a shell may hand to the next command.
/// So it is put back on drop. socket2 does that with `fcntl`, which suits a pipe too, and tokio has
/// built it already.
struct NonBlocking {
    file: File,
    before: bool,
}

impl NonBlocking {
    fn set(file: &File) -> io::Result<Self> {
        let before = SockRef::from(file).nonblocking()?;
        let guard = Self {
            file: file.try_clone()?,
            before,
        };
        SockRef::from(file).set_nonblocking(true)?;
        Ok(guard)
    }
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        let _ = SockRef::from(&self.file).set_nonblocking(self.before);
    }
}

struct Polled<S> {
    stream: S,
    _mode: NonBlocking,
}

impl<S: AsyncRead + Unpin> AsyncRead for Polled<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Polled<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
