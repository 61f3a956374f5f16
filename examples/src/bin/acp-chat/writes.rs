//! Showing the agent's writes, and asking before those that can make other programs run things.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use acp_client::{Context, FileSystem, LocalFiles, RpcError, async_trait, v1};

use crate::host::Host;
use crate::permission::{Otherwise, enforce};
use crate::screen::{FAINT, WARY};

pub(crate) struct GuardedFiles {
    files: LocalFiles,
    host: Arc<Host>,
}

impl GuardedFiles {
    pub(crate) fn new(host: Arc<Host>) -> Self {
        let files = LocalFiles::new();
        Self { files, host }
    }

    async fn approves(&self, cx: &Context, request: &v1::WriteTextFileRequest) -> bool {
        let dialog = self.host.keyboard.dialog().await;
        let (asker, path) = (self.host.asker(cx.session_id()), request.path.display());
        let heading = format!("{asker} wants to write {path}, which may hold hooks or settings:");
        dialog.screen.line(WARY.bold(), heading);
        let read = v1::ReadTextFileRequest::new(&request.session_id, &request.path);
        let old = self.files.read_text_file(cx.clone(), read).await;
        let old = old.map(|old| old.content).unwrap_or_default();
        crate::diff::show(dialog.screen, &old, &request.content, usize::MAX);
        dialog.confirm("Write it?").await == Some(true)
    }
}

/// A read or a write, as a policy would be asked about it.
fn access(kind: v1::ToolKind, path: &Path) -> v1::ToolCall {
    let call = v1::ToolCall::new("", format!("{kind} {}", path.display()));
    call.kind(kind).locations([path])
}

/// Hooks, editor settings and MCP configuration all live under names that start with a dot.
fn is_hidden(path: &Path, folders: &[PathBuf]) -> bool {
    // The system cannot say where `..` leads from a folder that does not exist.
    if path.components().any(|part| part == Component::ParentDir) {
        return true;
    }
    let real_folders = folders.iter().flat_map(|folder| folder.canonicalize());
    let folders: Vec<_> = real_folders.chain(folders.iter().cloned()).collect();
    // A link may lead there, also on the way to a file that does not exist yet.
    let real = path.ancestors().find_map(|known| {
        Some(
            known
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(known).ok()?),
        )
    });
    let paths = [Some(path), real.as_deref()].into_iter().flatten();
    paths
        .flat_map(|path| folders.iter().flat_map(|folder| path.strip_prefix(folder)))
        .flatten()
        .any(|name| name.as_encoded_bytes().starts_with(b"."))
}

#[async_trait]
impl FileSystem for GuardedFiles {
    async fn read_text_file(
        &self,
        cx: Context,
        request: v1::ReadTextFileRequest,
    ) -> Result<v1::ReadTextFileResponse, RpcError> {
        enforce(&self.host, &cx, access(v1::ToolKind::Read, &request.path))?;
        self.files.read_text_file(cx, request).await
    }

    async fn write_text_file(
        &self,
        cx: Context,
        request: v1::WriteTextFileRequest,
    ) -> Result<v1::WriteTextFileResponse, RpcError> {
        enforce(&self.host, &cx, access(v1::ToolKind::Edit, &request.path))?;
        if self.host.permissions.otherwise == Otherwise::Ask
            && is_hidden(&request.path, cx.folders())
            && !self.approves(&cx, &request).await
        {
            return Err(RpcError::invalid_params("The user refused this write."));
        }
        let note = format!("  wrote {}", request.path.display());
        let response = self.files.write_text_file(cx, request).await?;
        self.host.note(FAINT, note);
        Ok(response)
    }
}
