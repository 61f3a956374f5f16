//! One session's file, held against other processes. Everything here blocks.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::system::{exclusively, lock, read_at, sync, write_at};
use crate::unwind::Lock;

/// A process that was told to quit just before may still hold the lock, so wait a little.
const LOCK_ATTEMPTS: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// The store's folder. It stays open, so that an open session needs no further descriptor to save
/// its turns, and goes on when they have run out.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Absent where a folder cannot be synced.
    handle: Option<File>,
    /// The files that this process has, which is all the locking there is on some file systems.
    locked: Lock<HashSet<PathBuf>>,
}

impl Folder {
    /// Creates the folder, private to this user, if it is missing.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;
        Ok(Self {
            path: path.to_owned(),
            handle: cfg!(unix).then(|| File::open(path)).transpose()?,
            locked: Lock::default(),
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.handle
            .as_ref()
            .map_or(Ok(()), |it| sync(it, File::sync_all))
    }
}

pub(super) struct LockedFile {
    file: File,
    folder: Arc<Folder>,
    path: PathBuf,
    /// Whether the folder's entry for a new file is yet to reach the disk.
    is_new: AtomicBool,
}

impl LockedFile {
    pub(super) fn create(folder: &Arc<Folder>, path: &Path) -> io::Result<Self> {
        Self::lock(folder, path, true)
    }

    /// Fails with `WouldBlock` if another process has the file.
    pub(super) fn open(folder: &Arc<Folder>, path: &Path) -> io::Result<Self> {
        for _ in 1..LOCK_ATTEMPTS {
            match Self::lock(folder, path, false) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            std::thread::sleep(LOCK_PAUSE);
        }
        Self::lock(folder, path, false)
    }

    fn lock(folder: &Arc<Folder>, path: &Path, create: bool) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(create);
        let file = exclusively(&mut options, path)?;
        let is_ours = lock(&file).and_then(|()| match folder.locked.lock().insert(path.into()) {
            true => Ok(()),
            false => Err(io::ErrorKind::WouldBlock.into()),
        });
        if is_ours.is_err() && create {
            let _ = fs::remove_file(path);
        }
        is_ours?;
        let locked = Self {
            file,
            folder: folder.clone(),
            path: path.to_owned(),
            is_new: AtomicBool::new(create),
        };
        // The last holder may have deleted the file between our opening and our locking it.
        fs::metadata(path)?;
        Ok(locked)
    }

    pub(super) fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// `len` bytes from `at` on, or fewer at the end of the file.
    pub(super) fn read(&self, at: u64, len: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, mut filled) = (vec![0; len], 0);
        while filled < len {
            match read_at(&self.file, &mut bytes[filled..], at + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    pub(super) fn write(&self, mut at: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match write_at(&self.file, bytes, at) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => (at, bytes) = (at + count as u64, &bytes[count..]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn truncate(&self, end: u64) -> io::Result<()> {
        self.file.set_len(end)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        sync(&self.file, File::sync_data)?;
        if self.is_new.load(Relaxed) {
            self.folder.sync()?;
            self.is_new.store(false, Relaxed);
        }
        Ok(())
    }

    pub(super) fn delete(&self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        self.folder.sync()
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        self.folder.locked.lock().remove(&self.path);
        // A child process shares the lock between its fork and its exec, so closing is not enough.
        #[cfg(unix)]
        let _ = self.file.unlock();
    }
}
