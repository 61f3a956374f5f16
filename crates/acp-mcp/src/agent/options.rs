//! How servers are started and how long they may take.

use std::ffi::OsString;
use std::{fmt, sync::Arc, time::Duration};

pub(super) type StderrListener = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// Settings for [`McpServers::connect`](crate::McpServers::connect).
#[derive(Clone)]
pub struct McpOptions {
    pub(super) connect_timeout: Duration,
    pub(super) withheld: Vec<OsString>,
    pub(super) on_stderr: Option<StderrListener>,
}

impl McpOptions {
    /// Twenty seconds to connect, the agent's whole environment, and nobody listening to stderr.
    pub fn new() -> Self {
        Self {
            connect_timeout: Duration::from_secs(20),
            withheld: Vec::new(),
            on_stderr: None,
        }
    }

    /// Sets how long a server may take to start and list its tools.
    ///
    /// An old server that ignores `server/discover`, rather than refuse it, takes ten seconds more.
    #[must_use]
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Keeps one of the agent's environment variables, such as its API key, from stdio servers.
    #[must_use]
    pub fn withhold_variable(mut self, name: impl Into<OsString>) -> Self {
        self.withheld.push(name.into());
        self
    }

    /// Calls `listener` with a stdio server's name and each line of its stderr. It must not block.
    #[must_use]
    pub fn on_stderr(mut self, listener: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        self.on_stderr = Some(Arc::new(listener));
        self
    }
}

impl Default for McpOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for McpOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpOptions")
            .field("connect_timeout", &self.connect_timeout)
            .field("withheld", &self.withheld)
            .finish_non_exhaustive()
    }
}
