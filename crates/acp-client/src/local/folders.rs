//! Keeping an agent's paths inside the session's folders.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf, Prefix};

use acp_types::{ErrorCode, RpcError};

/// Longer than any path that Linux or macOS opens.
pub(crate) const MAX_PATH_BYTES: usize = 4096;

/// A path as one of the session's folders and the way down from it, both free of links.
pub(super) struct Located {
    pub(super) folder: PathBuf,
    pub(super) relative: PathBuf,
}

/// Finds the folder that `path` really leads into. Its last parts need not exist.
///
/// The refusal is the same whether or not the path exists, so it tells nothing of the disk outside.
pub(super) fn locate(path: &Path, folders: &[PathBuf]) -> Result<Located, RpcError> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        let message = format!("The path is longer than {MAX_PATH_BYTES} bytes.");
        return Err(RpcError::new(ErrorCode::INVALID_PARAMS, message));
    }
    let real = real_path(path, folders).ok_or_else(outside)?;
    folders
        .iter()
        .filter_map(|folder| folder.canonicalize().ok())
        .find_map(|folder| {
            let relative = real.strip_prefix(&folder).ok()?.to_owned();
            Some(Located { folder, relative })
        })
        .ok_or_else(outside)
}

/// Resolves links and `..` one part at a time, taking a part that is missing at its word.
///
/// On Windows, merely looking at `\\host\share` signs the user in to that host. So such a path has
/// no result unless one of `folders` is on the same host.
pub(crate) fn real_path(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    if let Some(wanted) = host(path) {
        let is_there =
            |folder: &Path| host(folder).is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        let leads_there = |folder: &&PathBuf| {
            is_there(folder) || folder.canonicalize().is_ok_and(|real| is_there(&real))
        };
        folders.iter().find(leads_there)?;
    }
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            Component::Prefix(_) => real.push(part),
            _ => {
                real.push(part);
                match real.canonicalize() {
                    Ok(resolved) => real = resolved,
                    // A link to nowhere cannot be shown to stay inside.
                    Err(_) if real.is_symlink() => return None,
                    Err(_) => {}
                }
            }
        }
    }
    Some(real)
}

/// The server or device that a Windows path starts with, unless that is a drive.
fn host(path: &Path) -> Option<&OsStr> {
    let Component::Prefix(prefix) = path.components().next()? else {
        return None;
    };
    match prefix.kind() {
        Prefix::Disk(_) | Prefix::VerbatimDisk(_) => None,
        Prefix::UNC(name, _) | Prefix::VerbatimUNC(name, _) => Some(name),
        Prefix::Verbatim(name) | Prefix::DeviceNS(name) => Some(name),
    }
}

fn outside() -> RpcError {
    let message = "The path does not lead into the session's folders.";
    RpcError::new(ErrorCode::INVALID_PARAMS, message)
}
