//! The sizes, counts and times that bound a connection.

use std::time::Duration;

use crate::PeerLimits;

/// What bounds a connection, for [`Connector::limits`](crate::Connector::limits).
///
/// ```
/// let mut limits = acp_client::Limits::default();
/// limits.request_timeout = Some(std::time::Duration::from_secs(60));
/// limits.peer.line_bytes = 8 << 20;
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Message sizes and queues. Its `stall` is also how long one call into the app may take
    /// before a turn, load or close that waits behind it fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded).
    pub peer: PeerLimits,
    /// How long the agent has to answer `initialize`; 2 minutes, as `npx` may have to download it
    /// first. Then the start fails with [`Timeout`](crate::ErrorKind::Timeout).
    pub initialize_timeout: Duration,
    /// How long the agent has to answer any other request but a prompt or a sign-in; no limit.
    pub request_timeout: Option<Duration>,
    /// How long the agent has to save and exit once its input has closed; 3 seconds. Then its
    /// whole process tree is ended. It has as long to answer `session/close` before that session's
    /// terminals are ended.
    pub shutdown_grace: Duration,
    /// How often the agent is restarted within `restart_window`; 3. Then calls fail with
    /// [`RestartLimit`](crate::ErrorKind::RestartLimit) until the window has moved on.
    pub restarts: usize,
    /// See `restarts`; 1 minute.
    pub restart_window: Duration,
    /// How long an agent that shares its sessions is dialled again after the connection was lost; 2
    /// minutes. Then the calls that waited fail, and the next one dials once more.
    pub redial_window: Duration,
    /// The longest that a load or a resume is retried while another process holds the session's
    /// lease; 1 minute. It is less if the agent says that the lease runs out sooner.
    pub lease_wait: Duration,
    /// How many prompts may wait behind a session's running turn; 64. One more fails with
    /// [`Overloaded`](crate::ErrorKind::Overloaded).
    pub queued_prompts: usize,
    /// How many updates are held while `session/new` is unanswered; 1,024. One more ends the
    /// hold: all are delivered in order, but with no session in their [`Context`](crate::Context).
    pub early_updates: usize,
    /// The same limit by size; 8 MiB.
    pub early_update_bytes: usize,
    /// How many subagents a connection keeps track of; 10,000, at most 64 levels deep. Those that
    /// have finished make room for new ones. A further one's updates and questions are delivered,
    /// but it gets no files or terminals.
    pub subagents: usize,
    /// How many sessions [`list_sessions`](crate::AgentConnection::list_sessions) gathers, and
    /// how many pages it asks for; 100,000, of at most 64 MiB in all. Then it fails with
    /// [`TooLarge`](crate::ErrorKind::TooLarge).
    pub listed_sessions: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            peer: PeerLimits::default(),
            initialize_timeout: Duration::from_secs(120),
            request_timeout: None,
            shutdown_grace: Duration::from_secs(3),
            restarts: 3,
            restart_window: Duration::from_secs(60),
            redial_window: Duration::from_secs(120),
            lease_wait: Duration::from_secs(60),
            queued_prompts: 64,
            early_updates: 1024,
            early_update_bytes: 8 << 20,
            subagents: 10_000,
            listed_sessions: 100_000,
        }
    }
}
