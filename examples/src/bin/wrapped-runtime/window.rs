//! The product's own window, here a terminal, on the same sessions as the editors that connect.
//!
//! The window is one more client of the server, over a pair of in-memory pipes. It follows whichever
//! session was prompted last, and what is typed into it goes to that session.

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use acp_agent::{Agent, Server, Transport};
use acp_client::v1::{self, PermissionOptionKind, SessionUpdate};
use acp_client::{Client, Connector, Context, RpcError, async_trait};
use acp_remote::{Endpoint, Listener, Token};
use tokio::sync::{mpsc, oneshot, watch};

/// A session that has been prompted, and its folder.
pub(crate) type Prompted = Option<(v1::SessionId, PathBuf)>;

#[derive(Default)]
struct Window {
    /// Takes the next line that is typed, while a question is open.
    question: Mutex<Option<oneshot::Sender<String>>>,
}

pub(crate) async fn run(
    server: Server<impl Agent>,
    token: &str,
    mut prompted: watch::Receiver<Prompted>,
) -> Result<(), Box<dyn Error>> {
    let listener = Listener::bind("127.0.0.1:0").await?;
    println!("{}", listener.url());
    let editors = server.clone();
    let serve = move |transport, _| editors.clone().serve(transport);
    tokio::spawn(listener.serve(Endpoint::new(Token::new(token)?, serve)));

    let (near, far) = Transport::pair();
    tokio::spawn(server.clone().serve(far));
    let window = Arc::new(Window::default());
    let connector = Connector::new(v1::Implementation::new("window", "1.0.0"), window.clone());
    let agent = connector.all_questions().connect(near).await?;
    let first = v1::NewSessionRequest::new(std::env::current_dir()?);
    let (mut session, mut typed) = (agent.new_session(first).await?, keyboard());
    show(&format!("[{}]\n", session.id()));
    loop {
        tokio::select! {
            Ok(()) = prompted.changed() => {
                let latest = prompted.borrow_and_update().clone();
                if let Some((id, cwd)) = latest.filter(|(id, _)| id != session.id()) {
                    show(&format!("\n[{id}]\n"));
                    session = agent.load_session(v1::LoadSessionRequest::new(id, cwd)).await?;
                }
            }
            line = typed.recv() => {
                let Some(line) = line else { break };
                let question = window.question.lock().expect("no holder panics").take();
                match question.filter(|question| !question.is_closed()) {
                    Some(question) => drop(question.send(line)),
                    None => drop(tokio::spawn(session.prompt(line))),
                }
            }
        }
    }
    server.shutdown(std::time::Duration::from_secs(5)).await;
    Ok(())
}

#[async_trait]
impl Client for Window {
    async fn session_update(&self, _: Context, note: v1::SessionNotification) {
        match &note.update {
            SessionUpdate::UserMessageChunk(chunk) => {
                show(&format!(
                    "\n> {}\n",
                    chunk.content.as_text().unwrap_or_default()
                ));
            }
            update => show(update.agent_text().unwrap_or_default()),
        }
    }

    // If an editor answers first, this future is dropped.
    async fn request_permission(
        &self,
        _: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        let (question, answer) = oneshot::channel();
        *self.question.lock().expect("no holder panics") = Some(question);
        let command = request.tool_call.title.as_deref().unwrap_or_default();
        show(&format!("Run {command:?}? [y/N]\n"));
        let kind = match answer.await.unwrap_or_default().trim() {
            "y" | "Y" => PermissionOptionKind::AllowOnce,
            _ => PermissionOptionKind::RejectOnce,
        };
        let option = request
            .option(kind)
            .ok_or_else(|| RpcError::internal("No such option"))?;
        Ok(v1::RequestPermissionResponse::selected(&option.option_id))
    }

    async fn turn_ended(&self, _: Context, result: &acp_client::Result<v1::PromptResponse>) {
        let failure = result.as_ref().err().map(ToString::to_string);
        show(&(failure.unwrap_or_default() + "\n"));
    }
}

/// Writes others' text without its control characters, which a terminal would obey.
fn show(text: &str) {
    print!(
        "{}",
        text.replace(|it: char| it.is_control() && it != '\n', " ")
    );
    let _ = std::io::stdout().flush();
}

fn keyboard() -> mpsc::Receiver<String> {
    let (lines, typed) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut input = std::io::stdin().lines().map_while(Result::ok);
        input.try_for_each(|line| lines.blocking_send(line))
    });
    typed
}
