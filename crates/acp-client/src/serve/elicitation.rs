//! The agent's requests for input from the user.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use acp_peer::{IncomingRequest, Reply, Work};
use acp_types::{RpcError, v1};

use crate::app::form;
use crate::connection::Connection;
use crate::serve::question::refuse_answer;
use crate::serve::{Incoming, method_not_found};

/// An id may be of any length, and what is kept of it may not.
fn hash(id: &v1::ElicitationId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}

impl Incoming {
    pub(crate) fn elicit(&self, incoming: &IncomingRequest<'_>) -> Result<Reply, RpcError> {
        let app = &self.connection.app;
        if app.forms.is_none() && app.urls.is_none() {
            return Err(method_not_found());
        }
        let request: v1::CreateElicitationRequest = incoming.params()?;
        let handler = match &request.mode {
            v1::ElicitationMode::Form(_) => app.forms.clone(),
            v1::ElicitationMode::Url(_) => app.urls.clone(),
            _ => None,
        };
        let handler = handler
            .ok_or_else(|| RpcError::invalid_params("The client did not advertise this mode."))?;
        if let v1::ElicitationMode::Url(page) = &request.mode {
            // An agent need never complete one, so the oldest make room.
            let open = &mut self.connection.table().open_urls;
            if open.len() >= app.limits.peer.open_requests {
                open.pop_front();
            }
            open.push_back(hash(&page.elicitation_id));
        }

        let session_id = request.session_id().cloned();
        let ask = |_: Arc<Connection>, cx| async move {
            let schema = form::schema(&request);
            let answer = handler.create_elicitation(cx, request).await?;
            form::check(schema.as_ref(), &answer).map_err(refuse_answer)?;
            Ok(answer)
        };
        let withdrawn = v1::CreateElicitationResponse::cancel;
        Ok(self.question(session_id.as_ref(), incoming.weight(), ask, withdrawn))
    }

    pub(crate) fn complete(&self, notification: v1::CompleteElicitationNotification) -> Work {
        let was_open = {
            let open = &mut self.connection.table().open_urls;
            let completed = hash(&notification.elicitation_id);
            let position = open.iter().position(|id| *id == completed);
            position
                .and_then(|position| open.remove(position))
                .is_some()
        };
        match self.connection.app.urls.clone() {
            Some(urls) if was_open => {
                let cx = self.run_context();
                let complete = async move { urls.complete_elicitation(cx, notification).await };
                self.deliver(Box::new(|_| Box::pin(complete)))
            }
            _ => Work::done(),
        }
    }
}
