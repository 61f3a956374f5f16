//! A client on the official SDK, tuned as the agent is.
//!
//! `rival-client AGENT PROMPT REPEATS [--print]` sends the prompt that many times, and writes each
//! turn's nanoseconds and received bytes to stderr. With `--print`, the text goes to stdout.

use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [agent, prompt, repeats, flags @ ..] = arguments.as_slice() else {
        return Err("usage: rival-client AGENT PROMPT REPEATS [--print]".into());
    };
    let repeats: usize = repeats.parse()?;
    let mut page =
        (!flags.is_empty()).then(|| BufWriter::with_capacity(1 << 16, std::io::stdout()));

    let mut command = tokio::process::Command::new(agent);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let (input, output) = child
        .stdout
        .take()
        .zip(child.stdin.take())
        .ok_or("no pipes")?;
    let received = Arc::new(Mutex::new(0));
    let counter = received.clone();

    let turns = Client
        .v1()
        .on_receive_notification(
            async move |note: SessionNotification, _| {
                if let SessionUpdate::AgentMessageChunk(chunk) = note.update
                    && let ContentBlock::Text(TextContent { text, .. }) = chunk.content
                {
                    *counter.lock().unwrap() += text.len();
                    if let Some(page) = &mut page {
                        page.write_all(text.as_bytes())
                            .map_err(Error::into_internal_error)?;
                    }
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, _| {
                let choice = SelectedPermissionOutcome::new(request.options[0].option_id.clone());
                let outcome = RequestPermissionOutcome::Selected(choice);
                responder.respond(RequestPermissionResponse::new(outcome))
            },
            on_receive_request!(),
        )
        .connect_with(
            ByteStreams::new(output.compat_write(), input.compat()),
            async |agent: ConnectionTo<Agent>| {
                agent
                    .send_request(InitializeRequest::new(ProtocolVersion::V1))
                    .block_task()
                    .await?;
                let new_session = NewSessionRequest::new(std::env::temp_dir());
                let session = agent
                    .send_request(new_session)
                    .block_task()
                    .await?
                    .session_id;
                let mut turns = String::new();
                for _ in 0..repeats {
                    let began = Instant::now();
                    let request = PromptRequest::new(session.clone(), vec![prompt.clone().into()]);
                    agent.send_request(request).block_task().await?;
                    let bytes = std::mem::take(&mut *received.lock().unwrap());
                    turns += &format!("{} {bytes}\n", began.elapsed().as_nanos());
                }
                Ok(turns)
            },
        )
        .await?;
    eprint!("{turns}");
    Ok(())
}
