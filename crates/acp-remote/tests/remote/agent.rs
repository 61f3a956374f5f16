//! A real agent and a real client, for the tests that run whole turns.

use acp_agent::{Agent, Result, Server, Setup, Turn, async_trait, v1};
use acp_client::{Client, Connector, Context, RpcError};
use tokio::sync::mpsc;

/// Does what each word of the prompt says: `ask`, `wait` for a cancel, or else says the word.
pub(crate) struct Script;

#[async_trait]
impl Agent for Script {
    type Session = ();

    async fn new_session(&self, _: Setup, _: v1::NewSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn prompt(
        &self,
        _: &(),
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        let text = request.prompt.iter().find_map(v1::ContentBlock::as_text);
        for word in text.unwrap_or_default().split(' ') {
            match word {
                "ask" => {
                    let call = v1::ToolCall::new(acp_agent::unique_id(), "Ask");
                    let mut tool = turn.tool_call(call).await?;
                    tool.ask().await?;
                    tool.complete().await?;
                }
                "wait" => turn.cancelled().await,
                word => turn.say(word).await?,
            }
        }
        Ok(v1::PromptResponse::end_turn())
    }
}

pub(crate) fn server() -> Server<Script> {
    Server::new(v1::Implementation::new("script", "1"), Script)
}

/// Allows everything, and reports what the agent says, with `?` for a question.
struct Listening(mpsc::UnboundedSender<String>);

#[async_trait]
impl Client for Listening {
    async fn session_update(&self, _: Context, note: v1::SessionNotification) {
        if let Some(text) = note.update.agent_text() {
            let _ = self.0.send(text.to_owned());
        }
    }

    async fn request_permission(
        &self,
        _: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        let _ = self.0.send("?".to_owned());
        Ok(v1::RequestPermissionResponse::selected(
            &request.options[0].option_id,
        ))
    }
}

pub(crate) fn connector() -> (Connector, mpsc::UnboundedReceiver<String>) {
    let (sender, heard) = mpsc::unbounded_channel();
    (
        Connector::new(v1::Implementation::new("test", "1"), Listening(sender)),
        heard,
    )
}

pub(crate) fn new_session() -> v1::NewSessionRequest {
    v1::NewSessionRequest::new(std::env::temp_dir())
}

pub(crate) async fn complete_a_turn(remote: acp_remote::Remote) {
    let (connector, mut heard) = connector();
    let agent = connector
        .connect_with(move || remote.connect())
        .await
        .unwrap();
    let session = agent.new_session(new_session()).await.unwrap();
    crate::rig::soon(session.prompt("ask done")).await.unwrap();
    assert_eq!(
        [heard.recv().await.unwrap(), heard.recv().await.unwrap()],
        ["?", "done"]
    );
    agent.close().await;
}
