//! Showing the agent's commands, and holding them to the policy.

use std::sync::Arc;

use acp_client::{Context, LocalTerminals, RpcError, Terminals, async_trait, v1};
use acp_remote::Token;
use serde_json::json;

use crate::host::Host;
use crate::screen::FAINT;

pub(crate) struct GuardedTerminals {
    pub(crate) local: LocalTerminals,
    host: Arc<Host>,
}

impl GuardedTerminals {
    pub(crate) fn new(host: Arc<Host>) -> Self {
        let announcer = host.clone();
        let local = LocalTerminals::new().sandbox(move |_, mut command| {
            announcer.note(FAINT, format!("  $ {command:?}"));
            command.env_remove(Token::VARIABLE);
            Ok(command)
        });
        Self { local, host }
    }
}

#[async_trait]
impl Terminals for GuardedTerminals {
    async fn create_terminal(
        &self,
        cx: Context,
        request: v1::CreateTerminalRequest,
    ) -> Result<v1::CreateTerminalResponse, RpcError> {
        let mut input =
            json!({ "command": request.command, "cwd": request.cwd.clone().or(cx.cwd()) });
        if !request.args.is_empty() {
            input["command"] = [&request.command]
                .into_iter()
                .chain(&request.args)
                .cloned()
                .collect();
        }
        if !request.env.is_empty() {
            input["env"] = json!(request.env);
        }
        let call = v1::ToolCall::new("", format!("run {}", input["command"]));
        let call = call.kind(v1::ToolKind::Execute).raw_input(input);
        crate::permission::enforce(&self.host, &cx, call)?;
        self.local.create_terminal(cx, request).await
    }

    async fn terminal_output(
        &self,
        cx: Context,
        request: v1::TerminalOutputRequest,
    ) -> Result<v1::TerminalOutputResponse, RpcError> {
        self.local.terminal_output(cx, request).await
    }

    async fn wait_for_terminal_exit(
        &self,
        cx: Context,
        request: v1::WaitForTerminalExitRequest,
    ) -> Result<v1::WaitForTerminalExitResponse, RpcError> {
        self.local.wait_for_terminal_exit(cx, request).await
    }

    async fn kill_terminal(
        &self,
        cx: Context,
        request: v1::KillTerminalRequest,
    ) -> Result<v1::KillTerminalResponse, RpcError> {
        self.local.kill_terminal(cx, request).await
    }

    async fn release_terminal(
        &self,
        cx: Context,
        request: v1::ReleaseTerminalRequest,
    ) -> Result<v1::ReleaseTerminalResponse, RpcError> {
        self.local.release_terminal(cx, request).await
    }

    fn session_ended(&self, cx: &Context) {
        self.local.session_ended(cx);
    }
}
