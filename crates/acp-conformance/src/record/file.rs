//! Opening a transcript that only its owner can read, without losing an earlier one.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// An editor starts its agent again after a crash, and once for each window, always with the same
/// `--out`. So a file that is in the way is moved aside, where its recorder can go on writing.
pub(super) fn create(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Several tries, since other recorders may be starting at this moment.
    for _ in 0..16 {
        let file = options.open(path)?;
        if !file.metadata()?.is_file() {
            return Ok(file);
        }
        let taken = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
        if !taken && file.metadata()?.len() == 0 {
            #[cfg(unix)]
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            // On Windows a lock would keep readers out. Unlocking fails on a volume that has no
            // locks, and under Wine even when it has worked.
            #[cfg(windows)]
            let _ = file.unlock();
            return Ok(file);
        }
        let earlier = path.canonicalize();
        match earlier.and_then(|earlier| fs::rename(&earlier, free_name(&earlier))) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Err(io::Error::other("another file keeps taking its place"))
}

/// `talk.1.jsonl` for `talk.jsonl`, or the next number that is free.
fn free_name(path: &Path) -> PathBuf {
    let numbered = |number: u64| match path.extension() {
        Some(extension) => path.with_extension(format!("{number}.{}", extension.display())),
        None => path.with_extension(number.to_string()),
    };
    let free = (1..).map(numbered).find(|name| !name.exists());
    free.expect("the numbers do not run out")
}
