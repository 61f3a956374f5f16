//! The scenario's client on the official Rust SDK: `rust-client STEP... -- AGENT...`.

use std::collections::HashMap;
use std::sync::Mutex;
use std::{fs, io};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    AcpAgent, Agent, Client, Error, ErrorCode, Result, on_receive_notification, on_receive_request,
};
use serde_json::json;

const SESSION_FILE: &str = "session-id";

#[derive(Default)]
struct Screen {
    session: Option<SessionId>,
    /// The first word of the step that is running.
    verb: String,
    titles: HashMap<ToolCallId, String>,
}

impl Screen {
    fn show(&mut self, note: SessionNotification, agent: &ConnectionTo<Agent>) -> Result<()> {
        if self.session.as_ref() != Some(&note.session_id) {
            println!("another session");
        }
        match note.update {
            SessionUpdate::UserMessageChunk(chunk) => println!("user {}", text(&chunk)),
            SessionUpdate::AgentThoughtChunk(chunk) => println!("thought {}", text(&chunk)),
            SessionUpdate::AgentMessageChunk(chunk) => {
                println!("agent {}", text(&chunk));
                if self.verb == "cancel" {
                    agent.send_notification(CancelNotification::new(note.session_id))?;
                }
            }
            SessionUpdate::ToolCall(call) => {
                println!("tool {} {}", word(call.kind), call.title);
                for content in call.content {
                    if let ToolCallContent::Diff(diff) = content {
                        let name = diff.path.file_name().unwrap_or_default().display();
                        println!("diff {name} {} bytes", diff.new_text.len());
                    }
                }
                self.titles.insert(call.tool_call_id, call.title);
            }
            SessionUpdate::ToolCallUpdate(patch) => {
                let title = self.title(&patch.tool_call_id);
                println!("{} {title}", word(patch.fields.status));
            }
            _ => {}
        }
        Ok(())
    }

    fn ask(
        &self,
        request: RequestPermissionRequest,
        agent: &ConnectionTo<Agent>,
    ) -> Result<RequestPermissionOutcome> {
        println!("question {}", self.title(&request.tool_call.tool_call_id));
        let kind = match self.verb.as_str() {
            "allow" => PermissionOptionKind::AllowOnce,
            "cancel" => {
                agent.send_notification(CancelNotification::new(request.session_id))?;
                return Ok(RequestPermissionOutcome::Cancelled);
            }
            _ => PermissionOptionKind::RejectOnce,
        };
        let Some(option) = request.options.into_iter().find(|it| it.kind == kind) else {
            return Ok(RequestPermissionOutcome::Cancelled);
        };
        let choice = SelectedPermissionOutcome::new(option.option_id);
        Ok(RequestPermissionOutcome::Selected(choice))
    }

    fn title(&self, id: &ToolCallId) -> &str {
        self.titles.get(id).map_or("an unknown call", |title| title)
    }
}

fn text(chunk: &ContentChunk) -> serde_json::Value {
    json!(chunk.content)["text"].take()
}

fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or("none").to_owned()
}

fn read(request: &ReadTextFileRequest) -> Result<ReadTextFileResponse> {
    let text = fs::read_to_string(&request.path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(ErrorCode::RESOURCE_NOT_FOUND, "File not found"),
        _ => Error::into_internal_error(error),
    })?;
    let first = request.line.unwrap_or(1).saturating_sub(1) as usize;
    let limit = request.limit.unwrap_or(u32::MAX) as usize;
    let lines = text.split_inclusive('\n').skip(first).take(limit);
    Ok(ReadTextFileResponse::new(lines.collect::<String>()))
}

async fn follow(
    steps: &[String],
    screen: &Mutex<Screen>,
    agent: ConnectionTo<Agent>,
) -> Result<()> {
    let files = FileSystemCapabilities::new()
        .read_text_file(true)
        .write_text_file(true);
    let hello = InitializeRequest::new(ProtocolVersion::V1)
        .client_info(Implementation::new("rust-client", "1.0.0"))
        .client_capabilities(ClientCapabilities::new().fs(files));
    let hello = agent.send_request(hello).block_task().await?;
    if hello.protocol_version != ProtocolVersion::V1 {
        return Err(Error::internal_error().data("the agent speaks another version"));
    }
    let cwd = std::env::current_dir().map_err(Error::into_internal_error)?;

    for step in steps {
        let (verb, prompt) = step.split_once(' ').unwrap_or((step, ""));
        screen.lock().unwrap().verb = verb.to_owned();
        match verb {
            "new" => {
                let request = agent.send_request(NewSessionRequest::new(&cwd));
                let id = request.block_task().await?.session_id;
                fs::write(SESSION_FILE, &*id.0).map_err(Error::into_internal_error)?;
                screen.lock().unwrap().session = Some(id);
            }
            "load" if !hello.agent_capabilities.load_session => println!("cannot load"),
            "load" => {
                let id = fs::read_to_string(SESSION_FILE).map_err(Error::into_internal_error)?;
                screen.lock().unwrap().session = Some(id.clone().into());
                let request = agent.send_request(LoadSessionRequest::new(id, &cwd));
                match request.block_task().await {
                    Ok(_) => println!("loaded"),
                    Err(error) => println!("error {}", i32::from(error.code)),
                }
            }
            _ => {
                let id = screen.lock().unwrap().session.clone();
                let id =
                    id.ok_or_else(|| Error::internal_error().data("start with new or load"))?;
                let request = PromptRequest::new(id, vec![prompt.to_owned().into()]);
                let response = agent.send_request(request).block_task().await?;
                println!("stop {}", word(response.stop_reason));
            }
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let steps: Vec<_> = arguments.by_ref().take_while(|it| it != "--").collect();
    let screen = Mutex::new(Screen::default());

    let client = Client
        .v1()
        .on_receive_notification(
            async |note: SessionNotification, agent| screen.lock().unwrap().show(note, &agent),
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, agent| {
                let outcome = screen.lock().unwrap().ask(request, &agent);
                responder.respond_with_result(outcome.map(RequestPermissionResponse::new))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ReadTextFileRequest, responder, _| {
                responder.respond_with_result(read(&request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: WriteTextFileRequest, responder, _| {
                let written = fs::write(request.path, request.content);
                let written = written.map_err(Error::into_internal_error);
                responder.respond_with_result(written.map(|()| WriteTextFileResponse::new()))
            },
            on_receive_request!(),
        );
    let follow = async |agent| follow(&steps, &screen, agent).await;
    let target: Vec<_> = arguments.collect();
    #[cfg(feature = "remote")]
    if let Some(url) = target.first().filter(|word| word.contains("://")) {
        let bearer = format!("Bearer {}", std::env::var("ACP_TOKEN")?).parse()?;
        let headers = [(reqwest::header::AUTHORIZATION, bearer)]
            .into_iter()
            .collect();
        let transport = agent_client_protocol_http::HttpClient::builder_with_endpoint(url)
            .configure_http(|http| http.no_proxy().default_headers(headers));
        return Ok(client.connect_with(transport.build()?, follow).await?);
    }
    Ok(client
        .connect_with(AcpAgent::from_args(target)?, follow)
        .await?)
}
