//! From `terminal/create` to the command that it asks for.

use std::path::Path;
use std::process::Command;

use acp_process::terminal::shell;
use acp_types::{ErrorCode, RpcError, v1};

use super::folders::locate;
use crate::Context;
use crate::entry::resolve;

/// More than Linux or macOS gives a program, in arguments and variables together.
const MAX_COMMAND_BYTES: usize = 2 << 20;

pub(super) fn command(
    cx: &Context,
    request: &v1::CreateTerminalRequest,
) -> Result<Command, RpcError> {
    let invalid = |message| RpcError::new(ErrorCode::INVALID_PARAMS, message);
    if request.command.trim().is_empty() {
        return Err(invalid("The command is empty."));
    }
    let words = request.env.iter().flat_map(|it| [&it.name, &it.value]);
    let words = words.chain(&request.args).chain([&request.command]);
    if words.map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
        let message = format!("The command is longer than {MAX_COMMAND_BYTES} bytes.");
        return Err(RpcError::invalid_params(message));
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
    let mut command = if let Some(line) = line_for_cmd(request) {
        shell(line)
    } else {
        match resolve(&request.command, env.clone(), &cwd) {
            Err(_) if request.args.is_empty() && is_shell_line(&request.command) => {
                shell(&request.command)
            }
            found => {
                // It may exist inside the sandbox. If not, spawning says so.
                let mut command = found.unwrap_or_else(|_| Command::new(&request.command));
                command.args(&request.args);
                command
            }
        }
    };
    command.envs(env).current_dir(cwd);
    Ok(command)
}

fn is_shell_line(command: &str) -> bool {
    // The commands of sh and cmd themselves that say something without an argument.
    let built_in = ["cd", "dir", "export", "set", "ulimit", "umask", "ver"];
    built_in.contains(&command)
        || command.contains(|c: char| c.is_whitespace() || "|&;<>()$`\"'*?".contains(c))
}

/// The line in `cmd /C LINE` on Windows. As an ordinary argument it would get a backslash before
/// each quote, which cmd does not undo.
fn line_for_cmd(request: &v1::CreateTerminalRequest) -> Option<&str> {
    let is_any = |word: &str, of: &[&str]| of.iter().any(|it| it.eq_ignore_ascii_case(word));
    let [switches @ .., run, line] = request.args.as_slice() else {
        return None;
    };
    let program = Path::new(&request.command).file_name()?.to_str()?;
    let is_cmd = cfg!(windows) && is_any(program, &["cmd", "cmd.exe"]);
    // These switches change nothing in how `shell` runs a line.
    let is_plain = switches.iter().all(|it| is_any(it, &["/d", "/s", "/q"]));
    (is_cmd && is_plain && is_any(run, &["/c"])).then_some(line)
}
