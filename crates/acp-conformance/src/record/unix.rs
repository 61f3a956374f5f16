//! Passing signals, closed pipes and the exit status through on Unix.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::pin::Pin;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::task::{Context, Poll};
use std::thread;

use acp_peer::Transport;
use rustix::io::ioctl_fionread;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use signal_hook::consts::signal::*;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf, Take};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::oneshot;

use super::Args;
use super::journal::Journal;
use super::tapes::Connection;

const FORWARDED: [i32; 8] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH,
];

/// The agent's command. KILL cannot be forwarded, so on Linux the agent starts as a second copy
/// of this program, which asks to be killed with its parent and then becomes the agent.
fn tied_agent(args: &Args) -> Command {
    match std::env::current_exe() {
        Ok(this) if cfg!(target_os = "linux") => {
            let mut command = Command::new(this);
            command.args([
                "record",
                "--out=-",
                "--child-of",
                &std::process::id().to_string(),
                "--",
            ]);
            command.args(&args.command);
            command
        }
        _ => args.agent(),
    }
}

/// Replaces this process with the agent, and so returns only if that fails.
pub(super) fn become_agent(mut agent: Command, parent: Option<u32>) -> io::Result<ExitCode> {
    if let Some(parent) = parent {
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if std::os::unix::process::parent_id() != parent {
            return Err(io::Error::other("the recorder has ended"));
        }
    }
    Err(agent.exec())
}

/// It blocks the program's main thread, while the relay runs on the runtime's others.
pub(super) async fn supervise(
    args: &Args,
    journal: impl FnOnce() -> Journal,
) -> io::Result<ExitCode> {
    let mut agent = tied_agent(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    // Only now that the agent runs: it has inherited whichever signals the editor ignores.
    // Catching XFSZ turns a limit on file size into a failed write.
    let mut signals = Signals::new(FORWARDED.iter().chain(&[SIGCHLD, SIGXFSZ]))?;
    let journal = journal();
    let (running, exited) = oneshot::channel();
    let pipes = agent.stdin.take().zip(agent.stdout.take());
    let (stdin, stdout) = pipes.expect("the agent was spawned with both pipes");
    let stdout = UntilExit {
        pipe: ChildStdout::from_std(stdout)?.take(u64::MAX),
        exited: Some(exited),
    };
    let connection = Connection::start(
        Transport::io(stdout, ChildStdin::from_std(stdin)?),
        &journal,
    )?;

    // One thread both reaps and forwards, so a signal never goes to a recycled process id.
    let status = loop {
        if let Some(status) = agent.try_wait()? {
            break status;
        }
        for signal in signals.wait().filter(|signal| FORWARDED.contains(signal)) {
            if let Some(signal) = Signal::from_named_raw(signal) {
                let _ = process::kill_process(Pid::from_child(&agent), signal);
            }
        }
    };
    drop(running);
    // An editor that has stopped reading the last output can still end us.
    thread::spawn(move || {
        for signal in signals
            .forever()
            .filter(|signal| FORWARDED.contains(signal))
        {
            let _ = emulate_default_handler(signal);
        }
    });
    connection.finish().await;
    journal.finish();
    Ok(end_like(status))
}

fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // Our core dump would replace the agent's, and hold what the transcript leaves out.
    let _ = process::setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    );
    let _ = emulate_default_handler(signal);
    ExitCode::from(128 | signal as u8)
}

/// The agent's output, up to the last byte that it wrote before it exited. Waiting for the end of
/// the pipe would wait for any child of the agent that still holds it.
struct UntilExit {
    pipe: Take<ChildStdout>,
    exited: Option<oneshot::Receiver<()>>,
}

impl AsyncRead for UntilExit {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self
            .exited
            .take_if(|exited| Pin::new(exited).poll(cx).is_ready())
            .is_some()
        {
            let left = ioctl_fionread(self.pipe.get_ref())?;
            self.pipe.set_limit(left);
        }
        Pin::new(&mut self.pipe).poll_read(cx, buffer)
    }
}
