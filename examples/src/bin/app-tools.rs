//! An app that gives any agent a tool of its own, `lookup`, and runs one prompt.

use acp_client::{AgentEntry, Client, Connector, Context, RpcError, async_trait, v1::*};
use acp_mcp::{AppTools, Caller, OfferStatus, ToolResult, Way};
use clap::Parser;

/// Runs one prompt on an ACP agent, and offers it the tool `lookup`. Every permission is given.
#[derive(Parser)]
#[command(name = "app-tools", version)]
struct Args {
    /// What to ask the agent
    #[arg(long, value_name = "TEXT")]
    prompt: String,
    /// How the agent reaches the tool [default: the first of these that it has]
    #[arg(long, value_parser = ["acp", "http", "stdio"])]
    way: Option<String>,
    /// The agent's command line
    #[arg(last = true, required = true)]
    agent: Vec<String>,
}

const GLOSSARY: [(&str, &str); 3] = [
    ("agent", "a program that works on code with a model"),
    ("session", "one conversation with an agent"),
    ("turn", "one prompt, and all that the agent does about it"),
];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// A word, or a part of one. Leave it out for the whole glossary.
    #[serde(default)]
    term: String,
}

async fn lookup(_: Caller, Lookup { term }: Lookup) -> ToolResult<String> {
    eprintln!("called lookup");
    let found = GLOSSARY
        .iter()
        .filter(|(word, _)| word.contains(&term.to_lowercase()));
    let lines = String::from_iter(found.map(|(word, meaning)| format!("{word}: {meaning}\n")));
    match lines.is_empty() {
        true => Err(format!("The glossary has no {term:?}").into()),
        false => Ok(lines),
    }
}

struct App;

#[async_trait]
impl Client for App {
    async fn session_update(&self, _: Context, note: SessionNotification) {
        let text = note.update.agent_text().unwrap_or_default();
        // The agent's text must not steer the terminal.
        print!(
            "{}",
            text.replace(|c: char| c.is_control() && !"\n\t".contains(c), "")
        );
    }

    async fn request_permission(
        &self,
        _: Context,
        request: RequestPermissionRequest,
    ) -> Result<RequestPermissionResponse, RpcError> {
        let allowing = [
            PermissionOptionKind::AllowOnce,
            PermissionOptionKind::AllowAlways,
        ];
        Ok(
            match allowing.into_iter().find_map(|kind| request.option(kind)) {
                Some(option) => RequestPermissionResponse::selected(&option.option_id),
                None => RequestPermissionResponse::cancelled(),
            },
        )
    }
}

async fn run(args: Args) -> Result<(), Box<dyn std::error::Error>> {
    let tools =
        AppTools::new("app-tools").tool("lookup", "Looks a term up in the app's glossary", lookup);
    let tools = match args.way.as_deref() {
        Some("acp") => tools.ways([Way::Acp]),
        Some("http") => tools.ways([Way::Http]),
        Some(_) => tools.ways([Way::Stdio]),
        None => tools,
    };
    let connector = Connector::new(
        Implementation::new("app-tools", env!("CARGO_PKG_VERSION")),
        App,
    );
    let command = AgentEntry::new(&args.agent[0]).args(&args.agent[1..]);
    let agent = tools.offer_through(connector).spawn(command).await?;

    let session = agent
        .new_session(NewSessionRequest::new(std::env::current_dir()?))
        .await?;
    let ended = session.prompt(args.prompt).await;
    println!();
    match tools.status(&session) {
        Some(OfferStatus::Connected(way)) => eprintln!("The agent connected by {way:?}."),
        Some(OfferStatus::Unavailable(reason)) => eprintln!("The tool was not on offer: {reason}."),
        _ => eprintln!("The agent never asked for the tool."),
    }
    agent.close().await;
    Ok(ended.map(drop)?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    acp_mcp::run_relay_if_asked();
    let Err(error) = run(Args::parse()).await else {
        return std::process::ExitCode::SUCCESS;
    };
    eprintln!(
        "error: {}",
        error
            .to_string()
            .replace(|c: char| c.is_control() && c != '\n', "")
    );
    std::process::ExitCode::FAILURE
}
