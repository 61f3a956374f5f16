//! The example agents, as processes.

mod guard_proxy;
mod sharing;
mod wrapped_runtime;

use std::process::Command;

use acp_conformance::{AgentSuite, Outcome, Verdict};

#[test]
fn echo_agent_fits_in_25_lines() {
    assert!(include_str!("../../src/bin/echo-agent.rs").lines().count() <= 25);
}

#[tokio::test]
async fn echo_agent_is_conformant() {
    let suite = AgentSuite::command(|| Command::new(env!("CARGO_BIN_EXE_echo-agent")));
    let report = suite.run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
}

#[tokio::test]
async fn stream_agent_is_conformant_with_cancels_and_permissions() {
    let suite = AgentSuite::command(|| Command::new(env!("CARGO_BIN_EXE_stream-agent")));
    let suite = suite.busy_prompt("/wait").tool_prompt("/ask 1");
    let report = suite.run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
    for rule in ["cancel.stop-reason", "perm.honoured"] {
        assert_eq!(
            report.rule(rule).unwrap().outcome(),
            Outcome::Pass,
            "{rule}"
        );
    }
}
