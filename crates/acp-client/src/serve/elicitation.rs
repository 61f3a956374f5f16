//! The agent's requests for input from the user.

use std::sync::Arc;

use acp_peer::{IncomingRequest, Reply, Work};
use acp_types::{RpcError, v1};
use async_trait::async_trait;

use crate::Context;
use crate::connection::shared::Shared;
use crate::serve::form;
use crate::serve::question::refuse_answer;
use crate::serve::{Incoming, method_not_found};

/// Asks the user for input on the agent's behalf, in a form or on a web page.
///
/// Register it for each mode that the app can show, with
/// [`Connector::form_elicitation`](crate::Connector::form_elicitation) and
/// [`url_elicitation`](crate::Connector::url_elicitation). Other modes never get here.
#[async_trait]
pub trait Elicitations: Send + Sync + 'static {
    /// Shows who asks and the message, and lets the user accept, decline or cancel.
    ///
    /// For a form, fill in the defaults and let the user edit before anything is sent. An answer
    /// that lacks a required field, or breaks a type, a bound or a list of choices, becomes an
    /// error; patterns and formats are yours to check.
    ///
    /// For a URL, show all of it and fetch nothing. Once the user agrees, open it where neither
    /// the app nor the model can look in, such as the system's browser.
    ///
    /// The future is dropped when the question is withdrawn, as that of
    /// [`Client::request_permission`](crate::Client::request_permission) is.
    async fn create_elicitation(
        &self,
        cx: Context,
        request: v1::CreateElicitationRequest,
    ) -> Result<v1::CreateElicitationResponse, RpcError>;

    /// Learns that the user has finished on a web page. Unknown and repeated ids never get here.
    async fn complete_elicitation(
        &self,
        cx: Context,
        notification: v1::CompleteElicitationNotification,
    ) {
        let _ = (cx, notification);
    }
}

#[async_trait]
impl<T: Elicitations + ?Sized> Elicitations for Arc<T> {
    async fn create_elicitation(
        &self,
        cx: Context,
        request: v1::CreateElicitationRequest,
    ) -> Result<v1::CreateElicitationResponse, RpcError> {
        T::create_elicitation(self, cx, request).await
    }

    async fn complete_elicitation(
        &self,
        cx: Context,
        notification: v1::CompleteElicitationNotification,
    ) {
        T::complete_elicitation(self, cx, notification).await;
    }
}

impl Incoming {
    pub(crate) fn elicit(&self, incoming: &IncomingRequest<'_>) -> Result<Reply, RpcError> {
        let registry = &self.shared.registry;
        if registry.forms.is_none() && registry.urls.is_none() {
            return Err(method_not_found());
        }
        let request: v1::CreateElicitationRequest = incoming.params()?;
        let handler = match &request.mode {
            v1::ElicitationMode::Form(_) => registry.forms.clone(),
            v1::ElicitationMode::Url(_) => registry.urls.clone(),
            _ => None,
        };
        let handler = handler
            .ok_or_else(|| RpcError::invalid_params("The client did not advertise this mode."))?;
        if let v1::ElicitationMode::Url(page) = &request.mode {
            // An agent need never complete one, so the oldest make room.
            let open = &mut self.shared.table().open_urls;
            if open.len() >= registry.limits.peer.open_requests {
                open.pop_front();
            }
            open.push_back(page.elicitation_id.clone());
        }

        let session_id = request.session_id().cloned();
        let ask = |_: Arc<Shared>, cx| async move {
            let schema = form::schema(&request);
            let answer = handler.create_elicitation(cx, request).await?;
            form::check(schema.as_ref(), &answer).map_err(refuse_answer)?;
            Ok(answer)
        };
        let withdrawn = v1::CreateElicitationResponse::cancel;
        Ok(self.question(session_id.as_ref(), incoming.size(), ask, withdrawn))
    }

    pub(crate) fn complete(&self, notification: v1::CompleteElicitationNotification) -> Work {
        let was_open = {
            let open = &mut self.shared.table().open_urls;
            let position = open
                .iter()
                .position(|id| *id == notification.elicitation_id);
            position
                .and_then(|position| open.remove(position))
                .is_some()
        };
        match self.shared.registry.urls.clone() {
            Some(urls) if was_open => {
                let cx = self.run_context();
                self.deliver(async move { urls.complete_elicitation(cx, notification).await })
            }
            _ => Work::done(),
        }
    }
}
