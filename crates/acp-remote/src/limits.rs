//! The sizes, counts and times that bound remote connections.

use std::time::Duration;

/// The sizes, counts and times that bound remote connections.
///
/// ```
/// let mut limits = acp_remote::Limits::default();
/// limits.connections_per_user = 8;
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The longest message in either direction; 64 MiB, as on every other transport.
    pub message_bytes: usize,
    /// What a connection keeps in each direction until the other end has handed it on; 256 KiB.
    /// Past it the sender waits. One message may exceed it.
    pub resume_bytes: usize,
    /// How long a connection outlives its socket; 2 minutes.
    pub resume_grace: Duration,
    /// The time between pings; 15 seconds. Keep it well below the other end's `silence`.
    pub ping: Duration,
    /// How long a socket may bring nothing, not even a ping, before it counts as cut; 45 seconds.
    pub silence: Duration,
    /// How long a server keeps a connection whose `initialize` has not succeeded; 2 minutes.
    pub initialize_timeout: Duration,
    /// The most connections of a server; 16,384. One more gets 503.
    pub connections: usize,
    /// The most connections whose `initialize` has not succeeded; 1,024. One more gets 503.
    pub uninitialized: usize,
    /// The most connections of one named user; 256. One more gets 429.
    pub connections_per_user: usize,
    /// The most session streams of one HTTP connection that does not resume; 256. One more gets 429.
    pub streams: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 64 << 20,
            resume_bytes: 256 << 10,
            resume_grace: Duration::from_secs(120),
            ping: Duration::from_secs(15),
            silence: Duration::from_secs(45),
            initialize_timeout: Duration::from_secs(120),
            connections: 16_384,
            uninitialized: 1024,
            connections_per_user: 256,
            streams: 256,
        }
    }
}
