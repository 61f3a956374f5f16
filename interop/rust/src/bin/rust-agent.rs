//! The scenario's agent on the official Rust SDK: `rust-agent STATE_DIR [--listen]`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    Agent, Client, ConnectTo, Error, ErrorCode, Result, Stdio, on_receive_notification,
    on_receive_request,
};
use serde_json::json;
use tokio::sync::watch;
use uuid::Uuid;

#[derive(Clone)]
struct Session {
    id: SessionId,
    cwd: PathBuf,
    history: PathBuf,
    has_files: bool,
    cancelled: watch::Sender<bool>,
    client: ConnectionTo<Client>,
}

impl Session {
    async fn answer(&self, text: &str) -> Result<()> {
        self.remember(&SessionUpdate::UserMessageChunk(chunk(text)))?;
        let number = |word: &str| word.parse::<u32>().map_err(|_| Error::invalid_params());
        match text.split(' ').collect::<Vec<_>>()[..] {
            ["/count", last] => (1..=number(last)?).try_for_each(|n| self.say(&n.to_string())),
            ["/wait"] => {
                self.say("waiting")?;
                let mut cancelled = self.cancelled.subscribe();
                let waited = cancelled.wait_for(|cancelled| *cancelled).await;
                waited.map(drop).map_err(Error::into_internal_error)
            }
            ["/read" | "/copy", ..] if !self.has_files => self.say("no files"),
            ["/read", name, line, limit] => {
                let request = self.reading(name).line(number(line)?).limit(number(limit)?);
                match self.client.send_request(request).block_task().await {
                    Ok(file) => self.say(&file.content),
                    Err(error) => self.say(&format!("error {}", i32::from(error.code))),
                }
            }
            ["/copy", from, to] => self.copy(from, to).await,
            _ => {
                self.send(SessionUpdate::AgentThoughtChunk(chunk("echoing")))?;
                self.say(text)
            }
        }
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let read = self.client.send_request(self.reading(from));
        let text = read.block_task().await?.content;
        let path = self.cwd.join(to);
        let id = ToolCallId::new(Uuid::new_v4().to_string());
        let call = ToolCall::new(id.clone(), format!("Copy {from} to {to}"))
            .kind(ToolKind::Edit)
            .content(vec![Diff::new(&path, &text).into()]);
        self.send(SessionUpdate::ToolCall(call))?;
        let patch = |fields| ToolCallUpdate::new(id.clone(), fields);
        let report = |status| {
            let fields = ToolCallUpdateFields::new().status(status);
            self.send(SessionUpdate::ToolCallUpdate(patch(fields)))
        };

        let options = vec![
            PermissionOption::new("no", "Reject", PermissionOptionKind::RejectOnce),
            PermissionOption::new("yes", "Allow", PermissionOptionKind::AllowOnce),
        ];
        let call = patch(ToolCallUpdateFields::new());
        let question = RequestPermissionRequest::new(self.id.clone(), call, options);
        let answer = self.client.send_request(question).block_task().await?;
        let RequestPermissionOutcome::Selected(choice) = answer.outcome else {
            return report(ToolCallStatus::Failed);
        };
        if choice.option_id != "yes".into() {
            report(ToolCallStatus::Failed)?;
            return self.say("rejected");
        }
        report(ToolCallStatus::InProgress)?;
        let write = WriteTextFileRequest::new(self.id.clone(), path, text);
        self.client.send_request(write).block_task().await?;
        report(ToolCallStatus::Completed)
    }

    fn reading(&self, name: &str) -> ReadTextFileRequest {
        ReadTextFileRequest::new(self.id.clone(), self.cwd.join(name))
    }

    fn say(&self, text: &str) -> Result<()> {
        self.send(SessionUpdate::AgentMessageChunk(chunk(text)))
    }

    fn send(&self, update: SessionUpdate) -> Result<()> {
        self.remember(&update)?;
        self.show(update)
    }

    fn show(&self, update: SessionUpdate) -> Result<()> {
        let note = SessionNotification::new(self.id.clone(), update);
        self.client.send_notification(note)
    }

    fn remember(&self, update: &SessionUpdate) -> Result<()> {
        let line = serde_json::to_string(update)? + "\n";
        let file = File::options().append(true).open(&self.history);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .map_err(Error::into_internal_error)
    }
}

fn chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.to_owned().into())
}

fn unknown(id: &SessionId) -> Error {
    Error::new(ErrorCode::RESOURCE_NOT_FOUND, "Session not found").data(json!({ "sessionId": id }))
}

/// What one connection knows.
#[derive(Default)]
struct Connection {
    state: PathBuf,
    has_files: Mutex<bool>,
    sessions: Mutex<HashMap<SessionId, Session>>,
}

impl Connection {
    fn find(&self, id: &SessionId) -> Option<Session> {
        self.sessions.lock().unwrap().get(id).cloned()
    }

    fn open(&self, id: Uuid, cwd: PathBuf, client: ConnectionTo<Client>) -> Session {
        let session = Session {
            id: SessionId::new(id.to_string()),
            cwd,
            history: self.state.join(id.to_string()),
            has_files: *self.has_files.lock().unwrap(),
            cancelled: watch::Sender::new(false),
            client,
        };
        let mut sessions = self.sessions.lock().unwrap();
        sessions.insert(session.id.clone(), session.clone());
        session
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = std::env::args().nth(1);
    let state = PathBuf::from(state.ok_or("usage: rust-agent STATE_DIR [--listen]")?);
    fs::create_dir_all(&state)?;
    #[cfg(feature = "remote")]
    if std::env::args()
        .nth(2)
        .is_some_and(|flag| flag == "--listen")
    {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("http://{}/acp", listener.local_addr()?);
        let server = agent_client_protocol_http::AcpHttpServer::new(move || agent(state.clone()));
        return Ok(axum::serve(listener, server.into_router()).await?);
    }
    Ok(agent(state).connect_to(Stdio::new()).await?)
}

fn agent(state: PathBuf) -> impl ConnectTo<Client> {
    let connection = Arc::new(Connection {
        state,
        ..Connection::default()
    });
    let [initializing, opening, loading, prompting, cancelling] =
        [(); 5].map(|()| connection.clone());
    Agent
        .v1()
        .on_receive_request(
            async move |request: InitializeRequest, responder, _| {
                let files = request.client_capabilities.fs;
                *initializing.has_files.lock().unwrap() =
                    files.read_text_file && files.write_text_file;
                let response = InitializeResponse::new(ProtocolVersion::V1)
                    .agent_info(Implementation::new("rust-agent", "1.0.0"))
                    .agent_capabilities(AgentCapabilities::new().load_session(true));
                responder.respond(response)
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, client| {
                let session = opening.open(Uuid::new_v4(), request.cwd, client);
                File::create(&session.history).map_err(Error::into_internal_error)?;
                responder.respond(NewSessionResponse::new(session.id))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, client| {
                let stored = request.session_id.0.parse().ok().and_then(|id: Uuid| {
                    Some((
                        id,
                        fs::read_to_string(loading.state.join(id.to_string())).ok()?,
                    ))
                });
                let Some((id, history)) = stored else {
                    return responder.respond_with_error(unknown(&request.session_id));
                };
                let session = loading.open(id, request.cwd, client);
                for line in history.lines() {
                    session.show(serde_json::from_str(line)?)?;
                }
                responder.respond(LoadSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, client: ConnectionTo<Client>| {
                let Some(session) = prompting.find(&request.session_id) else {
                    return responder.respond_with_error(unknown(&request.session_id));
                };
                let texts = request.prompt.into_iter().filter_map(|block| match block {
                    ContentBlock::Text(block) => Some(block.text),
                    _ => None,
                });
                let text: String = texts.collect();
                session.cancelled.send_replace(false);
                // The SDK reads no further message until this handler returns.
                client.spawn(async move {
                    let answered = session.answer(&text).await;
                    let reason = if *session.cancelled.borrow() {
                        Ok(StopReason::Cancelled)
                    } else {
                        answered.map(|()| StopReason::EndTurn)
                    };
                    responder.respond_with_result(reason.map(PromptResponse::new))
                })
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                if let Some(session) = cancelling.find(&cancel.session_id) {
                    session.cancelled.send_replace(true);
                }
                Ok(())
            },
            on_receive_notification!(),
        )
}
