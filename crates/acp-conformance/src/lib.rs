//! Tests agents and clients of the Agent Client Protocol.

mod mock;

mod agent_suite;

mod client_suite;

mod fixtures;

mod record;

mod replay;

mod html;

pub use agent_suite::*;
pub use mock::*;
