//! A coding agent for any OpenAI-compatible endpoint. Copy it to start your own.
//!
//! A turn is a loop of rounds: the model answers, and the tools that it calls are run. Cancelling,
//! ordering, capability checks and stored sessions are the library's work.

mod body;
mod calls;
mod endpoint;
mod failure;
mod history;
mod mcp;
mod round;
mod secrets;
mod tools;

use std::path::PathBuf;

use acp_agent::{Agent, Authenticate, CloseSession, Context, ErrorKind, FileStore, Result, Server};
use acp_agent::{Setup, Transport, Turn, async_trait, v1::*};
use clap::Parser;
use serde_json::json;

use crate::{endpoint::Endpoint, history::History, round::Round, tools::Tools};

/// How often one turn may call the model.
const MAX_ROUNDS: usize = 50;

/// An ACP agent for any OpenAI-compatible endpoint, to be started by an editor.
///
/// It reads OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL from its environment.
#[derive(Parser)]
#[command(name = "llm-agent", version)]
struct Args {
    /// Where to keep sessions [default: llm-agent in your local data folder]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The size of the model's context, against which the editor shows usage
    #[arg(long, value_name = "TOKENS", default_value_t = 128_000)]
    context_window: u64,
}

struct LlmAgent {
    endpoint: Endpoint,
    context_window: u64,
}

struct Session {
    history: History,
    tools: Tools,
}

#[async_trait]
impl Agent for LlmAgent {
    type Session = Session;

    // Also runs on load and resume, when the history and the chosen model come back as they were.
    async fn new_session(&self, setup: Setup, request: NewSessionRequest) -> Result<Session> {
        let (session, key) = (setup.session(), self.endpoint.key());
        let tools = Tools::connect(session, &request.mcp_servers, key);
        let (tools, model) = tokio::join!(tools, self.endpoint.model_option());
        session.set_config_options([model?]).await?;
        let history = History::open(&setup)?;
        Ok(Session { history, tools })
    }

    async fn prompt(
        &self,
        session: &Session,
        turn: Turn,
        request: PromptRequest,
    ) -> Result<PromptResponse> {
        let messages = &session.history.messages;
        let earlier = messages.len();
        let prompt = prompt_text(&request.prompt);
        if earlier == 0 {
            let first_line = prompt.trim().lines().next().unwrap_or_default();
            let title: String = first_line.chars().take(80).collect();
            turn.update(SessionInfoUpdate::new().title(title)).await?;
        }
        messages.push(json!({"role": "user", "content": prompt}))?;

        for _ in 0..MAX_ROUNDS {
            let mut round = Round::default();
            let outcome = round.run(self, session, &turn).await;
            // Even after a cancel or an error, the model must know what was said and done.
            messages.extend(round.into_messages())?;
            let is_forgotten = match &outcome {
                // The protocol promises that a refused turn is left out from now on.
                Ok(reason) => *reason == Some(StopReason::Refusal),
                // The prompt may be the cause, and would then fail every later turn too.
                Err(error) => error.kind() != ErrorKind::Cancelled && messages.len() == earlier + 1,
            };
            if is_forgotten {
                messages.truncate(earlier)?;
            }
            if let Some(reason) = outcome? {
                return Ok(reason.into());
            }
        }
        Ok(StopReason::MaxTurnRequests.into())
    }
}

/// Dropping a session ends its MCP servers.
impl CloseSession for LlmAgent {}

/// Tells the editor's user where the key goes, once the endpoint has refused a request.
#[async_trait]
impl Authenticate for LlmAgent {
    fn auth_methods(&self) -> Vec<AuthMethod> {
        let method = AuthMethodAgent::new("api-key", "Use OPENAI_API_KEY");
        vec![method.description(failure::KEY_GUIDANCE).into()]
    }

    // A local server needs no key, so only the endpoint can say that one is missing.
    fn has_credentials(&self) -> bool {
        true
    }

    async fn authenticate(
        &self,
        _: Context,
        _: AuthenticateRequest,
    ) -> Result<AuthenticateResponse> {
        self.endpoint.check_key().await?;
        Ok(AuthenticateResponse::new())
    }
}

/// Tells the user something that the model did not say: as a notice, if the client shows those.
async fn warn(turn: &Turn, text: &str) -> Result<()> {
    match turn
        .update(Notice::new(NoticeSeverity::Warning, text))
        .await
    {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            turn.say(format!("\n\n*{text}.*\n\n")).await
        }
        sent => sent,
    }
}

fn prompt_text(blocks: &[ContentBlock]) -> String {
    let parts = blocks.iter().filter_map(|block| match block {
        ContentBlock::Text(block) => Some(block.text.clone()),
        ContentBlock::ResourceLink(link) => Some(format!("[{}]({})", link.name, link.uri)),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            EmbeddedResourceResource::Text(TextResourceContents { uri, text, .. }) => {
                Some(format!("<file uri={uri:?}>\n{text}\n</file>"))
            }
            _ => Some("(A binary file that cannot be shown.)".to_owned()),
        },
        _ => None,
    });
    parts.collect::<Vec<_>>().join("\n")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let default_state = || Some(dirs::data_local_dir()?.join("llm-agent"));
    let state = args.state.or_else(default_state);
    let state = state.ok_or("There is no home folder to keep sessions in; pass --state")?;
    // TLS for the endpoint and for MCP servers. This fails only if there is a provider already.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is light"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let agent = LlmAgent {
        endpoint: Endpoint::from_env()?,
        context_window: args.context_window,
    };
    let info = Implementation::new("llm-agent", env!("CARGO_PKG_VERSION"));
    let server = Server::new(info, agent)
        .store(FileStore::open(state)?)
        .close_session()
        .authenticate()
        .accept_embedded_context()
        .accept_mcp_http()
        .accept_mcp_sse()
        .accept_mcp_acp();
    Ok(server.serve(Transport::stdio()?).await?)
}
