//! The calls of Windows.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

pub(super) fn read_at(file: &File, bytes: &mut [u8], at: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, bytes, at)
}

pub(super) fn write_at(file: &File, bytes: &[u8], at: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_write(file, bytes, at)
}

pub(super) fn sync(file: &File, fully: fn(&File) -> io::Result<()>) -> io::Result<()> {
    const INVALID_FUNCTION: i32 = 1;
    const NOT_SUPPORTED: i32 = 50;
    fully(file).or_else(|error| match error.raw_os_error() {
        Some(INVALID_FUNCTION | NOT_SUPPORTED) => Ok(()),
        _ => Err(error),
    })
}

/// It was opened for this process alone.
pub(super) fn lock(_: &File) -> io::Result<()> {
    Ok(())
}

/// A lock on Windows would shut out readers too, and with them listing.
pub(super) fn exclusively(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    const SHARE_READ_AND_DELETE: u32 = 1 | 4;
    const SHARING_VIOLATION: i32 = 32;
    std::os::windows::fs::OpenOptionsExt::share_mode(options, SHARE_READ_AND_DELETE);
    options
        .open(path)
        .map_err(|error| match error.raw_os_error() {
            Some(SHARING_VIOLATION) => io::ErrorKind::WouldBlock.into(),
            _ => error,
        })
}
