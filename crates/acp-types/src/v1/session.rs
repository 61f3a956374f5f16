//! Opening, finding and ending sessions.

use std::path::PathBuf;

use super::{ContentBlock, McpServer, SessionConfigOption, SessionModeState};
use crate::Meta;

method!("session/new": NewSessionRequest -> NewSessionResponse);
method!("session/load": LoadSessionRequest -> LoadSessionResponse);
method!("session/resume": ResumeSessionRequest -> ResumeSessionResponse);
method!("session/list": ListSessionsRequest -> ListSessionsResponse);
method!("session/close": CloseSessionRequest -> CloseSessionResponse);
method!("session/delete": DeleteSessionRequest -> DeleteSessionResponse);

id! {
    /// Names a conversation. The agent chooses it.
    pub struct SessionId;
}

string_enum! {
    /// What a system prompt does to the agent's own. An agent refuses a mode that it does not know.
    pub enum SystemPromptMode {
        /// It is added.
        Append = "append",
        /// It takes its place, if the agent advertises that.
        Override = "override",
    }
}

object! {
    /// `session/new`: the client starts a conversation.
    pub struct NewSessionRequest(
        /// The working folder, as an absolute path.
        cwd: PathBuf,
    ) {
        /// More root folders, as absolute paths, if the agent advertises them.
        additional_directories as "additionalDirectories": Vec<PathBuf>
            [null_is_empty, omit_empty],
        /// The MCP servers for the agent to connect to.
        mcp_servers as "mcpServers": Vec<McpServer> [required, null_is_empty],
        /// Instructions for the model, if the agent advertises them.
        system_prompt as "systemPrompt": Option<SystemPrompt>,
    }

    /// A session that is ready for prompts.
    pub struct NewSessionResponse(
        /// What to call it from now on.
        session_id as "sessionId": SessionId,
    ) {
        /// The session's modes, if it has any.
        modes: Option<SessionModeState> [lenient],
        /// The session's settings, if it has any.
        config_options as "configOptions": Option<Vec<SessionConfigOption>> [lenient],
    }

    /// `session/load`: the client reopens a session, and is sent its history as updates.
    pub struct LoadSessionRequest(
        /// The session to reopen.
        session_id as "sessionId": SessionId,
        /// The working folder, as an absolute path.
        cwd: PathBuf,
    ) {
        /// More root folders, as absolute paths, if the agent advertises them.
        additional_directories as "additionalDirectories": Vec<PathBuf>
            [null_is_empty, omit_empty],
        /// The MCP servers for the agent to connect to.
        mcp_servers as "mcpServers": Vec<McpServer> [required, null_is_empty],
        /// Instructions for the model, if the agent advertises them.
        system_prompt as "systemPrompt": Option<SystemPrompt>,
    }

    /// The whole history has been sent, and the session is ready for prompts.
    pub struct LoadSessionResponse() {
        /// The session's modes, if it has any.
        modes: Option<SessionModeState> [lenient],
        /// The session's settings, if it has any.
        config_options as "configOptions": Option<Vec<SessionConfigOption>> [lenient],
    }

    /// `session/resume`: the client reopens a session without being sent its history.
    pub struct ResumeSessionRequest(
        /// The session to reopen.
        session_id as "sessionId": SessionId,
        /// The working folder, as an absolute path.
        cwd: PathBuf,
    ) {
        /// More root folders, as absolute paths, if the agent advertises them.
        additional_directories as "additionalDirectories": Vec<PathBuf>
            [null_is_empty, omit_empty],
        /// The MCP servers for the agent to connect to.
        mcp_servers as "mcpServers": Vec<McpServer> [null_is_empty],
        /// Instructions for the model, if the agent advertises them.
        system_prompt as "systemPrompt": Option<SystemPrompt>,
    }

    /// The session is ready for prompts again.
    pub struct ResumeSessionResponse() {
        /// The session's modes, if it has any.
        modes: Option<SessionModeState> [lenient],
        /// The session's settings, if it has any.
        config_options as "configOptions": Option<Vec<SessionConfigOption>> [lenient],
    }

    /// The client's instructions for the model.
    pub struct SystemPrompt(
        /// What they do to the agent's own.
        mode: SystemPromptMode,
        /// The instructions, as text blocks.
        content: Vec<ContentBlock>,
    ) {}

    /// `session/list`: the client asks for one page of the agent's sessions.
    pub struct ListSessionsRequest() {
        /// Only sessions with this working folder, as an absolute path.
        cwd: Option<PathBuf>,
        /// The `next_cursor` of the page before.
        cursor: Option<String>,
    }

    /// One page of sessions.
    pub struct ListSessionsResponse(
        /// The sessions on it.
        sessions: Vec<SessionInfo> [lenient],
    ) {
        /// What to ask with for the next page. The last page has none.
        next_cursor as "nextCursor": Option<String> [lenient],
    }

    /// A session in a list.
    pub struct SessionInfo(
        /// What to load or resume it by.
        session_id as "sessionId": SessionId,
        /// The working folder, as an absolute path.
        cwd: PathBuf,
    ) {
        /// Its other root folders, as absolute paths.
        additional_directories as "additionalDirectories": Vec<PathBuf> [lenient, omit_empty],
        /// A label for the user.
        title: Option<String> [lenient],
        /// When it was last used, in ISO 8601.
        updated_at as "updatedAt": Option<String> [lenient],
    }

    /// `session/close`: the client is done with a session for now. A running turn is cancelled.
    pub struct CloseSessionRequest(
        /// The session to close.
        session_id as "sessionId": SessionId,
    ) {}

    /// The session is closed.
    pub struct CloseSessionResponse() {}

    /// `session/delete`: the client takes a session off the agent's list.
    pub struct DeleteSessionRequest(
        /// The session to delete.
        session_id as "sessionId": SessionId,
    ) {}

    /// The session is no longer listed.
    pub struct DeleteSessionResponse() {}
}
