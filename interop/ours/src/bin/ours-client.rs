//! The scenario's client on `acp-client`: `ours-client STEP... -- AGENT...`.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use acp_client::v1::{self, PermissionOptionKind, SessionUpdate};
use acp_client::{AgentConnection, Client, Connector, Context, LocalFiles, RpcError, async_trait};
use acp_remote::{Remote, Token};
use serde_json::json;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const SESSION_FILE: &str = "session-id";

#[derive(Default)]
struct Screen {
    session: Mutex<Option<v1::SessionId>>,
    /// The first word of the step that is running.
    verb: Mutex<String>,
    /// Set by the step `lose`, after which the library replays the session by itself.
    has_lost: Mutex<bool>,
    titles: Mutex<HashMap<v1::ToolCallId, String>>,
}

impl Screen {
    fn is_running(&self, verb: &str) -> bool {
        *self.verb.lock().unwrap() == verb
    }

    fn title(&self, id: &v1::ToolCallId) -> String {
        let title = self.titles.lock().unwrap().get(id).cloned();
        title.unwrap_or_else(|| "an unknown call".into())
    }
}

#[async_trait]
impl Client for Screen {
    async fn session_update(&self, cx: Context, note: v1::SessionNotification) {
        if *self.session.lock().unwrap() != Some(note.session_id) {
            println!("another session");
        }
        if cx.is_replay() && *self.has_lost.lock().unwrap() {
            return;
        }
        if cx.is_replay() != self.is_running("load") {
            println!("replay and live updates are confused");
        }
        let text = |chunk: v1::ContentChunk| json!(chunk.content.as_text());
        match note.update {
            SessionUpdate::UserMessageChunk(chunk) => println!("user {}", text(chunk)),
            SessionUpdate::AgentThoughtChunk(chunk) => println!("thought {}", text(chunk)),
            SessionUpdate::AgentMessageChunk(chunk) => {
                println!("agent {}", text(chunk));
                if self.is_running("cancel") {
                    cancel(&cx);
                }
            }
            SessionUpdate::ToolCall(call) => {
                println!("tool {} {}", call.kind.as_str(), call.title);
                for content in call.content {
                    if let v1::ToolCallContent::Diff(diff) = content {
                        let name = diff.path.file_name().unwrap_or_default().display();
                        println!("diff {name} {} bytes", diff.new_text.len());
                    }
                }
                let mut titles = self.titles.lock().unwrap();
                titles.insert(call.tool_call_id, call.title);
            }
            SessionUpdate::ToolCallUpdate(patch) => {
                let status = patch.status.as_ref().map_or("none", |it| it.as_str());
                println!("{status} {}", self.title(&patch.tool_call_id));
            }
            _ => {}
        }
    }

    async fn request_permission(
        &self,
        cx: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        println!("question {}", self.title(&request.tool_call.tool_call_id));
        if self.is_running("cancel") {
            cancel(&cx);
            // The library must answer in our place.
            return std::future::pending().await;
        }
        let kind = if self.is_running("allow") {
            PermissionOptionKind::AllowOnce
        } else {
            PermissionOptionKind::RejectOnce
        };
        Ok(match request.option(kind) {
            Some(option) => v1::RequestPermissionResponse::selected(&option.option_id),
            None => v1::RequestPermissionResponse::cancelled(),
        })
    }
}

fn cancel(cx: &Context) {
    if let Some(session) = cx.session() {
        session.cancel();
    }
}

async fn follow(steps: &[String], screen: &Screen, agent: &AgentConnection) -> Result<()> {
    let cwd = std::env::current_dir()?;
    let mut session = None;
    for step in steps {
        let (verb, prompt) = step.split_once(' ').unwrap_or((step, ""));
        *screen.verb.lock().unwrap() = verb.to_owned();
        match verb {
            "new" => {
                let opened = agent.new_session(v1::NewSessionRequest::new(&cwd)).await?;
                fs::write(SESSION_FILE, opened.id().as_str())?;
                *screen.session.lock().unwrap() = Some(opened.id().clone());
                session = Some(opened);
            }
            "load" => {
                let id = v1::SessionId::from(fs::read_to_string(SESSION_FILE)?);
                *screen.session.lock().unwrap() = Some(id.clone());
                match agent
                    .load_session(v1::LoadSessionRequest::new(id, &cwd))
                    .await
                {
                    Ok(loaded) => {
                        println!("loaded");
                        session = Some(loaded);
                    }
                    Err(error) => match error.remote() {
                        Some(remote) => println!("error {}", remote.code()),
                        None => return Err(error.into()),
                    },
                }
            }
            "lose" => {
                let session = session.as_ref().ok_or("start with new or load")?;
                *screen.has_lost.lock().unwrap() = true;
                if session.prompt(prompt).await.is_err() {
                    println!("lost");
                }
            }
            _ => {
                let session = session.as_ref().ok_or("start with new or load")?;
                let response = session.prompt(prompt).await?;
                println!("stop {}", response.stop_reason.as_str());
            }
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let steps: Vec<_> = arguments.by_ref().take_while(|it| it != "--").collect();
    let target = arguments
        .next()
        .ok_or("usage: ours-client STEP... -- AGENT...")?;

    let screen = Arc::new(Screen::default());
    let info = v1::Implementation::new("ours-client", "1.0.0");
    let connector = Connector::new(info, screen.clone())
        .file_system(LocalFiles::new())
        .on_stderr(|line| eprintln!("{line}"));
    let agent = if target.contains("://") {
        let remote = Remote::new(&target)?.token(Token::from_env()?.ok_or("set ACP_TOKEN")?);
        #[cfg(feature = "failover")]
        #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
        let remote = remote.tls_with_system_roots(rustls::crypto::ring::default_provider())?;
        connector.connect_with(move || remote.connect()).await?
    } else {
        let mut command = Command::new(target);
        command.args(arguments);
        connector.spawn(command).await?
    };
    let followed = follow(&steps, &screen, &agent).await;
    agent.close().await;
    followed
}
