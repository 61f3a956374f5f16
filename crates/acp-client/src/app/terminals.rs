//! The agent's commands.

use std::sync::Arc;

use acp_types::{RpcError, v1};
use async_trait::async_trait;

use crate::Context;

/// Serves the five `terminal/*` methods.
///
/// [`LocalTerminals`](crate::LocalTerminals) does so with child processes.
///
/// A request for an unknown session is refused before it gets here, and a relative `cwd` is
/// resolved against [`Context::cwd`]. The rest
/// is the implementation's duty: vet the command, keep its `cwd` (by default [`Context::cwd`])
/// within [`Context::folders`], cut output from the front on a character boundary, and answer an
/// unknown id with [`ErrorCode::RESOURCE_NOT_FOUND`](crate::ErrorCode).
#[async_trait]
pub trait Terminals: Send + Sync + 'static {
    /// Starts a command and answers with a fresh id, without waiting for it to end.
    async fn create_terminal(
        &self,
        cx: Context,
        request: v1::CreateTerminalRequest,
    ) -> Result<v1::CreateTerminalResponse, RpcError>;

    /// Answers at once with the output so far, and with the exit status if there is one.
    async fn terminal_output(
        &self,
        cx: Context,
        request: v1::TerminalOutputRequest,
    ) -> Result<v1::TerminalOutputResponse, RpcError>;

    /// Answers once the command has ended.
    async fn wait_for_terminal_exit(
        &self,
        cx: Context,
        request: v1::WaitForTerminalExitRequest,
    ) -> Result<v1::WaitForTerminalExitResponse, RpcError>;

    /// Ends the command. The id stays good for its output and status.
    async fn kill_terminal(
        &self,
        cx: Context,
        request: v1::KillTerminalRequest,
    ) -> Result<v1::KillTerminalResponse, RpcError>;

    /// Ends the command if it still runs, and retires the id.
    async fn release_terminal(
        &self,
        cx: Context,
        request: v1::ReleaseTerminalRequest,
    ) -> Result<v1::ReleaseTerminalResponse, RpcError>;

    /// Ends every command that was started under [`cx.key()`](Context::key).
    ///
    /// It is called once for each session and subagent, when that is closed or the agent ends. It
    /// must not block, and may be called outside the runtime. A `create_terminal` can be under
    /// way at that moment, so that one checks [`Context::is_ended`] after it has stored its
    /// terminal.
    fn session_ended(&self, cx: &Context);
}

#[async_trait]
impl<T: Terminals + ?Sized> Terminals for Arc<T> {
    async fn create_terminal(
        &self,
        cx: Context,
        request: v1::CreateTerminalRequest,
    ) -> Result<v1::CreateTerminalResponse, RpcError> {
        T::create_terminal(self, cx, request).await
    }

    async fn terminal_output(
        &self,
        cx: Context,
        request: v1::TerminalOutputRequest,
    ) -> Result<v1::TerminalOutputResponse, RpcError> {
        T::terminal_output(self, cx, request).await
    }

    async fn wait_for_terminal_exit(
        &self,
        cx: Context,
        request: v1::WaitForTerminalExitRequest,
    ) -> Result<v1::WaitForTerminalExitResponse, RpcError> {
        T::wait_for_terminal_exit(self, cx, request).await
    }

    async fn kill_terminal(
        &self,
        cx: Context,
        request: v1::KillTerminalRequest,
    ) -> Result<v1::KillTerminalResponse, RpcError> {
        T::kill_terminal(self, cx, request).await
    }

    async fn release_terminal(
        &self,
        cx: Context,
        request: v1::ReleaseTerminalRequest,
    ) -> Result<v1::ReleaseTerminalResponse, RpcError> {
        T::release_terminal(self, cx, request).await
    }

    fn session_ended(&self, cx: &Context) {
        T::session_ended(self, cx);
    }
}
