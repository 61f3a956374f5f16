//! What differs by platform in the handling of the terminal and of signals.

pub(crate) use platform::*;

#[cfg(unix)]
mod platform {
    use std::io::{self, stdin};

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::io::Errno;
    use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
    use tokio::signal::unix::{Signal, SignalKind, signal};

    pub(crate) type Interrupts = Signal;

    pub(crate) fn interrupts() -> io::Result<Interrupts> {
        signal(SignalKind::interrupt())
    }

    /// Resolves, with the exit status that a shell would report, when told to terminate.
    pub(crate) fn terminated() -> io::Result<impl Future<Output = u8>> {
        let mut terminate = signal(SignalKind::terminate())?;
        Ok(async move {
            terminate.recv().await;
            143
        })
    }

    pub(crate) fn discard_input() {
        let _ = termios::tcflush(stdin(), QueueSelector::IFlush);
    }

    /// Reads a line from the terminal, unless it is `abandoned` first.
    pub(crate) fn read_line(abandoned: impl Fn() -> bool) -> Option<String> {
        let stdin = stdin();
        let a_while = Timespec {
            tv_sec: 0,
            tv_nsec: 100_000_000,
        };
        loop {
            let ready = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&a_while));
            match ready {
                _ if abandoned() => return None,
                Ok(0) | Err(Errno::INTR) => {}
                Ok(_) => break,
                Err(_) => return None,
            }
        }
        // A terminal gives one line a read. Unbuffered, so that nothing is kept from the editor.
        let mut line = [0; 4096];
        let length = rustix::io::read(&stdin, &mut line).ok()?;
        (length > 0).then(|| String::from_utf8_lossy(&line[..length]).into_owned())
    }

    /// Puts the terminal back as it was, if the program ends while a line is being edited.
    pub(crate) struct Restore(Option<Termios>);

    impl Restore {
        pub(crate) fn new() -> Self {
            Self(termios::tcgetattr(stdin()).ok())
        }
    }

    impl Drop for Restore {
        fn drop(&mut self) {
            if let Some(settings) = &self.0 {
                let _ = termios::tcsetattr(stdin(), OptionalActions::Now, settings);
            }
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::io;

    pub(crate) use tokio::signal::windows::{CtrlC as Interrupts, ctrl_c as interrupts};

    pub(crate) fn terminated() -> io::Result<impl Future<Output = u8>> {
        let mut close = tokio::signal::windows::ctrl_close()?;
        Ok(async move {
            close.recv().await;
            1
        })
    }

    pub(crate) fn discard_input() {}

    /// A console read cannot be abandoned, so a withdrawn question still takes one line.
    pub(crate) fn read_line(_abandoned: impl Fn() -> bool) -> Option<String> {
        io::stdin().lines().next()?.ok()
    }

    pub(crate) struct Restore;

    impl Restore {
        pub(crate) fn new() -> Self {
            Self
        }
    }
}
