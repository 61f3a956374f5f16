//! What an agent supports, and the checks that keep all else off the wire.

use std::path::Path;

use acp_types::{Notification, Request, v1};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// Something that an agent may or may not support, for
/// [`AgentConnection::supports`](crate::AgentConnection::supports).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Capability {
    /// Opening a stored session with a replay of its history.
    LoadSession,
    /// Opening a stored session without a replay.
    ResumeSession,
    /// Listing stored sessions.
    ListSessions,
    /// Freeing a session on the agent's side.
    CloseSession,
    /// Deleting a stored session.
    DeleteSession,
    /// Folders beside a session's `cwd`.
    AdditionalDirectories,
    /// Adding to the agent's system prompt.
    SystemPrompt,
    /// Replacing the agent's system prompt.
    SystemPromptOverride,
    /// Images in a prompt.
    Images,
    /// Audio in a prompt.
    Audio,
    /// Embedded resources in a prompt. Links to resources need no capability.
    EmbeddedContext,
    /// MCP servers over HTTP.
    McpHttp,
    /// MCP servers over server-sent events.
    McpSse,
    /// Signing out.
    Logout,
}

impl Capability {
    pub(crate) fn is_in(self, answer: &v1::InitializeResponse) -> bool {
        let agent = &answer.agent_capabilities;
        let (session, prompt) = (&agent.session_capabilities, &agent.prompt_capabilities);
        match self {
            Self::LoadSession => agent.load_session,
            Self::ResumeSession => session.resume.is_some(),
            Self::ListSessions => session.list.is_some(),
            Self::CloseSession => session.close.is_some(),
            Self::DeleteSession => session.delete.is_some(),
            Self::AdditionalDirectories => session.additional_directories.is_some(),
            Self::SystemPrompt => session.system_prompt.is_some(),
            Self::SystemPromptOverride => (session.system_prompt.as_ref())
                .and_then(|prompt| prompt.mode.as_ref())
                .is_some_and(|mode| mode.r#override.is_some()),
            Self::Images => prompt.image,
            Self::Audio => prompt.audio,
            Self::EmbeddedContext => prompt.embedded_context,
            Self::McpHttp => agent.mcp_capabilities.http,
            Self::McpSse => agent.mcp_capabilities.sse,
            Self::Logout => agent.auth.logout.is_some(),
        }
    }

    pub(crate) fn require(self, answer: &v1::InitializeResponse) -> Result<()> {
        if self.is_in(answer) {
            return Ok(());
        }
        let (what, next) = match self {
            Self::LoadSession => ("loading sessions", "start a new one"),
            Self::ResumeSession => ("resuming sessions", "load it or start a new one"),
            Self::ListSessions => ("listing sessions", "keep their ids in the app"),
            Self::CloseSession => ("closing sessions", "close the connection to free them"),
            Self::DeleteSession => ("deleting sessions", "use its own tools for that"),
            Self::AdditionalDirectories => ("additional directories", "give it one folder"),
            Self::SystemPrompt => ("a system prompt", "put the text in the first prompt"),
            Self::SystemPromptOverride => ("replacing its system prompt", "append to it"),
            Self::Images => ("images in a prompt", "send a link to the file"),
            Self::Audio => ("audio in a prompt", "send a link to the file"),
            Self::EmbeddedContext => ("embedded resources in a prompt", "send text or a link"),
            Self::McpHttp => ("MCP servers over HTTP", "run the server over stdio"),
            Self::McpSse => ("MCP servers over SSE", "run the server over stdio"),
            Self::Logout => ("signing out", "use its own command for that"),
        };
        Err(unsupported(format!(
            "the agent does not support {what}; {next}"
        )))
    }
}

pub(crate) fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

pub(crate) fn check_prompt(
    prompt: &[v1::ContentBlock],
    answer: &v1::InitializeResponse,
) -> Result<()> {
    prompt.iter().try_for_each(|block| match block {
        v1::ContentBlock::Image(_) => Capability::Images.require(answer),
        v1::ContentBlock::Audio(_) => Capability::Audio.require(answer),
        v1::ContentBlock::Resource(_) => Capability::EmbeddedContext.require(answer),
        _ => Ok(()),
    })
}

/// Whether `path` is absolute on any system, since the agent's need not be ours.
pub(crate) fn is_absolute(path: &Path) -> bool {
    match path.as_os_str().as_encoded_bytes() {
        [b'/', ..] | [b'\\', b'\\', ..] => true,
        [drive, b':', b'/' | b'\\', ..] => drive.is_ascii_alphabetic(),
        _ => false,
    }
}

pub(crate) fn check_absolute(path: &Path) -> Result<()> {
    if is_absolute(path) {
        return Ok(());
    }
    Err(Error::misuse(format!(
        "the folder {path:?} is relative; give an absolute path"
    )))
}

/// Whether `method` is free for the app's own types. The methods of a draft of the protocol are,
/// although they lack the `_` that other extensions start with.
///
/// This list is frozen. If a draft becomes stable, an app that registered it must keep working,
/// so its own handler will go on being used.
pub(crate) fn is_extension(method: &str) -> bool {
    !matches!(
        method,
        v1::InitializeRequest::METHOD
            | v1::AuthenticateRequest::METHOD
            | v1::LogoutRequest::METHOD
            | v1::NewSessionRequest::METHOD
            | v1::LoadSessionRequest::METHOD
            | v1::ResumeSessionRequest::METHOD
            | v1::ListSessionsRequest::METHOD
            | v1::CloseSessionRequest::METHOD
            | v1::DeleteSessionRequest::METHOD
            | v1::PromptRequest::METHOD
            | v1::SetSessionModeRequest::METHOD
            | v1::SetSessionConfigOptionRequest::METHOD
            | v1::CancelNotification::METHOD
            | v1::CancelRequestNotification::METHOD
            | v1::SessionNotification::METHOD
            | v1::RequestPermissionRequest::METHOD
            | v1::ReadTextFileRequest::METHOD
            | v1::WriteTextFileRequest::METHOD
            | v1::CreateTerminalRequest::METHOD
            | v1::TerminalOutputRequest::METHOD
            | v1::WaitForTerminalExitRequest::METHOD
            | v1::KillTerminalRequest::METHOD
            | v1::ReleaseTerminalRequest::METHOD
            | v1::CreateElicitationRequest::METHOD
            | v1::CompleteElicitationNotification::METHOD
    )
}
