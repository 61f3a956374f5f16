//! Finding a program as a shell would.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A copy of `command` that names its program by full path, found as a shell would find it.
///
/// The search follows the command's own `PATH` if it sets one, and on Windows `PATHEXT`, so that
/// `npx` means `npx.cmd`. A relative path starts from the command's working directory, and `~` is
/// the home folder. The copy has the arguments, the environment and the working directory. Set
/// anything else, such as the standard streams, afterwards.
///
/// [`Process::spawn`](crate::Process::spawn) finds launchers by itself. Call this before you start
/// a program in another way.
///
/// ```
/// use std::process::Command;
///
/// let shell = if cfg!(windows) { "cmd" } else { "sh" };
/// let found = acp_process::resolve(Command::new(shell).env("CI", "1"))?;
/// assert!(std::path::Path::new(found.get_program()).is_absolute());
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// [`io::ErrorKind::NotFound`] if there is no such program, and
/// [`io::ErrorKind::PermissionDenied`] if the file cannot be run.
pub fn resolve(command: &mut Command) -> io::Result<Command> {
    Ok(copy_with(find(command)?, command))
}

/// A copy of `command` that starts what [`Process::spawn`](crate::Process::spawn) would.
#[doc(hidden)]
pub fn duplicate(command: &mut Command) -> Command {
    crate::tree::launcher(command)
        .unwrap_or_else(|| copy_with(command.get_program().into(), command))
}

fn copy_with(program: PathBuf, command: &mut Command) -> Command {
    let mut copy = Command::new(program);
    copy.args(command.get_args());
    if let Some(folder) = command.get_current_dir() {
        copy.current_dir(folder);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => copy.env(name, value),
            None => copy.env_remove(name),
        };
    }
    if has_cleared_env(command) {
        let set = command.get_envs();
        let set = set.filter_map(|(name, value)| Some((name, value?)));
        copy.env_clear().envs(set);
    }
    copy
}

fn find(command: &Command) -> io::Result<PathBuf> {
    let is_path =
        |name: &OsStr| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH");
    let own_path = command.get_envs().find(|(name, _)| is_path(name));
    let search = own_path
        .and_then(|(_, value)| Some(value?.to_owned()))
        .or_else(|| std::env::var_os("PATH"));
    let cwd = command.get_current_dir().unwrap_or(Path::new("."));
    let cwd = std::path::absolute(cwd).unwrap_or_default();
    let program = command.get_program();
    let wanted = expand_home(program.as_ref());
    match which::which_in(&wanted, search, &cwd) {
        Ok(found) => Ok(cwd.join(found)),
        Err(_) if wanted.components().count() > 1 && cwd.join(&wanted).exists() => {
            let message = format!("{program:?} is not an executable file; check its permissions");
            Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
        }
        Err(_) => Err(command_not_found(program)),
    }
}

fn expand_home(program: &Path) -> PathBuf {
    match (program.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => program.into(),
    }
}

/// `Command` has no stable getter for this, but it records a removal only while it inherits.
fn has_cleared_env(command: &mut Command) -> bool {
    let mut changes = command.env_remove(PROBE).get_envs();
    !changes.any(|(name, _)| name == PROBE)
}

/// A variable that nobody sets.
const PROBE: &str = "ACP_PROCESS_UNSET";

pub(crate) fn command_not_found(program: &OsStr) -> io::Error {
    let next_step = if program.to_string_lossy().contains(" -") {
        "give the program alone as the command, and its arguments apart"
    } else {
        "install it, or give its full path"
    };
    let message = format!("command {program:?} was not found; {next_step}");
    io::Error::new(io::ErrorKind::NotFound, message)
}
