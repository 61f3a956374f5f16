//! The benchmark's workload on the official SDK.
//!
//! It is tuned unless `--default` is given: polled pipes in place of the SDK's `Stdio`, and a
//! yield every 64 chunks, so that its unbounded queue drains as it fills.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Agent, ByteStreams, Client, Result, Stdio, on_receive_request};
use tokio::net::unix::pipe;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tuned = !std::env::args().any(|argument| argument == "--default");
    let sessions = AtomicU64::new(0);
    let agent = Agent
        .v1()
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                responder.respond(InitializeResponse::new(request.protocol_version))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |_: NewSessionRequest, responder, _| {
                // As long as a UUID, so that both sides write lines of one length.
                let id = format!("{:036}", sessions.fetch_add(1, Ordering::Relaxed));
                responder.respond(NewSessionResponse::new(id))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, client: ConnectionTo<Client>| {
                client.clone().spawn(async move {
                    turn(&client, request, tuned).await?;
                    responder.respond(PromptResponse::new(StopReason::EndTurn))
                })
            },
            on_receive_request!(),
        );

    if tuned {
        let input = pipe::Receiver::from_owned_fd(std::io::stdin().as_fd().try_clone_to_owned()?)?;
        let output = pipe::Sender::from_owned_fd(std::io::stdout().as_fd().try_clone_to_owned()?)?;
        agent
            .connect_to(ByteStreams::new(output.compat_write(), input.compat()))
            .await?;
    } else {
        agent.connect_to(Stdio::new()).await?;
    }
    Ok(())
}

async fn turn(client: &ConnectionTo<Client>, request: PromptRequest, tuned: bool) -> Result<()> {
    let session = request.session_id;
    let send = |chunk: ContentChunk| {
        let update = SessionUpdate::AgentMessageChunk(chunk);
        client.send_notification(SessionNotification::new(session.clone(), update))
    };
    let say = |text: String| send(ContentChunk::new(text.into()));
    let Some(ContentBlock::Text(TextContent { text, .. })) = request.prompt.into_iter().next()
    else {
        return Ok(());
    };
    let mut words = text.split(' ');
    let command = words.next().unwrap_or_default();
    let mut number = || {
        words
            .next()
            .and_then(|word| word.parse().ok())
            .unwrap_or(0_usize)
    };

    match command {
        "/stream" | "/message" => {
            let id = (command == "/message").then(|| MessageId::new(format!("{:036}", 0)));
            let (count, chunk) = (number(), "x".repeat(number()));
            for sent in 1..=count {
                let mut chunk = ContentChunk::new(chunk.clone().into());
                chunk.message_id = id.clone();
                send(chunk)?;
                if tuned && sent % 64 == 0 {
                    tokio::task::yield_now().await;
                }
            }
        }
        "/ask" => {
            for _ in 0..number() {
                let call = ToolCallUpdate::new("call", ToolCallUpdateFields::new());
                let options = vec![
                    PermissionOption::new("allow", "Allow", PermissionOptionKind::AllowOnce),
                    PermissionOption::new("reject", "Reject", PermissionOptionKind::RejectOnce),
                ];
                let request = RequestPermissionRequest::new(session.clone(), call, options);
                client.send_request(request).block_task().await?;
            }
        }
        "/drip" => {
            for _ in 0..number() {
                say(SystemTime::UNIX_EPOCH
                    .elapsed()
                    .unwrap_or_default()
                    .as_nanos()
                    .to_string())?;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        _ => say(text)?,
    }
    Ok(())
}
