//! How a process ended, and the signals that it can be sent.

use std::fmt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use crate::tree;

/// A signal for [`Process::signal`](crate::Process::signal).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGINT`, as from Ctrl-C.
    Interrupt,
    /// `SIGTERM`.
    Terminate,
    /// `SIGHUP`.
    Hangup,
    /// `SIGKILL`.
    Kill,
}

/// How a process ended, with its last words.
///
/// `Display` gives the status alone, such as `exit status 3` or `signal 9 (SIGKILL)`. It and
/// `Debug` leave stderr out, so both are safe to log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessExit {
    code: Option<i32>,
    signal: Option<i32>,
    stderr_tail: String,
}

impl ProcessExit {
    pub(crate) fn new(status: Option<ExitStatus>, stderr_tail: String) -> Self {
        Self {
            code: status.and_then(|status| status.code()),
            signal: status.and_then(tree::fatal_signal),
            stderr_tail,
        }
    }

    /// The exit code, unless a signal ended the process.
    pub fn code(&self) -> Option<i32> {
        self.code
    }

    /// The number of the signal that ended the process, on Unix.
    pub fn signal(&self) -> Option<i32> {
        self.signal
    }

    /// Whether the exit code is zero.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// The last 8 KiB of stderr.
    pub fn stderr_tail(&self) -> &str {
        &self.stderr_tail
    }
}

impl fmt::Display for ProcessExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "exit status {code}"),
            (None, Some(number)) => match tree::signal_name(number) {
                Some(name) => write!(f, "signal {number} ({name})"),
                None => write!(f, "signal {number}"),
            },
            (None, None) => f.write_str("an unknown status"),
        }
    }
}

impl fmt::Debug for ProcessExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessExit")
            .field("code", &self.code)
            .field("signal", &self.signal)
            .finish_non_exhaustive()
    }
}
