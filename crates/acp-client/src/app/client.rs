//! What every client serves.

use std::sync::Arc;

use acp_types::{RpcError, v1};
use async_trait::async_trait;

use crate::{Context, Error, Event, Result};

/// The app's side of a connection: it shows updates and asks the user for permission.
///
/// All methods but [`request_permission`](Self::request_permission) are called one at a time, in
/// the order of the wire, and a slow one slows the agent. They may await calls to the agent,
/// except those that wait for them in turn: a [`Turn`](crate::Turn), a load or a close. Those
/// fail with [`ErrorKind::Misuse`](crate::ErrorKind::Misuse); spawn a task for them.
///
/// A UI loop can take [`events`](crate::events) instead of implementing this.
///
/// ```
/// use acp_client::{Client, Context, RpcError, async_trait, v1};
///
/// struct Cautious;
///
/// #[async_trait]
/// impl Client for Cautious {
///     async fn session_update(&self, cx: Context, update: v1::SessionNotification) {
///         if !cx.is_repeat() {
///             println!("{:?}", update.update);
///         }
///     }
///
///     async fn request_permission(
///         &self,
///         _: Context,
///         request: v1::RequestPermissionRequest,
///     ) -> Result<v1::RequestPermissionResponse, RpcError> {
///         Ok(match request.option(v1::PermissionOptionKind::RejectOnce) {
///             Some(option) => v1::RequestPermissionResponse::selected(&option.option_id),
///             None => v1::RequestPermissionResponse::cancelled(),
///         })
///     }
/// }
/// ```
#[async_trait]
pub trait Client: Send + Sync + 'static {
    /// Takes an update: of any kind, during a turn or between turns, for a session of the app's
    /// or for one that the agent started.
    ///
    /// What it holds is the agent's word. Show text as Markdown with no raw HTML or control
    /// sequences, and open no link or path unless the user asks. Skip it if
    /// [`cx.is_repeat()`](Context::is_repeat).
    async fn session_update(&self, cx: Context, update: v1::SessionNotification);

    /// Asks the user whether a tool call may run. Several can be open at once.
    ///
    /// Judge a call by its kind, locations and content, not by its title, and an option by its
    /// kind, not by its id. An answer with an option that was not offered becomes an error.
    ///
    /// The future is dropped when the question is withdrawn: the turn was cancelled, the session
    /// closed, the agent took it back or ended. The library then answers for you, so close the
    /// dialog from a `Drop`.
    async fn request_permission(
        &self,
        cx: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError>;

    /// Learns how a turn ended: after its last update, and before its [`Turn`](crate::Turn)
    /// resolves. It is called once for every prompt that was not refused outright.
    async fn turn_ended(&self, cx: Context, result: &Result<v1::PromptResponse>) {
        let _ = (cx, result);
    }

    /// Learns that a session's replay is over.
    async fn load_ended(&self, cx: Context, result: &Result<()>) {
        let _ = (cx, result);
    }

    /// Learns that a run of the agent is over, after all that it sent.
    async fn disconnected(&self, cx: Context, reason: &Error) {
        let _ = (cx, reason);
    }

    /// Learns whatever has no method of its own above: of a link that is down or back, a turn that
    /// someone else runs, an update that had to be dropped and, from an agent that has
    /// [a name](crate::Connector::report_as), all else that a UI draws.
    async fn event(&self, cx: Context, event: Event) {
        let _ = (cx, event);
    }
}

#[async_trait]
impl<T: Client + ?Sized> Client for Arc<T> {
    async fn session_update(&self, cx: Context, update: v1::SessionNotification) {
        T::session_update(self, cx, update).await;
    }

    async fn request_permission(
        &self,
        cx: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        T::request_permission(self, cx, request).await
    }

    async fn turn_ended(&self, cx: Context, result: &Result<v1::PromptResponse>) {
        T::turn_ended(self, cx, result).await;
    }

    async fn load_ended(&self, cx: Context, result: &Result<()>) {
        T::load_ended(self, cx, result).await;
    }

    async fn disconnected(&self, cx: Context, reason: &Error) {
        T::disconnected(self, cx, reason).await;
    }

    async fn event(&self, cx: Context, event: Event) {
        T::event(self, cx, event).await;
    }
}
