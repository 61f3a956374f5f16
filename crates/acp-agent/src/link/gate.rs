//! Refuses the parts of a request that break the protocol or were not advertised. No I/O.
//!
//! A refusal names the field and never repeats its value.

use std::path::Path;

use acp_types::v1::{self, ContentBlock, McpServer, SystemPrompt, SystemPromptMode};

use crate::routes::Accepts;
use crate::{Error, Result};

/// No system has longer paths: Windows allows 32,767 UTF-16 units, each of up to three bytes.
const PATH_BYTES: usize = 3 * 32_767;
const FOLDERS: usize = 1024;
/// What all of a session's folders may take together, since they are kept while it is open.
const FOLDERS_BYTES: usize = 1 << 20;
const ID_BYTES: usize = 64 << 10;
/// What a message may cost whose every part is kept for as long as a connection or a turn lasts.
pub(super) const KEPT_BYTES: usize = 4 << 20;

/// Checks what the requests that open a session have in common.
pub(super) fn workspace(accepts: Accepts, workspace: &v1::NewSessionRequest) -> Result<()> {
    absolute("cwd", &workspace.cwd)?;
    let folders = &workspace.additional_directories;
    for folder in folders {
        advertised(accepts.additional_directories, "`additionalDirectories`")?;
        absolute("additionalDirectories", folder)?;
    }
    let bytes: usize = folders.iter().map(|it| it.as_os_str().len()).sum();
    if folders.len() > FOLDERS || bytes > FOLDERS_BYTES {
        return Err(Error::invalid_params(format!(
            "`additionalDirectories` may have {FOLDERS} folders and {FOLDERS_BYTES} bytes at most"
        )));
    }
    // A stdio server's command should be absolute too, but editors pass on what users typed, such
    // as `npx`, and refusing it would cost the user the whole session.
    for server in &workspace.mcp_servers {
        match server {
            McpServer::Stdio(_) => {}
            McpServer::Http(_) => advertised(accepts.mcp_http, "http servers in `mcpServers`")?,
            McpServer::Sse(_) => advertised(accepts.mcp_sse, "sse servers in `mcpServers`")?,
            McpServer::Unknown(server) if server.tag() == "acp" => {
                advertised(accepts.mcp_acp, "acp servers in `mcpServers`")?;
            }
            _ => advertised(false, "that type of server in `mcpServers`")?,
        }
    }
    let prompt = workspace.system_prompt.as_ref();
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
    let fault = match path.as_os_str().as_encoded_bytes() {
        bytes if bytes.len() > PATH_BYTES => "is longer than any system allows",
        bytes if bytes.contains(&0) => "has a NUL character",
        _ if !path.is_absolute() => "must be absolute",
        _ => return Ok(()),
    };
    Err(Error::invalid_params(format!(
        "A path in `{field}` {fault}"
    )))
}

/// An id is kept while its request waits, and repeated in an error.
pub(super) fn session_id(id: &v1::SessionId) -> Result<()> {
    if id.as_str().len() <= ID_BYTES {
        return Ok(());
    }
    let message = format!("`sessionId` is over the limit of {ID_BYTES} bytes");
    Err(Error::invalid_params(message))
}

pub(super) fn kept(weight: usize) -> Result<()> {
    if weight <= KEPT_BYTES {
        return Ok(());
    }
    let message = format!("This request is over its limit of {KEPT_BYTES} bytes");
    Err(Error::invalid_params(message))
}

fn advertised(accepted: bool, what: &str) -> Result<()> {
    if accepted {
        return Ok(());
    }
    let message = format!("This agent does not accept {what}");
    Err(Error::invalid_params(message))
}
