//! The bounds on what one client can make an agent hold.

use std::time::Duration;

use crate::PeerLimits;

/// The bounds of one connection and its user. Past any of them comes a refusal, and the connection
/// goes on.
///
/// ```
/// let mut limits = acp_agent::Limits::default();
/// limits.sessions = 100;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Sessions open at once on one connection or, if they are shared, for one user: 16,384. A
    /// subagent counts until it has finished its task. One more is refused.
    pub sessions: usize,
    /// Sessions that a named user has open on all connections together: 1,024. One more is refused.
    pub user_sessions: usize,
    /// One user's turns that run in shared sessions with no viewer: 64. With that many, the user's
    /// next prompt is refused.
    pub unwatched_turns: usize,
    /// How long such a turn runs before it is cancelled, with a note in its history: 1 hour.
    pub unwatched_time: Duration,
    /// How long a turn of a shared session waits for a prompting client that reads nothing: 5
    /// seconds. Then it goes on, and the client catches up from the store.
    pub pace: Duration,
    /// Prompts that wait behind one session's running turn: 16. One more is refused.
    pub queued_prompts: usize,
    /// Bytes of updates that one session may send before the client knows of it: 4 MiB. Past that,
    /// sending fails with [`ErrorKind::Overloaded`](crate::ErrorKind::Overloaded).
    pub early_update_bytes: usize,
    /// How long a cancelled turn's handler may go on before it is dropped: 1 second. Close
    /// handlers get as long when the connection ends.
    pub cancel_grace: Duration,
    /// The bounds on lines, open requests and queues.
    pub peer: PeerLimits,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            sessions: 16_384,
            user_sessions: 1024,
            unwatched_turns: 64,
            unwatched_time: Duration::from_secs(3600),
            pace: Duration::from_secs(5),
            queued_prompts: 16,
            early_update_bytes: 4 << 20,
            cancel_grace: Duration::from_secs(1),
            peer: PeerLimits::default(),
        }
    }
}
