//! The client's files, unsaved edits included.

use std::path::Path;

use acp_types::v1;

use super::Turn;
use crate::{Error, Result};

impl Turn {
    /// Reads a file through the client. A relative path is resolved against the session's `cwd`.
    ///
    /// Files are those of the client that prompted. A client of protocol version 2 has none, and
    /// gives [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
    ///
    /// A missing file is the client's error -32002. Passed on with `?`, it fails the turn with "The
    /// agent hit an internal error", so catch it where it is to be expected:
    ///
    /// ```
    /// use acp_agent::{Error, ErrorCode, Result, Turn};
    ///
    /// async fn notes(turn: &Turn) -> Result<String> {
    ///     turn.read_text_file("NOTES.md").await.map_err(|error| {
    ///         match error.remote().map(|remote| remote.code()) {
    ///             Some(ErrorCode::RESOURCE_NOT_FOUND) => {
    ///                 Error::failed("There is no NOTES.md; create it first").because(error)
    ///             }
    ///             _ => error,
    ///         }
    ///     })
    /// }
    /// ```
    pub async fn read_text_file(&self, path: impl AsRef<Path>) -> Result<String> {
        let request = v1::ReadTextFileRequest::new(self.session().id().clone(), path.as_ref());
        Ok(self.read_text_file_with(request).await?.content)
    }

    /// Like [`read_text_file`](Self::read_text_file), with a range of lines or `_meta`.
    pub async fn read_text_file_with(
        &self,
        mut request: v1::ReadTextFileRequest,
    ) -> Result<v1::ReadTextFileResponse> {
        let session = self.session();
        let offered = |it: &v1::ClientCapabilities| it.fs.read_text_file;
        session
            .client()
            .check(|it| Error::unless(offered(it), "reading files"))?;
        request.session_id = session.id().clone();
        request.path = session.resolve(request.path);
        request.line = request.line.map(|line| line.max(1));
        self.call(request).await
    }

    /// Writes a whole file through the client. Ask first, with
    /// [`ToolHandle::ask`](crate::ToolHandle::ask), unless the user's mode says otherwise. A client
    /// of protocol version 2 has no files.
    pub async fn write_text_file(
        &self,
        path: impl AsRef<Path>,
        content: impl Into<String>,
    ) -> Result<()> {
        let id = self.session().id().clone();
        let request = v1::WriteTextFileRequest::new(id, path.as_ref(), content.into());
        self.write_text_file_with(request).await.map(drop)
    }

    /// Like [`write_text_file`](Self::write_text_file), with `_meta`.
    pub async fn write_text_file_with(
        &self,
        mut request: v1::WriteTextFileRequest,
    ) -> Result<v1::WriteTextFileResponse> {
        let session = self.session();
        let offered = |it: &v1::ClientCapabilities| it.fs.write_text_file;
        session
            .client()
            .check(|it| Error::unless(offered(it), "writing files"))?;
        request.session_id = session.id().clone();
        request.path = session.resolve(request.path);
        self.call(request).await
    }
}
