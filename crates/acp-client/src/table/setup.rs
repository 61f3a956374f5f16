//! What a session is set up with, fitted to what the agent supports.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use acp_types::v1;
use serde::{Deserialize, Serialize};

use crate::entry::resolve;
use crate::gate;
use crate::{Capability, Error, Result};

/// An MCP server that was left out of a session, since the agent cannot reach it.
///
/// `Display` says so in a sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkippedMcpServer {
    /// The server's name.
    pub name: String,
    /// The transport that the agent did not advertise, such as `http` or `sse`.
    pub transport: String,
}

impl fmt::Display for SkippedMcpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, transport } = self;
        write!(
            f,
            "the MCP server {name:?} was left out, as the agent does not support the transport \
             {transport:?}; run it over stdio to use it"
        )
    }
}

pub(crate) struct Setup {
    /// What the app asked for, whatever the method. A restore asks for it again.
    pub(crate) given: v1::NewSessionRequest,
    pub(crate) folders: Arc<[PathBuf]>,
    pub(crate) skipped: Vec<SkippedMcpServer>,
}

impl Setup {
    /// Checks `given`, and returns it beside the form of it that goes to the agent.
    pub(crate) fn fit(
        given: v1::NewSessionRequest,
        agent: &v1::InitializeResponse,
        is_local: bool,
    ) -> Result<(Arc<Self>, v1::NewSessionRequest)> {
        let folders = [&given.cwd]
            .into_iter()
            .chain(&given.additional_directories);
        let folders: Arc<[PathBuf]> = folders.cloned().collect();
        folders
            .iter()
            .try_for_each(|path| gate::check_absolute(path))?;
        if !given.additional_directories.is_empty() {
            Capability::AdditionalDirectories.require(agent)?;
        }
        if let Some(prompt) = &given.system_prompt {
            check_system_prompt(prompt, agent)?;
        }

        let mut sent = given.clone();
        let mut skipped = Vec::new();
        sent.mcp_servers.retain_mut(|server| {
            let supported = match &mut *server {
                v1::McpServer::Stdio(server) => {
                    if is_local {
                        locate(server, &given.cwd);
                    }
                    true
                }
                v1::McpServer::Http(_) => Capability::McpHttp.is_in(agent),
                v1::McpServer::Sse(_) => Capability::McpSse.is_in(agent),
                other => (agent.agent_capabilities.mcp_capabilities.unknown)
                    .get(other.tag())
                    .is_some_and(|flag| flag == true),
            };
            if !supported {
                skipped.push(SkippedMcpServer {
                    name: server.name().to_owned(),
                    transport: server.tag().to_owned(),
                });
            }
            supported
        });
        let setup = Self {
            given,
            folders,
            skipped,
        };
        Ok((Arc::new(setup), sent))
    }
}

/// The protocol wants a server's command as an absolute path, and people write `npx`.
/// A command that is not found goes as it is, for the agent to report.
fn locate(server: &mut v1::McpServerStdio, cwd: &std::path::Path) {
    let env = server.env.iter().map(|var| (&*var.name, &*var.value));
    if !gate::is_absolute(&server.command)
        && let Some(Ok(found)) = server.command.to_str().map(|name| resolve(name, env, cwd))
    {
        server.command = found.get_program().into();
    }
}

fn check_system_prompt(prompt: &v1::SystemPrompt, agent: &v1::InitializeResponse) -> Result<()> {
    Capability::SystemPrompt.require(agent)?;
    if prompt.mode == v1::SystemPromptMode::Override {
        Capability::SystemPromptOverride.require(agent)?;
    }
    if prompt.content.is_empty() || prompt.content.iter().any(|block| block.as_text().is_none()) {
        return Err(Error::misuse(
            "a system prompt is one or more blocks of text; leave it out, or give only text",
        ));
    }
    Ok(())
}
