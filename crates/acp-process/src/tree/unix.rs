//! A tree as a set of process groups.
//!
//! The system never reuses the id of a group that has members. So a group is forgotten as soon as
//! it is seen empty, and is never signalled after that.

use std::io;
pub(crate) use std::os::fd::AsFd as Pipe;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal as Sig};
use tokio::process::{Child, ChildStdout};
use tokio::time::sleep;

use super::census::Census;
use super::rounds;
use super::watchdog::Watchdog;
use crate::exit::Signal;

/// From `SIGTERM` to `SIGKILL`, and from `SIGKILL` to giving up on a process stuck in the kernel.
const SIGNAL_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Tree {
    groups: Vec<Pid>,
    watchdog: Option<Watchdog>,
}

impl Tree {
    pub(super) fn start(command: &mut Command, grace: Duration) -> io::Result<(Child, Self)> {
        // The root leads a new session, and so a new group with the root's id. One that already
        // leads a group cannot, so a group that the caller has asked for is overridden. Our own
        // group reads as 0 if its leader is outside our PID namespace.
        if let own_group @ 1.. = nix::unistd::getpgrp().as_raw() {
            command.process_group(own_group);
        }
        // Only the hook is borrowed, since tokio has to do the spawning.
        ProcessSession.pre_spawn(command, &CommandWrap::from(Command::new("")))?;
        // The watchdog comes first, to leave only one write between the spawn and being covered.
        let watchdog = Watchdog::spawn("/bin/sh".as_ref(), grace, SIGNAL_GRACE)
            .inspect_err(|error| {
                tracing::warn!(%error, "no watchdog: a child may outlive a crash of this process");
            })
            .ok();
        let child = super::lend(command, tokio::process::Command::spawn)?;
        let mut tree = Self {
            groups: Vec::new(),
            watchdog,
        };
        tree.set_groups(child.id().and_then(pid).into_iter().collect());
        Ok((child, tree))
    }

    /// Forgets the groups that have emptied, and takes in those that descendants have made.
    pub(crate) async fn survey(&mut self) {
        let mut groups = self.living_groups();
        if !groups.is_empty() {
            rounds::with_fresh(|census| census.correct(&mut groups)).await;
        }
        self.set_groups(groups);
    }

    fn living_groups(&self) -> Vec<Pid> {
        let lives = |group: &Pid| process::test_kill_process_group(*group).is_ok();
        self.groups.iter().copied().filter(lives).collect()
    }

    /// Keeps up with the tree while `event` is awaited. Once a descendant's parent has gone,
    /// nothing leads to its group, and once the app has, nobody tells the watchdog.
    pub(crate) async fn follow_until(&mut self, event: impl Future) {
        tokio::select! {
            biased;
            _ = event => {}
            () = self.follow(|_| false) => {}
        }
    }

    /// Resolves when the tree has ended by itself.
    pub(crate) async fn vacated(&mut self) {
        self.survey().await;
        self.follow(<[Pid]>::is_empty).await;
    }

    async fn follow(&mut self, is_done: fn(&[Pid]) -> bool) {
        let mut rounds = rounds::subscribe();
        while !is_done(&self.groups) {
            if rounds.changed().await.is_err() {
                return std::future::pending().await;
            }
            let mut groups = self.groups.clone();
            rounds.borrow_and_update().census.correct(&mut groups);
            // A group that refuses signals now, as under `sudo`, may take them again later.
            groups.retain(|&group| process::test_kill_process_group(group) != Err(Errno::SRCH));
            self.set_groups(groups);
        }
    }

    /// Asks whatever still runs to end, and gives it a moment.
    pub(crate) async fn terminate(&mut self) {
        self.survey().await;
        self.signal(Sig::TERM);
        // A stopped process handles no signal until it is continued.
        self.signal(Sig::CONT);
        self.await_end(|_| {}).await;
    }

    pub(crate) async fn kill(mut self) {
        self.survey().await;
        self.await_end(|tree| tree.signal(Sig::KILL)).await;
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.dismiss().await;
        }
    }

    /// Polls, since no event tells of an empty group: at short intervals first, as most go at once.
    async fn await_end(&mut self, each_round: impl Fn(&Self)) {
        let mut waited = Duration::ZERO;
        while !self.groups.is_empty() && waited < SIGNAL_GRACE {
            each_round(self);
            let pause = waited.clamp(Duration::from_millis(2), Duration::from_millis(100));
            sleep(pause).await;
            waited += pause;
            self.survey().await;
        }
    }

    fn signal(&self, signal: Sig) {
        for &group in &self.groups {
            // The group may have emptied since the survey.
            let _ = process::kill_process_group(group, signal);
        }
    }

    fn set_groups(&mut self, groups: Vec<Pid>) {
        if groups != self.groups {
            self.groups = groups;
            if let Some(watchdog) = &mut self.watchdog {
                watchdog.watch(&self.groups);
            }
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // A watchdog sees its pipe close and takes over, so it needs the latest groups.
        let mut groups = self.living_groups();
        if !groups.is_empty() {
            Census::take().correct(&mut groups);
        }
        self.set_groups(groups);
        if self.watchdog.is_none() {
            self.signal(Sig::KILL);
        }
    }
}

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

/// A script needs no launcher here.
pub(crate) fn launcher(_command: &mut Command) -> Option<Command> {
    None
}

pub(crate) fn signal_process(id: u32, signal: Signal) -> io::Result<()> {
    let signal = match signal {
        Signal::Interrupt => Sig::INT,
        Signal::Terminate => Sig::TERM,
        Signal::Hangup => Sig::HUP,
        Signal::Kill => Sig::KILL,
    };
    match process::kill_process(pid(id).ok_or(Errno::SRCH)?, signal) {
        Ok(()) | Err(Errno::SRCH) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub(crate) fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

pub(crate) fn signal_name(number: i32) -> Option<&'static str> {
    Some(match Sig::from_named_raw(number)? {
        Sig::HUP => "SIGHUP",
        Sig::INT => "SIGINT",
        Sig::QUIT => "SIGQUIT",
        Sig::ILL => "SIGILL",
        Sig::TRAP => "SIGTRAP",
        Sig::ABORT => "SIGABRT",
        Sig::BUS => "SIGBUS",
        Sig::FPE => "SIGFPE",
        Sig::KILL => "SIGKILL",
        Sig::USR1 => "SIGUSR1",
        Sig::SEGV => "SIGSEGV",
        Sig::USR2 => "SIGUSR2",
        Sig::PIPE => "SIGPIPE",
        Sig::ALARM => "SIGALRM",
        Sig::TERM => "SIGTERM",
        Sig::XCPU => "SIGXCPU",
        Sig::XFSZ => "SIGXFSZ",
        Sig::SYS => "SIGSYS",
        _ => return None,
    })
}

pub(crate) fn unread_bytes(pipe: &impl Pipe) -> io::Result<usize> {
    let bytes = rustix::io::ioctl_fionread(pipe)?;
    Ok(bytes.try_into().unwrap_or(usize::MAX))
}

pub(crate) fn async_pipe(pipe: io::PipeReader) -> io::Result<ChildStdout> {
    ChildStdout::from_std(OwnedFd::from(pipe).into())
}

/// Shells that take a line written for `sh`, which fish, nushell and csh do not.
const POSIX_SHELLS: [&str; 8] = ["ash", "bash", "dash", "ksh", "mksh", "sh", "yash", "zsh"];

/// A command that has the user's shell run `line`, or else `/bin/sh`.
pub(crate) fn shell(line: &str) -> Command {
    let own = std::env::var_os("SHELL").map(PathBuf::from).filter(|path| {
        path.is_absolute() && POSIX_SHELLS.iter().any(|name| path.ends_with(name)) && path.is_file()
    });
    let mut command = Command::new(own.unwrap_or_else(|| "/bin/sh".into()));
    command.arg("-c").arg(line);
    command
}
