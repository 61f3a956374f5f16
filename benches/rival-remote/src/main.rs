//! `ours-remote` on the official SDK, with the same `serve` and `drive`.
//!
//! It is tuned as `rival-agent` is, and its sockets have `TCP_NODELAY`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::{ConnectionTo, Responder, schema::*};
use agent_client_protocol::{Agent, Client, ConnectTo};
use agent_client_protocol::{on_receive_notification, on_receive_request};
use agent_client_protocol_http::{AcpHttpServer, HttpClient};
use anyhow::{Result, bail};
use axum::serve::ListenerExt;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => serve().await,
        ["drive", url, prompt, repeats] => drive(url, prompt, repeats.parse()?).await,
        _ => bail!("usage: rival-remote serve | drive URL PROMPT REPEATS"),
    }
}

async fn serve() -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/acp", listener.local_addr()?);
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    Ok(axum::serve(listener, AcpHttpServer::new(agent).into_router()).await?)
}

fn agent() -> impl ConnectTo<Client> {
    let initialize = async |request: InitializeRequest, responder: Responder<_>, _| {
        responder.respond(InitializeResponse::new(request.protocol_version))
    };
    // As long as a UUID, so that both sides write lines of one length.
    let new_session = async |_: NewSessionRequest, responder: Responder<_>, _| {
        responder.respond(NewSessionResponse::new("0".repeat(36)))
    };
    let prompt = async |request: PromptRequest,
                        responder: Responder<_>,
                        to: ConnectionTo<Client>| {
        to.clone().spawn(async move {
            let (count, chunk) = chunks(text(&request.prompt[0]));
            for sent in 1..=count {
                let chunk = ContentChunk::new(chunk.clone().into());
                let update = SessionUpdate::AgentMessageChunk(chunk);
                to.send_notification(SessionNotification::new(request.session_id.clone(), update))?;
                if sent % 64 == 0 {
                    tokio::task::yield_now().await;
                }
            }
            responder.respond(PromptResponse::new(StopReason::EndTurn))
        })
    };
    (Agent.v1())
        .on_receive_request(initialize, on_receive_request!())
        .on_receive_request(new_session, on_receive_request!())
        .on_receive_request(prompt, on_receive_request!())
}

/// `/stream N SIZE` is N chunks of SIZE bytes, and any other prompt is its own echo.
fn chunks(prompt: &str) -> (usize, String) {
    let numbers = prompt.strip_prefix("/stream ").and_then(|rest| {
        let (count, size) = rest.split_once(' ')?;
        Some((count.parse().ok()?, "x".repeat(size.parse().ok()?)))
    });
    numbers.unwrap_or_else(|| (1, prompt.to_owned()))
}

fn text(block: &ContentBlock) -> &str {
    match block {
        ContentBlock::Text(content) => &content.text,
        _ => "",
    }
}

async fn drive(url: &str, prompt: &str, repeats: usize) -> Result<()> {
    let received = Arc::new(AtomicUsize::new(0));
    let counter = received.clone();
    let count = async move |note: SessionNotification, _| {
        if let SessionUpdate::AgentMessageChunk(chunk) = note.update {
            counter.fetch_add(text(&chunk.content).len(), Relaxed);
        }
        Ok(())
    };
    let turns = async |agent: ConnectionTo<Agent>| {
        let initialize = InitializeRequest::new(ProtocolVersion::V1);
        agent.send_request(initialize).block_task().await?;
        let new_session = NewSessionRequest::new(std::env::temp_dir());
        let id = agent
            .send_request(new_session)
            .block_task()
            .await?
            .session_id;
        let mut report = String::new();
        for _ in 0..repeats {
            let began = Instant::now();
            let request = PromptRequest::new(id.clone(), vec![prompt.to_owned().into()]);
            agent.send_request(request).block_task().await?;
            let nanos = began.elapsed().as_nanos();
            report += &format!("{nanos} {}\n", received.swap(0, Relaxed));
        }
        Ok(report)
    };
    let transport = HttpClient::builder_with_endpoint(url).configure_http(|http| http.no_proxy());
    let client = Client
        .v1()
        .on_receive_notification(count, on_receive_notification!());
    eprint!("{}", client.connect_with(transport.build()?, turns).await?);
    Ok(())
}
