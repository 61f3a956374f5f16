//! One session's file, held against other processes. Everything here blocks.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// A process that was told to quit just before may still hold the lock, so wait a little.
const LOCK_ATTEMPTS: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// The store's folder. It stays open, so that an open session needs no further descriptor to save
/// its turns, and goes on when they have run out.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Absent where a folder cannot be synced.
    handle: Option<File>,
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
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.as_ref().map_or(Ok(()), File::sync_all)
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
        // The last holder may have deleted the file between our opening and our locking it.
        fs::metadata(path)?;
        Ok(Self {
            file,
            folder: folder.clone(),
            path: path.to_owned(),
            is_new: AtomicBool::new(create),
        })
    }

    pub(super) fn reader(&self) -> io::Result<io::BufReader<File>> {
        File::open(&self.path).map(io::BufReader::new)
    }

    /// Writes at `end`. After a failure the file ends there again, if it can be made to; if not,
    /// the same bytes are written over the torn ones by the next attempt.
    pub(super) fn append(&self, end: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(end))?;
        file.write_all(bytes).inspect_err(|_| {
            let _ = self.truncate(end);
        })
    }

    pub(super) fn truncate(&self, end: u64) -> io::Result<()> {
        self.file.set_len(end)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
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

/// A child process shares the lock between its fork and its exec, so closing is not enough.
#[cfg(unix)]
impl Drop for LockedFile {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

#[cfg(not(windows))]
fn exclusively(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    let file = options.open(path)?;
    file.try_lock()?;
    Ok(file)
}

/// A lock on Windows would shut out readers too, and with them listing.
#[cfg(windows)]
fn exclusively(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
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
