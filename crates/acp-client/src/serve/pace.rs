//! Answers that are far larger than their requests: a file's text, a terminal's output.
//!
//! The peer stops reading while its responses are unsent, but by then it may have accepted
//! thousands of such requests. So each waits for one of a few places before its answer is built,
//! and keeps the place until the output queue has room for that answer.

use std::sync::Arc;

use acp_peer::{JsonRpcPeer, Reply};
use acp_types::RpcError;
use serde::Serialize;
use tokio::sync::Semaphore;

/// More than one, so that a slow disk or a question to the user does not hold up every other read.
const PLACES: usize = 8;

/// The places for one kind of answer on one run of the agent.
pub(crate) struct Pace(Arc<Semaphore>);

impl Default for Pace {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(PLACES)))
    }
}

impl Pace {
    pub(super) fn reply<T: Serialize + Send>(
        &self,
        peer: &JsonRpcPeer,
        build: impl Future<Output = Result<T, RpcError>> + Send + 'static,
    ) -> Reply {
        let (places, peer) = (self.0.clone(), peer.clone());
        Reply::deferred(|responder| async move {
            // Awaiting a free place could yield, and let a later request start first.
            let _place = match places.try_acquire() {
                Ok(place) => Ok(place),
                Err(_) => places.acquire().await,
            };
            let mut answer = build.await;
            if answer.is_ok() && peer.room().await.is_err() {
                let message = "The agent is not reading the answers that it asked for.";
                answer = Err(RpcError::new(acp_types::ErrorCode::INTERNAL_ERROR, message));
            }
            responder.send(answer);
        })
    }
}
