//! Tests agents and clients of the Agent Client Protocol against its official schema and rules.
//!
//! The harness has four parts. The [`Rule`]s are one table. A monitor reads the lines of a
//! connection, live or recorded, and decides every rule that the wire can decide. Probes provoke
//! the situations that the other rules are about. A [`Report`] holds the evidence and the
//! [`Verdict`].
//!
//! A pass needs evidence: a rule whose situation never arose is [`Outcome::NotExercised`].
//! A broken MUST fails, a broken SHOULD warns, and one fault fails one rule.
//!
//! ```
//! use acp_conformance::{Check, Outcome, Verdict};
//!
//! let transcript = r#"{"from": "agent", "raw": "Starting up..."}"#;
//! let report = Check::new().read("run.jsonl", transcript.as_bytes())?.report();
//!
//! assert_eq!(report.verdict(), Verdict::Nonconformant);
//! assert_eq!(report.rule("stdio.clean-stdout").unwrap().outcome(), Outcome::Fail);
//! # Ok::<(), acp_conformance::Error>(())
//! ```

mod agent_suite;
mod attended;
mod check;
mod cli;
mod client_suite;
mod error;
mod fixtures;
mod frame;
mod html;
mod live;
mod mock;
mod monitor;
mod record;
mod remote;
mod replay;
mod report;
mod rules;
mod schema;
mod transcript;
mod version;

pub use acp_peer::Transport;
pub use agent_suite::AgentSuite;
pub use check::Check;
#[doc(hidden)]
pub use cli::main;
pub use error::{Error, ErrorKind, Result};
pub use frame::{Frame, Side};
pub use mock::MockAgent;
pub use report::{Finding, Outcome, Report, RuleResult, Verdict};
pub use rules::{Level, Rule};
