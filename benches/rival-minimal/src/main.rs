//! An echo agent on the official SDK.

use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Agent, Result, on_receive_request};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(not(feature = "tuned"))]
    let transport = agent_client_protocol::Stdio::new();
    #[cfg(feature = "tuned")]
    let transport = {
        use std::io::{stdin, stdout};
        use std::os::fd::AsFd;
        use tokio::net::unix::pipe::{Receiver, Sender};
        use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

        agent_client_protocol::ByteStreams::new(
            Sender::from_owned_fd(stdout().as_fd().try_clone_to_owned()?)?.compat_write(),
            Receiver::from_owned_fd(stdin().as_fd().try_clone_to_owned()?)?.compat(),
        )
    };
    Agent
        .v1()
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                responder.respond(InitializeResponse::new(request.protocol_version))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: NewSessionRequest, responder, _| {
                responder.respond(NewSessionResponse::new("only"))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, client| {
                for block in request.prompt {
                    let update = SessionUpdate::AgentMessageChunk(ContentChunk::new(block));
                    let session = request.session_id.clone();
                    client.send_notification(SessionNotification::new(session, update))?;
                }
                responder.respond(PromptResponse::new(StopReason::EndTurn))
            },
            on_receive_request!(),
        )
        .connect_to(transport)
        .await?;
    Ok(())
}
