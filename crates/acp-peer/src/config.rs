//! The settings of one connection.

use std::time::Duration;

/// How a [`JsonRpcPeer`](crate::JsonRpcPeer) behaves.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) limits: Limits,
    pub(crate) noise: Noise,
}

impl Config {
    /// The default limits, with noise answered.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the sizes and times that bound the connection.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets what becomes of a line that is no message.
    #[must_use]
    pub fn noise(mut self, noise: Noise) -> Self {
        self.noise = noise;
        self
    }
}

/// What becomes of a line that is no message. Either way it is reported to
/// [`Handler::skipped`](crate::Handler::skipped) and the connection goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Noise {
    /// Answer with -32700 or -32600, as an agent should.
    #[default]
    Answer,
    /// Stay silent, and still take a message that the noise was glued in front of. This suits a
    /// client, since agents print banners and logs to stdout.
    Skip,
}

/// The sizes and times that bound a connection.
///
/// ```
/// let mut limits = acp_peer::Limits::default();
/// limits.line_bytes = 1 << 20;
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The longest message in either direction; 64 MiB. Sending a longer one fails with
    /// [`TooLarge`](crate::ErrorKind::TooLarge). Receiving one discards it as it arrives. A request
    /// is refused, and a response fails its call as soon as the limit is passed. If the line goes
    /// on for `stall`, every open call fails.
    pub line_bytes: usize,
    /// The most memory that a received message may need once it is decoded, or twice its length if
    /// that is more; 256 MiB. It is reckoned from the text beforehand, and a message past it is
    /// treated like one past `line_bytes`. The limits on queues count that memory too.
    pub decoded_bytes: usize,
    /// The most unanswered requests in each direction; 4,096. One more of ours fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded), and one more of theirs gets -32800.
    pub open_requests: usize,
    /// The total size of unanswered incoming requests past which one more gets -32800; 256 MiB.
    pub open_request_bytes: usize,
    /// The unsent output past which a notification waits for room; 64 KiB.
    pub outbox_bytes: usize,
    /// The unhandled input, or the unsent responses, past which reading pauses; 256 KiB.
    pub inbox_bytes: usize,
    /// How far a queue may grow where waiting is no option; 64 MiB. It takes the place of
    /// `inbox_bytes` while a call needs its response read, and of `outbox_bytes` for requests and
    /// for [`notify_now`](crate::JsonRpcPeer::notify_now), which fail past it.
    pub backlog_bytes: usize,
    /// How long reading may stay paused with no progress before the calls that wait on it fail
    /// with [`Overloaded`](crate::ErrorKind::Overloaded); 30 seconds.
    pub stall: Duration,
    /// How long a closing connection waits at each step: for accepted requests to finish, for
    /// output that makes no progress, and for the other end to hang up; 2 seconds.
    pub grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            line_bytes: 64 << 20,
            decoded_bytes: 256 << 20,
            open_requests: 4096,
            open_request_bytes: 256 << 20,
            outbox_bytes: 64 << 10,
            inbox_bytes: 256 << 10,
            backlog_bytes: 64 << 20,
            stall: Duration::from_secs(30),
            grace: Duration::from_secs(2),
        }
    }
}
