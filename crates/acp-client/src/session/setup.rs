//! What a session is set up with, fitted to what the agent supports.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use acp_types::v1;
use serde::{Deserialize, Serialize};

use crate::app::setup::SetupGuard;
use crate::connection::gate;
use crate::connection::run::Run;
use crate::entry::resolve;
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
        run: &Run,
    ) -> Result<(Arc<Self>, v1::NewSessionRequest)> {
        let agent = run.initialization();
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
                    if run.process.is_some() {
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

/// Lets the app's hooks add to `servers`.
pub(crate) async fn run_hooks(
    shared: &crate::connection::shared::Shared,
    run: &Run,
    setup: &Setup,
    servers: &mut Vec<v1::McpServer>,
) -> Result<Option<SetupGuard>> {
    let hooks = &shared.registry.setup_hooks;
    if hooks.is_empty() {
        return Ok(None);
    }
    let agent = Arc::new(run.initialization().clone());
    let guard = SetupGuard::new(
        agent,
        shared
            .registry
            .agent_is_local
            .unwrap_or(run.process.is_some()),
        setup.given.clone(),
    );
    for hook in hooks {
        hook(guard.setup()).await?;
    }
    servers.extend(guard.take_servers());
    Ok(Some(guard))
}

/// Keeps a setup in force for as long as `scope` lasts.
pub(crate) fn bind_hooks(guard: Option<SetupGuard>, scope: &Arc<crate::session::scope::Scope>) {
    if let Some(guard) = guard {
        guard.set_context(crate::Context::new(scope.clone()));
        let scope = scope.clone();
        tokio::spawn(async move {
            scope.ended().await;
            drop(guard);
        });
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
