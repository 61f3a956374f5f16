//! The agent's access to files.

use std::sync::Arc;

use acp_types::{RpcError, v1};
use async_trait::async_trait;

use crate::Context;

/// Serves `fs/read_text_file` and `fs/write_text_file`.
///
/// [`LocalFiles`](crate::LocalFiles) does so from the disk. An editor implements this trait to
/// put its unsaved buffers in front of that.
///
/// A request for an unknown session is refused before it gets here, a relative path is resolved
/// against [`Context::cwd`], and at most eight reads are served at a time. The rest
/// is the implementation's duty: keep to [`Context::folders`] or ask the user, count `line` from
/// 1, answer a missing file with [`ErrorCode::RESOURCE_NOT_FOUND`](crate::ErrorCode), create a
/// file that is written for the first time, and ask before hooks or settings are overwritten.
#[async_trait]
pub trait FileSystem: Send + Sync + 'static {
    /// Returns a file's text, with any unsaved edits.
    async fn read_text_file(
        &self,
        cx: Context,
        request: v1::ReadTextFileRequest,
    ) -> Result<v1::ReadTextFileResponse, RpcError>;

    /// Replaces a file's text.
    async fn write_text_file(
        &self,
        cx: Context,
        request: v1::WriteTextFileRequest,
    ) -> Result<v1::WriteTextFileResponse, RpcError>;

    /// Whether writing is advertised and served. It is asked once, at registration.
    fn is_writable(&self) -> bool {
        true
    }
}

#[async_trait]
impl<T: FileSystem + ?Sized> FileSystem for Arc<T> {
    async fn read_text_file(
        &self,
        cx: Context,
        request: v1::ReadTextFileRequest,
    ) -> Result<v1::ReadTextFileResponse, RpcError> {
        T::read_text_file(self, cx, request).await
    }

    async fn write_text_file(
        &self,
        cx: Context,
        request: v1::WriteTextFileRequest,
    ) -> Result<v1::WriteTextFileResponse, RpcError> {
        T::write_text_file(self, cx, request).await
    }

    fn is_writable(&self) -> bool {
        T::is_writable(self)
    }
}
