//! The paths in an agent's requests, made fit for whatever serves them.

use std::path::{Path, PathBuf};

use acp_types::RpcError;

use crate::Context;
use crate::gate::is_absolute;

/// The longest path of any system, which is Windows'.
const MAX_PATH_BYTES: usize = 32_767;

/// The protocol asks for absolute paths, but some agents send what their model wrote.
pub(super) fn make_absolute(path: &mut PathBuf, cx: &Context) -> Result<(), RpcError> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        let message = format!("The path is longer than {MAX_PATH_BYTES} bytes.");
        return Err(RpcError::invalid_params(message));
    }
    if !is_absolute(path)
        && !names_another_place(path)
        && let Some(cwd) = cx.cwd()
    {
        *path = cwd.join(&*path);
    }
    match is_absolute(path) {
        true => Ok(()),
        false => Err(RpcError::invalid_params("The path must be absolute.")),
    }
}

/// `~/notes` and `file:///notes` do not mean folders called `~` and `file:`.
fn names_another_place(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let first = text.split(['/', '\\']).next().unwrap_or_default();
    first == "~" || first.ends_with(':')
}
