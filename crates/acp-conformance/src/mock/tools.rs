//! The commands that make tool calls: edits, files and terminals.

use std::time::Duration;

use acp_agent::v1::{self, PermissionOption, PermissionOptionKind as Kind, ToolKind};
use acp_agent::{Result, TerminalHandle, ToolHandle, Turn};
use serde_json::json;

use super::script::Script;

const NOTES: &str = "notes.txt";
const OUTPUT: &str = "mock-output.txt";
const RUN_LIMIT: Duration = Duration::from_secs(60);

impl Script<'_> {
    pub(super) async fn edit(&self) -> Result<()> {
        let call = self.call("edit_file", ToolKind::Edit, format!("Edit {NOTES}"));
        let call = call.locations([v1::ToolCallLocation::new(NOTES).line(1)]);
        let call = call.raw_input(json!({ "path": NOTES }));
        let mut tool = self.turn.tool_call(call).await?;
        let diff = v1::Diff::new(NOTES, "Hello, world!\n").old_text("Hello\n");
        tool.add(diff).await?;

        match (self.is_mode("ask"), self.session.always.last()) {
            (true, None) => self.ask_and_remember(&mut tool).await?,
            (true, Some(true)) => tool.start().await?,
            (false, _) if self.is_mode("auto") => tool.start().await?,
            _ => return self.refuse(tool).await,
        }
        tool.progress("Applying the edit").await?;
        tool.complete().await?;
        self.line("The edit was allowed.").await
    }

    async fn ask_and_remember(&self, tool: &mut ToolHandle) -> Result<()> {
        let options = [
            (Kind::AllowOnce, "Allow"),
            (Kind::AllowAlways, "Allow this edit in this session"),
            (Kind::RejectOnce, "Reject"),
            (Kind::RejectAlways, "Reject this edit in this session"),
        ];
        let option =
            |(kind, name): (Kind, _)| PermissionOption::new(kind.as_str(), name, kind.clone());
        let verdict = tool.ask_with(options.map(option).into()).await;
        let picked = match &verdict {
            Ok(approval) => Some(approval.option()),
            Err(refusal) => refusal.rejection(),
        };
        if let Some(kind @ (Kind::AllowAlways | Kind::RejectAlways)) = picked.map(|it| &it.kind) {
            self.session.always.replace([kind.is_allow()])?;
        }
        verdict.map(drop)
    }

    pub(super) async fn read(&self, path: Option<&str>) -> Result<()> {
        let path = path.unwrap_or(NOTES);
        let call = self.call("read_file", ToolKind::Read, format!("Read {path}"));
        let mut tool = self.turn.tool_call(call.locations([path])).await?;
        tool.start().await?;
        let id = self.turn.session().id();
        let request = v1::ReadTextFileRequest::new(id, path).line(1);
        let text = self.turn.read_text_file_with(request).await?.content;
        tool.complete().await?;
        self.line(text).await
    }

    pub(super) async fn write(&self, arguments: Option<&str>) -> Result<()> {
        let arguments = arguments.unwrap_or(OUTPUT);
        let default = (arguments, "Written by the mock agent.\n");
        let (path, text) = arguments.split_once(' ').unwrap_or(default);
        let call = self.call("write_file", ToolKind::Edit, format!("Write {path}"));
        let mut tool = self.turn.tool_call(call).await?;
        tool.add(v1::Diff::new(path, text)).await?;
        if !self.permit(&mut tool).await? {
            return self.refuse(tool).await;
        }
        self.turn.write_text_file(path, text).await?;
        tool.complete().await?;
        self.line(format!("Wrote {path}.")).await
    }

    pub(super) async fn run(&self, command: Option<&str>) -> Result<()> {
        let command = command.unwrap_or("echo hello");
        let Some((tool, terminal)) = self.start_command(command).await? else {
            return Ok(());
        };
        let outcome = terminal.run(RUN_LIMIT).await?;
        match outcome.success() {
            true => tool.complete().await?,
            false => tool.fail("The command failed").await?,
        }
        let end = ending(outcome.exit_code, outcome.signal);
        self.line(format!("{}{end}", outcome.output)).await
    }

    pub(super) async fn kill(&self, command: Option<&str>) -> Result<()> {
        let command = command.unwrap_or("sleep 60");
        let Some((tool, terminal)) = self.start_command(command).await? else {
            return Ok(());
        };
        self.turn.until_cancelled(terminal.kill()).await??;
        let exit = terminal.wait().await?;
        self.turn.until_cancelled(terminal.release()).await??;
        tool.complete().await?;
        self.line(ending(exit.exit_code, exit.signal)).await
    }

    async fn start_command(&self, command: &str) -> Result<Option<(ToolHandle, TerminalHandle)>> {
        let call = self.call("shell", ToolKind::Execute, command.into());
        let call = call.raw_input(json!({ "command": command }));
        let mut tool = self.turn.tool_call(call).await?;
        if !self.permit(&mut tool).await? {
            return self.refuse(tool).await.map(|()| None);
        }
        let terminal = terminal(&self.turn, command).await?;
        tool.add(&terminal).await?;
        Ok(Some((tool, terminal)))
    }

    pub(super) fn call(&self, name: &str, kind: ToolKind, title: String) -> v1::ToolCall {
        let call = v1::ToolCall::new(self.id("call"), title);
        call.name(name).kind(kind)
    }

    /// Follows the session's mode, which binds its subagents too. False if the mode says no.
    pub(super) async fn permit(&self, tool: &mut ToolHandle) -> Result<bool> {
        if self.is_mode("ask") {
            tool.ask().await?;
        } else if self.is_mode("auto") {
            tool.start().await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    async fn refuse(&self, tool: ToolHandle) -> Result<()> {
        tool.fail("Not allowed").await?;
        self.line("Skipped: the mode or an earlier answer forbids this.")
            .await
    }

    fn is_mode(&self, mode: &str) -> bool {
        self.turn.session().mode().is_some_and(|it| it == mode)
    }
}

pub(super) async fn terminal(turn: &Turn, command: &str) -> Result<TerminalHandle> {
    let unbalanced = || acp_agent::Error::invalid_params("The command has an unclosed quote");
    let mut words = shlex::split(command).ok_or_else(unbalanced)?.into_iter();
    turn.terminal(words.next().unwrap_or_default(), words).await
}

fn ending(code: Option<u32>, signal: Option<String>) -> String {
    match (code, signal) {
        (Some(code), _) => format!("The command exited with {code}."),
        (None, Some(signal)) => format!("The command was ended by {signal}."),
        (None, None) => "The command has ended.".into(),
    }
}
