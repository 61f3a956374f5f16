//! Takes the standard streams away from the rest of the process.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Handle;

use super::{Input, Output, threads};

static TAKEN: AtomicBool = AtomicBool::new(false);

pub(super) fn take() -> io::Result<(Input, Output)> {
    let runtime = Handle::try_current().map_err(io::Error::other)?;
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other(
            "stdio already carries a connection; a process has only one",
        ));
    }
    open(runtime)
}

#[cfg(unix)]
fn open(runtime: Handle) -> io::Result<(Input, Output)> {
    use std::fs::File;
    use std::os::fd::AsFd;

    use super::polled;

    // These copies are closed on exec, so no child inherits the connection.
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let poll_input = polled::suits(&stdin, [&stdout, &stderr])?;
    let poll_output = polled::suits(&stdout, [&stdin, &stderr])?;

    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(stderr)?;

    let input = match poll_input {
        true => polled::input(stdin)?,
        false => threads::input(stdin, runtime.clone())?,
    };
    let output = match poll_output {
        true => polled::output(stdout)?,
        false => threads::output(stdout, runtime)?,
    };
    Ok((input, output))
}

#[cfg(not(unix))]
fn open(runtime: Handle) -> io::Result<(Input, Output)> {
    Ok((
        threads::input(io::stdin(), runtime.clone())?,
        threads::output(io::stdout(), runtime)?,
    ))
}
