//! Agents that exit, hang or flood get a clear result, and cost no more than they must.

use acp_conformance::{AgentSuite, ErrorKind, MockAgent, Outcome, Report, Verdict};
use tokio::io::{AsyncWriteExt, duplex, empty, repeat, sink};

use super::shim::{self, broken, outcome};

fn first_finding<'a>(report: &'a Report, rule: &str) -> &'a str {
    report.rule(rule).unwrap().findings()[0].message()
}

/// An agent that says `line` for ever, whatever it is told.
fn flooding(line: &'static str) -> AgentSuite {
    AgentSuite::streams(move || {
        let (mut writer, output) = duplex(1 << 16);
        tokio::spawn(async move { while writer.write_all(line.as_bytes()).await.is_ok() {} });
        (output, sink())
    })
}

#[tokio::test]
async fn an_agent_that_exits_at_once_fails_init_alone() {
    let report = AgentSuite::streams(|| (empty(), sink()))
        .run()
        .await
        .unwrap();
    assert_eq!(report.verdict(), Verdict::Nonconformant);
    assert_eq!(broken(&report), ["init.respond"]);
}

#[cfg(unix)]
#[tokio::test]
async fn an_exit_is_reported_with_its_status_and_stderr() {
    let suite = AgentSuite::command(|| {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", "echo no config file >&2; exit 7"]);
        command
    });
    let report = suite.run().await.unwrap();
    let message = first_finding(&report, "init.respond");
    assert!(
        message.contains("exit status 7") && message.contains("no config file"),
        "{message}"
    );
}

#[tokio::test]
async fn a_missing_command_is_an_error_and_no_verdict() {
    let suite = AgentSuite::command(|| std::process::Command::new("no-such-agent-anywhere"));
    assert_eq!(suite.run().await.unwrap_err().kind(), ErrorKind::Start);
}

#[tokio::test(start_paused = true)]
async fn a_silent_agent_costs_one_timeout() {
    let started = tokio::time::Instant::now();
    let suite = AgentSuite::in_process(|transport| async move {
        let _open = transport;
        std::future::pending::<()>().await;
    });
    let report = suite.run().await.unwrap();
    assert_eq!(broken(&report), ["init.respond"]);
    assert!(first_finding(&report, "init.respond").contains("--timeout"));
    assert_eq!(started.elapsed().as_secs(), 30);
}

#[tokio::test]
async fn a_flood_of_noise_fails_the_rule_against_noise_alone() {
    let report = flooding("y\n").run().await.unwrap();
    assert_eq!(broken(&report), ["stdio.clean-stdout"]);
}

#[tokio::test]
async fn a_flood_of_valid_messages_is_inconclusive() {
    let report = flooding("{\"jsonrpc\":\"2.0\",\"method\":\"_tick\"}\n")
        .run()
        .await
        .unwrap();
    assert_eq!(report.verdict(), Verdict::Inconclusive, "{report}");
}

#[tokio::test]
async fn a_line_without_end_is_inconclusive() {
    let report = AgentSuite::streams(|| (repeat(b' '), sink()))
        .run()
        .await
        .unwrap();
    assert_eq!(report.verdict(), Verdict::Inconclusive, "{report}");
    assert!(report.doubts()[0].contains("32 MiB"), "{report}");
}

#[tokio::test]
async fn a_crash_costs_its_probe_alone() {
    let sound = shim::suite(|_| {}).run().await.unwrap();
    let fragile = shim::suite(|wire| {
        if wire.calls("_acp-conformance/unknown") {
            wire.crash();
        }
    });
    let fragile = fragile.run().await.unwrap();
    let changed = sound.rules().iter().zip(fragile.rules());
    let changed = changed.filter(|(before, after)| before.outcome() != after.outcome());
    let changed: Vec<_> = changed
        .map(|(_, after)| (after.rule().id(), after.outcome()))
        .collect();
    assert_eq!(changed, [("ext.ignore-notifications", Outcome::Warn)]);
}

#[tokio::test]
async fn an_agent_that_is_not_signed_in_is_inconclusive() {
    let suite =
        AgentSuite::in_process(|transport| MockAgent::new().require_auth().serve(transport));
    let report = suite.run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Inconclusive, "{report}");
    assert_eq!(outcome(&report, "auth.required-code"), Outcome::Pass);
    assert!(report.doubts()[0].contains("--auth-method"), "{report}");
}
