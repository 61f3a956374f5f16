//! Requests that wait for the user, and so can be withdrawn.

use std::sync::Arc;

use acp_peer::{IncomingRequest, Reply};
use acp_types::{RpcError, v1};
use serde::Serialize;

use super::Incoming;
use crate::app::permission::{check_choice, offered};
use crate::connection::Connection;
use crate::{Context, Error, Result};

/// Keeps an answer that would break the protocol off the wire.
pub(crate) fn refuse_answer(error: Error) -> RpcError {
    tracing::error!("a handler of the client gave an answer that its question does not allow");
    error.into()
}

impl Incoming {
    pub(crate) fn ask_permission(&self, incoming: &IncomingRequest<'_>) -> Result<Reply, RpcError> {
        let request: v1::RequestPermissionRequest = incoming.params()?;
        let session_id = request.session_id.clone();
        let ask = |connection: Arc<Connection>, cx| async move {
            let offered = offered(&request);
            let answer = connection
                .app
                .client
                .request_permission(cx, request)
                .await?;
            check_choice(&offered, &answer).map_err(refuse_answer)?;
            Ok(answer)
        };
        let withdrawn = v1::RequestPermissionResponse::cancelled;
        Ok(self.question(Some(&session_id), incoming.weight(), ask, withdrawn))
    }

    /// Answers with the outcome of `ask`, or with `withdrawn` if the question is withdrawn first.
    pub(crate) fn question<T, F>(
        &self,
        session_id: Option<&v1::SessionId>,
        size: usize,
        ask: impl FnOnce(Arc<Connection>, Context) -> F + Send + 'static,
        withdrawn: fn() -> T,
    ) -> Reply
    where
        T: Serialize + Send + 'static,
        F: Future<Output = Result<T, RpcError>> + Send,
    {
        let table = self.connection.table();
        let known = session_id.and_then(|id| table.find(&self.run, id));
        let (scope, cancelled) = known.unwrap_or_else(|| (self.run.scope.clone(), false));
        if cancelled || scope.is_ended() {
            return Reply::value(Ok(withdrawn()));
        }
        let epoch = scope.epoch();
        drop(table);

        let connection = self.connection.clone();
        Reply::deferred(move |responder| async move {
            let cx = Context::new(scope.clone()).sized(size);
            let answer = tokio::select! {
                biased;
                () = scope.withdrawn(epoch) => None,
                answer = ask(connection.clone(), cx) => Some(answer),
            };
            // Under the lock, an answer is either queued before a cancel or replaced after it.
            let _table = connection.table();
            let answer = answer.filter(|_| scope.epoch() == epoch);
            responder.send(answer.unwrap_or_else(|| Ok(withdrawn())));
        })
    }
}
