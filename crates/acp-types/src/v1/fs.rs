//! Text files as the client sees them, unsaved changes included.

use std::path::PathBuf;

use super::SessionId;
use crate::Meta;

method!("fs/read_text_file": ReadTextFileRequest -> ReadTextFileResponse);
method!("fs/write_text_file": WriteTextFileRequest -> WriteTextFileResponse);

object! {
    /// `fs/read_text_file`: the agent asks for a file, or for some of its lines.
    pub struct ReadTextFileRequest(
        /// The session that needs it.
        session_id as "sessionId": SessionId,
        /// The file, as an absolute path.
        path: PathBuf,
    ) {
        /// The first line wanted, counting from 1.
        line: Option<u32>,
        /// How many lines are wanted at most.
        limit: Option<u32>,
    }

    /// What was read.
    pub struct ReadTextFileResponse(
        /// The text.
        content: String,
    ) {}

    /// `fs/write_text_file`: the agent creates a file or replaces all its text.
    pub struct WriteTextFileRequest(
        /// The session that makes the change.
        session_id as "sessionId": SessionId,
        /// The file, as an absolute path.
        path: PathBuf,
        /// The whole new text.
        content: String,
    ) {}

    /// The file was written.
    pub struct WriteTextFileResponse() {}
}
