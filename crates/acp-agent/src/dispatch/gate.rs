//! Refuses the parts of a request that break the protocol or were not advertised. No I/O.
//!
//! A refusal names the field and never repeats its value.

use std::path::{Path, PathBuf};

use acp_types::v1::{ContentBlock, McpServer, SystemPrompt, SystemPromptMode};

use crate::routes::Accepts;
use crate::{Error, Result};

/// What `session/new`, `session/load` and `session/resume` have in common.
pub(super) struct Workspace<'a> {
    pub(super) cwd: &'a Path,
    pub(super) additional_directories: &'a [PathBuf],
    pub(super) mcp_servers: &'a [McpServer],
    pub(super) system_prompt: Option<&'a SystemPrompt>,
}

pub(super) fn workspace(accepts: Accepts, workspace: &Workspace<'_>) -> Result<()> {
    absolute("cwd", workspace.cwd)?;
    for directory in workspace.additional_directories {
        advertised(accepts.additional_directories, "`additionalDirectories`")?;
        absolute("additionalDirectories", directory)?;
    }
    // A stdio server's command should be absolute too, but editors pass on what users typed, such
    // as `npx`, and refusing it would cost the user the whole session.
    for server in workspace.mcp_servers {
        match server {
            McpServer::Stdio(_) => {}
            McpServer::Http(_) => advertised(accepts.mcp_http, "http servers in `mcpServers`")?,
            McpServer::Sse(_) => advertised(accepts.mcp_sse, "sse servers in `mcpServers`")?,
            _ => advertised(false, "that type of server in `mcpServers`")?,
        }
    }
    let prompt = workspace.system_prompt;
    prompt.map_or(Ok(()), |prompt| system_prompt(accepts, prompt))
}

fn system_prompt(accepts: Accepts, prompt: &SystemPrompt) -> Result<()> {
    advertised(accepts.system_prompt, "`systemPrompt`")?;
    let mode = match prompt.mode {
        SystemPromptMode::Append => true,
        SystemPromptMode::Override => accepts.system_prompt_override,
        _ => false,
    };
    advertised(mode, "that `systemPrompt.mode`")?;
    let is_text = |block: &ContentBlock| matches!(block, ContentBlock::Text(_));
    if prompt.content.is_empty() || !prompt.content.iter().all(is_text) {
        let message = "`systemPrompt.content` must be one or more text blocks";
        return Err(Error::invalid_params(message));
    }
    Ok(())
}

pub(super) fn prompt(accepts: Accepts, blocks: &[ContentBlock]) -> Result<()> {
    blocks.iter().try_for_each(|block| match block {
        ContentBlock::Text(_) | ContentBlock::ResourceLink(_) => Ok(()),
        ContentBlock::Image(_) => advertised(accepts.images, "images in `prompt`"),
        ContentBlock::Audio(_) => advertised(accepts.audio, "audio in `prompt`"),
        ContentBlock::Resource(_) => advertised(accepts.embedded_context, "resources in `prompt`"),
        _ => advertised(false, "that type of block in `prompt`"),
    })
}

pub(super) fn absolute(field: &str, path: &Path) -> Result<()> {
    if path.is_absolute() {
        return Ok(());
    }
    let message = format!("A path in `{field}` must be absolute");
    Err(Error::invalid_params(message))
}

fn advertised(accepted: bool, what: &str) -> Result<()> {
    if accepted {
        return Ok(());
    }
    let message = format!("This agent does not accept {what}");
    Err(Error::invalid_params(message))
}
