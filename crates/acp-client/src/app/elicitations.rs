//! The agent's requests for input from the user.

use std::sync::Arc;

use acp_types::{RpcError, v1};
use async_trait::async_trait;

use crate::Context;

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
