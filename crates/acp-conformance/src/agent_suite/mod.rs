//! The agent suite: the harness plays a client and probes an agent.
//!
//! The `driver` takes the `probes` in order over as few agent processes as it can. A probe sends
//! and expects through a `Run`; the `client` answers whatever the agent asks meanwhile; and the
//! monitor judges every line, so a probe records only what the lines alone cannot show.

mod client;
mod command;
mod driver;
mod form;
mod halt;
mod judge;
mod link;
mod mcp;
mod probes;
mod prompts;
mod run;
mod session;
mod suite;
mod target;
mod url;
mod workspace;

pub use self::suite::AgentSuite;
pub(crate) use self::{
    command::{Command, run},
    probes::COVERAGE,
};
