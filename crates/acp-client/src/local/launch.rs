//! From `terminal/create` to the command that it asks for.

use std::process::Command;

use acp_types::{ErrorCode, RpcError, v1};

use super::folders::locate;
use crate::Context;
use crate::entry::resolve;
use crate::process::tree;

pub(super) fn command(
    cx: &Context,
    request: &v1::CreateTerminalRequest,
) -> Result<Command, RpcError> {
    let invalid = |message| RpcError::new(ErrorCode::INVALID_PARAMS, message);
    if request.command.trim().is_empty() {
        return Err(invalid("The command is empty."));
    }
    let cwd = request.cwd.clone().or_else(|| cx.cwd());
    let cwd = cwd.ok_or_else(|| invalid("The command needs a cwd."))?;
    let place = locate(&cwd, cx.folders())?;
    // Windows resolves a path to its `\\?\` form, which many programs refuse as a cwd.
    let cwd = match cfg!(windows) {
        true => cwd,
        false => place.folder.join(place.relative).components().collect(),
    };

    let env = request.env.iter().map(|v| (&*v.name, &*v.value));
    let mut command = resolve(&request.command, env.clone(), &cwd).unwrap_or_else(|_| {
        let mut command = if request.args.is_empty() && is_shell_line(&request.command) {
            tree::shell(&request.command)
        } else {
            // It may exist inside the sandbox. If not, spawning says so.
            Command::new(&request.command)
        };
        command.envs(env);
        command
    });
    command.args(&request.args).current_dir(cwd);
    Ok(command)
}

fn is_shell_line(command: &str) -> bool {
    command.contains(|c: char| c.is_whitespace() || "|&;<>()$`\"'*?".contains(c))
}
