//! What an agent offers beyond the baseline.

use crate::Meta;

object! {
    /// The optional parts of the protocol that an agent serves. Whatever is absent is off.
    pub struct AgentCapabilities() {
        /// Whether it serves `session/load`.
        load_session as "loadSession": bool [lenient],
        /// What a prompt may hold besides text and links.
        prompt_capabilities as "promptCapabilities": PromptCapabilities [lenient],
        /// How it reaches MCP servers besides stdio.
        mcp_capabilities as "mcpCapabilities": McpCapabilities [lenient],
        /// What else it can do with sessions.
        session_capabilities as "sessionCapabilities": SessionCapabilities [lenient],
        /// What it can do about sign-in.
        auth: AgentAuthCapabilities [lenient],
    }

    /// The optional kinds of content that an agent takes in a prompt.
    pub struct PromptCapabilities() {
        /// Whether it takes images.
        image: bool [lenient],
        /// Whether it takes sound.
        audio: bool [lenient],
        /// Whether it takes resources with their content included.
        embedded_context as "embeddedContext": bool [lenient],
    }

    /// The network transports over which an agent reaches MCP servers.
    pub struct McpCapabilities() {
        /// Whether it takes HTTP servers.
        http: bool [lenient],
        /// Whether it takes servers that use server-sent events.
        sse: bool [lenient],
    }

    /// An agent's optional session features. Each is on when present.
    pub struct SessionCapabilities() {
        /// It serves `session/list`.
        list: Option<SessionListCapabilities> [lenient],
        /// It serves `session/delete`.
        delete: Option<SessionDeleteCapabilities> [lenient],
        /// A session can have more than one root folder.
        additional_directories as "additionalDirectories":
            Option<SessionAdditionalDirectoriesCapabilities> [lenient],
        /// The client can add to its instructions.
        system_prompt as "systemPrompt": Option<SessionSystemPromptCapabilities> [lenient],
        /// It serves `session/resume`.
        resume: Option<SessionResumeCapabilities> [lenient],
        /// It serves `session/close`.
        close: Option<SessionCloseCapabilities> [lenient],
    }

    /// Advertises `session/list`.
    pub struct SessionListCapabilities() {}

    /// Advertises `session/delete`.
    pub struct SessionDeleteCapabilities() {}

    /// Advertises `additionalDirectories` in the requests that set up a session.
    pub struct SessionAdditionalDirectoriesCapabilities() {}

    /// Advertises `systemPrompt` in the requests that set up a session.
    pub struct SessionSystemPromptCapabilities() {
        /// The modes besides `append`, which is always on.
        mode: Option<SessionSystemPromptModeCapabilities> [lenient],
    }

    /// The optional modes of a system prompt. Each is on when present.
    pub struct SessionSystemPromptModeCapabilities() {
        /// The client can replace the agent's instructions.
        r#override as "override": Option<SessionSystemPromptOverrideCapabilities> [lenient],
    }

    /// Advertises the system prompt mode `override`.
    pub struct SessionSystemPromptOverrideCapabilities() {}

    /// Advertises `session/resume`.
    pub struct SessionResumeCapabilities() {}

    /// Advertises `session/close`.
    pub struct SessionCloseCapabilities() {}

    /// An agent's optional sign-in features. Each is on when present.
    pub struct AgentAuthCapabilities() {
        /// It serves `logout`.
        logout: Option<LogoutCapabilities> [lenient],
    }

    /// Advertises `logout`.
    pub struct LogoutCapabilities() {}
}
