//! Keeping an agent's paths inside the session's folders.

use std::path::{Component, Path, PathBuf};

use acp_types::{ErrorCode, RpcError};

/// Longer than any path that Linux or macOS opens.
const MAX_PATH_BYTES: usize = 4096;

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
    let real = real_path(path).ok_or_else(outside)?;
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
fn real_path(path: &Path) -> Option<PathBuf> {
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

fn outside() -> RpcError {
    let message = "The path does not lead into the session's folders.";
    RpcError::new(ErrorCode::INVALID_PARAMS, message)
}
