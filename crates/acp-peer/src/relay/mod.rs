//! Stands between a client and an agent, and moves whole messages from each to the other.
//!
//! Two [`JsonRpcPeer`](crate::JsonRpcPeer)s back to back would renumber ids, and could let a response
//! pass its updates. A [`Relay`] leaves ids and bytes as they are, keeps each direction in order,
//! and lets a slow reader slow the sender. An [`Interceptor`] may watch, change, answer or drop any
//! message, and may take its time over one.
//!
//! ```
//! use acp_peer::relay::{Interceptor, Message, Relay, Side, Verdict};
//! use acp_peer::{RpcError, Transport};
//!
//! struct ReadOnly;
//!
//! impl Interceptor for ReadOnly {
//!     fn message(&mut self, message: &Message<'_>) -> Verdict {
//!         match message.method() {
//!             Some("fs/write_text_file") => Verdict::refuse(RpcError::internal("Read only.")),
//!             _ => Verdict::pass(),
//!         }
//!     }
//! }
//!
//! async fn guard(client: Transport, agent: Transport) {
//!     let relay = Relay::new(client, agent).intercept(ReadOnly).start();
//!     relay.ended(Side::Agent).await;
//! }
//! ```
//!
//! # While a verdict is awaited
//!
//! Later messages of that direction wait behind it, up to [`Limits::backlog_bytes`]. The other
//! direction goes on. A cancel passes at once, and the relay itself answers the held requests that
//! it ends: the one that `$/cancel_request` names, or the prompts, permission requests and
//! elicitations of the session that `session/cancel` names.
//!
//! # Limits
//!
//! A message past [`Limits::line_bytes`] is never passed on, since no interceptor has seen it. Its
//! caller gets an error that names the limit.

mod cancel;
mod flow;
mod handle;
mod interceptor;
mod switch;

use std::fmt;

pub use self::handle::RelayHandle;
pub use self::interceptor::{Interceptor, Message, Verdict};
use crate::{Limits, Transport};

/// One of the two programs that a relay stands between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The editor or app.
    Client,
    /// The agent.
    Agent,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Client => Self::Agent,
            Self::Agent => Self::Client,
        }
    }
}

/// A relay that has not started yet.
#[must_use = "nothing is relayed until `start`"]
pub struct Relay {
    client: Transport,
    agent: Transport,
    limits: Limits,
    verbatim: bool,
    interceptor: Option<Box<dyn Interceptor>>,
}

impl Relay {
    /// Takes the transport that leads to the client, and the one that leads to the agent.
    pub fn new(client: Transport, agent: Transport) -> Self {
        Self {
            client,
            agent,
            limits: Limits::default(),
            verbatim: false,
            interceptor: None,
        }
    }

    /// Sets the sizes and times that bound the relay.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Has `interceptor` decide on every message. For several, chain relays with
    /// [`Transport::pair`].
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.interceptor = Some(Box::new(interceptor));
        self
    }

    /// Passes bytes on as they come, also part of a line and a line of any length. The interceptor
    /// sees those pieces, and its verdicts count for nothing. This is for the harness's `record`,
    /// which must not change what it records, and no part of the API.
    #[doc(hidden)]
    pub fn verbatim(mut self) -> Self {
        self.verbatim = true;
        self
    }

    /// Starts relaying. Each direction lasts until its sender hangs up or its receiver has gone,
    /// whether or not a handle is kept, and then passes that on.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with its timer enabled.
    pub fn start(self) -> RelayHandle {
        switch::spawn(self)
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").finish_non_exhaustive()
    }
}
