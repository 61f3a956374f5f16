//! `fs/*` from the disk.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf, is_separator};
use std::sync::Arc;

use acp_types::{ErrorCode, RpcError, v1};
use async_trait::async_trait;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, Metadata};

use super::folders::locate;
use super::rewrite;
use crate::{Context, FileSystem};

/// Serves an agent's reads and writes from the disk, inside the session's folders only.
///
/// Neither `..` nor a symbolic link leads out, even one that is swapped in meanwhile; such a path
/// gets -32602. A link that stays inside is followed.
///
/// Text passes unchanged, line endings and byte order mark included. A file that is not UTF-8 is
/// refused, since writing it back would damage it. A write creates missing folders, and refuses a
/// file that is marked read-only.
///
/// A write changes only the content: the owner, mode, ACL and extended attributes stay. On Linux
/// it replaces the file atomically. Where a new file could not take the old one's place with all
/// of those, it writes in place, which is not atomic: for a mount point, another user's file or a
/// folder that takes no new file, and on other systems. A file with a second hard link is never
/// written in place, since that name may lie outside the folders. The other name keeps the old
/// text, and on Windows and macOS the new file has its folder's ACL.
///
/// Nobody is asked first. To ask the user before hooks or settings are overwritten, or to put
/// unsaved buffers in front, implement [`FileSystem`] around this.
///
/// ```
/// let files = acp_client::LocalFiles::new().read_only().max_size(1024 * 1024);
/// ```
#[derive(Debug, Clone)]
pub struct LocalFiles {
    max_size: usize,
    missing_files_read_empty: bool,
    writable: bool,
}

impl LocalFiles {
    /// Reads and writes up to 16 MiB at a time.
    pub fn new() -> Self {
        Self {
            max_size: 16 * 1024 * 1024,
            missing_files_read_empty: false,
            writable: true,
        }
    }

    /// Sets the most bytes that one read returns or one write stores. More gets -32602. A larger
    /// file can still be read in parts, by `line` and `limit`.
    #[must_use]
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.max_size = bytes;
        self
    }

    /// Answers a read of a missing file with empty text instead of -32002, for every agent.
    /// [`AgentEntry`](crate::AgentEntry) has the same setting for one agent, which is honoured too.
    #[must_use]
    pub fn missing_files_read_empty(mut self, empty: bool) -> Self {
        self.missing_files_read_empty = empty;
        self
    }

    /// Neither advertises nor serves writing.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.writable = false;
        self
    }
}

impl Default for LocalFiles {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl FileSystem for LocalFiles {
    async fn read_text_file(
        &self,
        cx: Context,
        request: v1::ReadTextFileRequest,
    ) -> Result<v1::ReadTextFileResponse, RpcError> {
        let v1::ReadTextFileRequest {
            path, line, limit, ..
        } = request;
        let max_size = self.max_size;
        let missing_is_empty = self.missing_files_read_empty
            || cx
                .entry()
                .is_some_and(|entry| entry.missing_files_read_empty);
        let text = within_folders(cx, path, move |folder, path, check_wanted| {
            let file = regular_file(folder, path).and_then(|_| folder.open(path));
            let file = file.map(|file| Cancellable { file, check_wanted });
            match file.and_then(|file| read(file, line, limit, max_size)) {
                Err(error) if missing_is_empty && error.kind() == ErrorKind::NotFound => {
                    Ok(String::new())
                }
                result => result,
            }
        });
        Ok(v1::ReadTextFileResponse::new(text.await?))
    }

    async fn write_text_file(
        &self,
        cx: Context,
        request: v1::WriteTextFileRequest,
    ) -> Result<v1::WriteTextFileResponse, RpcError> {
        let v1::WriteTextFileRequest { path, content, .. } = request;
        if !self.writable {
            let message = "This client does not write files.";
            return Err(RpcError::new(ErrorCode::METHOD_NOT_FOUND, message));
        }
        if content.len() > self.max_size {
            let message = format!("The text is over the limit of {} bytes.", self.max_size);
            return Err(RpcError::new(ErrorCode::INVALID_PARAMS, message));
        }
        within_folders(cx, path, move |folder, path, check_wanted| {
            check_wanted()?;
            write(folder, path, &content)
        })
        .await?;
        Ok(v1::WriteTextFileResponse::new())
    }

    fn is_writable(&self) -> bool {
        self.writable
    }
}

/// Fails once the request has been cancelled, or given up with its connection.
type CheckWanted<'a> = &'a dyn Fn() -> io::Result<()>;

/// Runs `operation` off the runtime, with a handle that can reach nothing outside its folder.
async fn within_folders<T: Send + 'static>(
    cx: Context,
    path: PathBuf,
    operation: impl FnOnce(&Dir, &Path, CheckWanted<'_>) -> io::Result<T> + Send + 'static,
) -> Result<T, RpcError> {
    // A blocking task cannot be aborted, so it watches for this future to be dropped.
    let awaited = Arc::new(());
    let watcher = Arc::downgrade(&awaited);
    let check_wanted = move || match watcher.strong_count() {
        0 => Err(io::Error::other("the request was cancelled")),
        _ => Ok(()),
    };
    let task = tokio::task::spawn_blocking(move || {
        let place = locate(&path, cx.folders())?;
        if place.relative.as_os_str().is_empty() || is_spelt_as_folder(&path) {
            return Err(refusal(not_a_file()));
        }
        Dir::open_ambient_dir(place.folder, ambient_authority())
            .and_then(|folder| operation(&folder, &place.relative, &check_wanted))
            .map_err(refusal)
    });
    task.await
        .unwrap_or_else(|_| Err(refusal(ErrorKind::Interrupted.into())))
}

/// `Path` drops a final `/` or `/.`, which would turn `dir/` into a file called `dir`.
fn is_spelt_as_folder(path: &Path) -> bool {
    let text = path.to_string_lossy();
    matches!(text.rsplit(is_separator).next(), Some("" | "." | ".."))
}

fn refusal(error: io::Error) -> RpcError {
    let code = match error.kind() {
        ErrorKind::NotFound => {
            return RpcError::new(ErrorCode::RESOURCE_NOT_FOUND, "The file does not exist.");
        }
        ErrorKind::InvalidInput | ErrorKind::InvalidFilename | ErrorKind::NotADirectory => {
            ErrorCode::INVALID_PARAMS
        }
        _ => ErrorCode::INTERNAL_ERROR,
    };
    RpcError::new(code, format!("The file cannot be used: {error}."))
}

fn not_a_file() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")
}

/// Opening a pipe or a device could block for good.
fn regular_file(folder: &Dir, path: &Path) -> io::Result<Metadata> {
    let metadata = folder.metadata(path)?;
    metadata
        .is_file()
        .then_some(metadata)
        .ok_or_else(not_a_file)
}

/// Skipping to a line can take as long as the file is large.
struct Cancellable<'a> {
    file: File,
    check_wanted: CheckWanted<'a>,
}

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.check_wanted)()?;
        self.file.read(buffer)
    }
}

fn read(
    file: impl Read,
    line: Option<u32>,
    limit: Option<u32>,
    max_size: usize,
) -> io::Result<String> {
    let mut file = BufReader::with_capacity(64 * 1024, file);
    for _ in 1..line.unwrap_or(1) {
        if file.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let mut file = file.take((max_size as u64).saturating_add(1));
    let mut text = Vec::new();
    for _ in 0..limit.unwrap_or(u32::MAX) {
        if file.read_until(b'\n', &mut text)? == 0 {
            break;
        }
    }
    if text.len() > max_size {
        let cause = format!("it is over {max_size} bytes, so read it in parts by line and limit");
        return Err(io::Error::new(ErrorKind::InvalidInput, cause));
    }
    String::from_utf8(text)
        .map_err(|_| io::Error::new(ErrorKind::InvalidInput, "it is not UTF-8 text"))
}

fn write(folder: &Dir, path: &Path, text: &str) -> io::Result<()> {
    let old = match regular_file(folder, path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        found => Some(found?),
    };
    // Renaming needs no right to the file itself, so it would override the owner's wish.
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is read-only"));
    }
    let name = path.file_name().ok_or_else(not_a_file)?;
    let parent = Path::new(".").join(path.parent().unwrap_or(path));
    let is_missing = |part: &&Path| !folder.exists(part);
    let made: Vec<_> = parent.ancestors().take_while(is_missing).collect();

    let written = folder.create_dir_all(&parent).and_then(|()| {
        let parent = folder.open_dir(&parent)?;
        match old {
            Some(_) => rewrite::existing(&parent, name, text.as_bytes()),
            None => rewrite::replace(&parent, name, text.as_bytes(), None),
        }
    });
    if written.is_err() {
        for part in made {
            let _ = folder.remove_dir(part);
        }
    }
    written
}
