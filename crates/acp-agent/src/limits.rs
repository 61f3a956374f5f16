//! The bounds on what one client can make an agent hold.

use std::time::Duration;

use crate::PeerLimits;

/// The bounds of one connection. Past any of them comes a refusal, and the connection goes on.
///
/// ```
/// let mut limits = acp_agent::Limits::default();
/// limits.sessions = 100;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Sessions open at once, subagents included: 16,384. One more is refused.
    pub sessions: usize,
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
            queued_prompts: 16,
            early_update_bytes: 4 << 20,
            cancel_grace: Duration::from_secs(1),
            peer: PeerLimits::default(),
        }
    }
}
