//! Passing signals, closed pipes and the exit status through on Unix.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, ExitCode, ExitStatus};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use signal_hook::consts::signal::*;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::journal::Journal;
use super::{Args, pump};
use crate::Side;

const FORWARDED: [i32; 8] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH,
];

/// The agent's command. KILL cannot be forwarded, so on Linux the agent starts as a second copy
/// of this program, which asks to be killed with its parent and then becomes the agent.
pub(super) fn tied_agent(args: &Args) -> Command {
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

pub(super) fn supervise(
    mut agent: Child,
    journal: impl FnOnce() -> Journal,
) -> io::Result<ExitCode> {
    // Only now that the agent runs: it has inherited whichever signals the editor ignores.
    // Catching XFSZ turns a limit on file size into a failed write.
    let mut signals = Signals::new(FORWARDED.iter().chain(&[SIGCHLD, SIGXFSZ]))?;
    let journal = journal();
    let (exited, running) = io::pipe()?;

    let (to_agent, from_agent) = pump::pipes(&mut agent);
    let (tape, input) = (journal.tape(Side::Client), Blocking::copy_of(io::stdin())?);
    thread::spawn(move || {
        pump::copy(input, to_agent, tape);
        let _ = File::open("/dev/null").map(rustix::stdio::dup2_stdin);
    });
    let (tape, output) = (journal.tape(Side::Agent), Blocking::copy_of(io::stdout())?);
    let answers = thread::spawn(move || {
        pump::copy(
            UntilExit {
                pipe: from_agent,
                exited,
                left: None,
            },
            output,
            tape,
        );
        let _ = File::create("/dev/null").map(rustix::stdio::dup2_stdout);
    });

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
    let _ = answers.join();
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
    pipe: ChildStdout,
    exited: PipeReader,
    left: Option<usize>,
}

impl Read for UntilExit {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left.is_none() {
            let mut ready = [
                PollFd::new(&self.pipe, PollFlags::IN),
                PollFd::new(&self.exited, PollFlags::IN),
            ];
            retry_on_intr(|| poll(&mut ready, None))?;
            if !ready[1].revents().is_empty() {
                self.left = Some(ioctl_fionread(&self.pipe)? as usize);
            }
        }
        let Some(left) = &mut self.left else {
            return self.pipe.read(buffer);
        };
        let count = (&mut self.pipe).take(*left as u64).read(buffer)?;
        *left -= count;
        Ok(count)
    }
}

/// An unbuffered standard stream that waits even if the editor left it in non-blocking mode.
struct Blocking(File);

impl Blocking {
    fn copy_of(stream: impl AsFd) -> io::Result<Self> {
        Ok(Self(stream.as_fd().try_clone_to_owned()?.into()))
    }

    fn when_ready(
        &self,
        ready: PollFlags,
        mut transfer: impl FnMut(BorrowedFd<'_>) -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match transfer(self.0.as_fd()) {
                Err(rustix::io::Errno::AGAIN) => {
                    retry_on_intr(|| poll(&mut [PollFd::new(&self.0, ready)], None))?;
                }
                result => return Ok(result?),
            }
        }
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, |stream| {
            rustix::io::read(stream, &mut *buffer)
        })
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, |stream| rustix::io::write(stream, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
