//! The client that the benchmark's programs share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use acp_client::{Client, Connector, Context, RpcError, async_trait, v1};

/// Counts the bytes of the agent's text, and picks the first option of every question.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn connector(&self) -> Connector {
        Connector::new(v1::Implementation::new("bench", "0"), self.clone())
    }

    /// The bytes since the last call.
    pub fn take(&self) -> usize {
        self.0.swap(0, Relaxed)
    }
}

#[async_trait]
impl Client for Counter {
    async fn session_update(&self, _: Context, note: v1::SessionNotification) {
        self.0
            .fetch_add(note.update.agent_text().map_or(0, str::len), Relaxed);
    }

    async fn request_permission(
        &self,
        _: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        Ok(v1::RequestPermissionResponse::selected(
            &request.options[0].option_id,
        ))
    }
}

pub fn new_session() -> v1::NewSessionRequest {
    v1::NewSessionRequest::new(std::env::temp_dir())
}
