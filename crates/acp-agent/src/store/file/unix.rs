//! The calls of Unix, on file systems that may lack some of them.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use rustix::io::Errno;

/// Waits for the disk as far as the file system can. On macOS the standard library asks for
/// `F_FULLFSYNC`, which network volumes lack, and some file systems cannot sync a folder at all.
pub(super) fn sync(file: &File, fully: fn(&File) -> io::Result<()>) -> io::Result<()> {
    let lacks_sync = |error: &io::Error| lacks(error, &[Errno::INVAL, Errno::NOTTY]);
    match fully(file) {
        Err(error) if lacks_sync(&error) => match rustix::fs::fsync(file).map_err(Into::into) {
            Err(error) if lacks_sync(&error) => Ok(()),
            plain => plain,
        },
        full => full,
    }
}

pub(super) fn lock(file: &File) -> io::Result<()> {
    match file.try_lock().map_err(io::Error::from) {
        Err(error) if lacks(&error, &[Errno::NOLCK, Errno::INVAL]) => {
            tracing::warn!(%error, "the store's folder has no locks; use it from one process only");
            Ok(())
        }
        locked => locked,
    }
}

/// Whether the file system says, in the usual words or in `others`, that it has no such call.
fn lacks(error: &io::Error, others: &[Errno]) -> bool {
    let usual = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOSYS];
    Errno::from_io_error(error).is_some_and(|it| usual.contains(&it) || others.contains(&it))
}

pub(super) fn exclusively(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600).open(path)
}

pub(super) fn read_at(file: &File, bytes: &mut [u8], at: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, bytes, at)
}

pub(super) fn write_at(file: &File, bytes: &[u8], at: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::write_at(file, bytes, at)
}
