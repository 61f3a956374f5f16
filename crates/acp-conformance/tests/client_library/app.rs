//! A client that allows everything, and folds what it is told.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use acp_client::{
    AgentEntry, Client, Connector, Context, Conversation, Elicitations, LocalFiles, LocalTerminals,
    RpcError, Session, async_trait, v1,
};

#[derive(Default)]
pub(crate) struct App {
    conversations: Mutex<HashMap<v1::SessionId, Conversation>>,
    pub(crate) heard: tokio::sync::Notify,
}

impl App {
    pub(crate) fn connector() -> (Connector, Arc<Self>) {
        let app = Arc::<Self>::default();
        let connector = Connector::new(v1::Implementation::new("app", "1"), app.clone())
            .file_system(LocalFiles::new())
            .terminals(LocalTerminals::new())
            .form_elicitation(app.clone())
            .url_elicitation(app.clone())
            .notices()
            .compaction()
            .plan_updates()
            .boolean_options()
            .subagents();
        (connector, app)
    }

    pub(crate) fn with<T>(
        &self,
        id: &v1::SessionId,
        then: impl FnOnce(&mut Conversation) -> T,
    ) -> T {
        let mut conversations = self.conversations.lock().unwrap();
        then(
            conversations
                .entry(id.clone())
                .or_insert_with(|| Conversation::new(id)),
        )
    }

    /// Runs a turn to its end, and returns the last message of it.
    pub(crate) async fn chat(&self, session: &Session, prompt: &str) -> String {
        self.with(session.id(), |conversation| conversation.add_prompt(prompt));
        let response = session.prompt(prompt).await.unwrap();
        assert_eq!(response.stop_reason, v1::StopReason::EndTurn);
        self.with(session.id(), |conversation| {
            conversation.end_turn(Some(response.stop_reason));
            conversation.messages().last().unwrap().text()
        })
    }
}

#[async_trait]
impl Client for App {
    async fn session_update(&self, cx: Context, update: v1::SessionNotification) {
        if update.update.agent_text().is_some() {
            self.heard.notify_waiters();
        }
        let id = cx.parent_id().unwrap_or(&update.session_id).clone();
        self.with(&id, |conversation| match cx.is_replay() {
            true if cx.is_repeat() => None,
            true => conversation.apply_replay(update),
            false => conversation.apply(update),
        });
    }

    async fn request_permission(
        &self,
        _: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        tokio::task::yield_now().await;
        let allow = request.option(v1::PermissionOptionKind::AllowOnce).unwrap();
        Ok(v1::RequestPermissionResponse::selected(&allow.option_id))
    }
}

#[async_trait]
impl Elicitations for App {
    async fn create_elicitation(
        &self,
        _: Context,
        _: v1::CreateElicitationRequest,
    ) -> Result<v1::CreateElicitationResponse, RpcError> {
        Ok(v1::CreateElicitationResponse::decline())
    }
}

pub(crate) fn mock_agent(state: &Path) -> AgentEntry {
    let state = state.to_str().unwrap();
    AgentEntry::new(env!("CARGO_BIN_EXE_acp-conformance")).args(["mock-agent", "--state", state])
}
