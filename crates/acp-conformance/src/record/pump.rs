//! Copying one direction of the connection.

use std::io::{ErrorKind, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout};

use super::journal::Tape;

pub(super) fn pipes(agent: &mut Child) -> (ChildStdin, ChildStdout) {
    let pipes = agent.stdin.take().zip(agent.stdout.take());
    pipes.expect("the agent was spawned with both pipes")
}

/// Copies until either end closes, then closes the other. Bytes go on as they come, without
/// waiting for the end of a line.
pub(super) fn copy(mut from: impl Read, mut to: impl Write, mut tape: Tape) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let bytes = match from.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return tape.end(),
            Ok(count) => &buffer[..count],
        };
        // Noted before it is passed on, so an answer is never written ahead of its cause.
        tape.note(bytes);
        if to.write_all(bytes).and_then(|()| to.flush()).is_err() {
            return;
        }
    }
}
