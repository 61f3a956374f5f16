//! Finding a program as a shell would.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::tree::command_not_found;

/// A command for `program` that has `env` set. A `PATH` in `env` directs the search, and a relative
/// path starts from `cwd`.
pub(crate) fn resolve<'a>(
    program: &str,
    env: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    cwd: &Path,
) -> io::Result<Command> {
    let is_path = |name: &str| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH");
    let own_path = env.clone().filter(|(name, _)| is_path(name)).last();
    let search = own_path
        .map(|(_, value)| OsString::from(value))
        .or_else(|| std::env::var_os("PATH"));
    let wanted = expand_home(program);
    let found = which::which_in(&wanted, search, cwd).map_err(|_| {
        if wanted.components().count() > 1 && cwd.join(&wanted).exists() {
            let message = format!("{program:?} is not an executable file; check its permissions");
            io::Error::new(io::ErrorKind::PermissionDenied, message)
        } else {
            command_not_found(program.as_ref())
        }
    })?;
    let mut command = Command::new(cwd.join(found));
    command.envs(env);
    Ok(command)
}

fn expand_home(program: &str) -> PathBuf {
    match (Path::new(program).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => program.into(),
    }
}
