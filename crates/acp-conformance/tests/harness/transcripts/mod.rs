//! The monitor, held to a table of broken transcripts and one of unusual but correct ones.

mod limits;
mod schema;
pub(crate) mod script;

use std::collections::BTreeSet;

use acp_conformance::{Check, Outcome, Report, Side};

const BROKEN: [&str; 3] = [
    include_str!("broken-wire.txt"),
    include_str!("broken-sessions.txt"),
    include_str!("broken-turns.txt"),
];
const UNUSUAL: &str = include_str!("unusual.txt");

/// A heading in brackets and the script under it. The step `complete` says that nothing was cut off.
fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table
        .split("\n[")
        .skip(1)
        .map(|case| case.split_once(']').unwrap())
}

pub(crate) fn judge(script: &str) -> Report {
    let (script, complete) = script
        .trim_end()
        .strip_suffix("complete")
        .map_or((script, false), |script| (script, true));
    Check::new()
        .complete(complete)
        .read("test", script::transcript(script).as_bytes())
        .unwrap()
        .report()
}

pub(crate) fn faults(report: &Report) -> BTreeSet<(Side, &'static str)> {
    report
        .rules()
        .iter()
        .flat_map(|result| {
            result
                .findings()
                .iter()
                .map(|finding| (finding.side(), result.rule().id()))
        })
        .collect()
}

/// A heading lists every fault of its transcript, such as `agent error.parse, client stdio.clean-stdin`.
/// The first is the one under test, and any other is the bad input that provokes it.
fn expected(heading: &'static str) -> impl Iterator<Item = (Side, &'static str)> {
    heading
        .split(", ")
        .map(move |fault| match fault.split_once(' ').unwrap() {
            ("agent", id) => (Side::Agent, id),
            ("client", id) => (Side::Client, id),
            _ => panic!("no side in {heading}"),
        })
}

/// The rules that a transcript of the table breaks.
pub(crate) fn mutated() -> Vec<&'static str> {
    BROKEN
        .into_iter()
        .flat_map(cases)
        .filter_map(|(heading, _)| Some(expected(heading).next()?.1))
        .collect()
}

#[test]
fn each_broken_transcript_breaks_its_rule_and_no_other_of_that_side() {
    let mut wrong = Vec::new();
    for (heading, script) in BROKEN.into_iter().flat_map(cases) {
        let listed: Vec<_> = expected(heading).collect();
        assert!(
            listed[1..].iter().all(|(side, _)| *side != listed[0].0),
            "[{heading}] lists two faults of one side"
        );
        let found = faults(&judge(script));
        if found != listed.into_iter().collect() {
            wrong.push(format!("[{heading}] found {found:?} in {script}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn unusual_but_correct_transcripts_break_nothing() {
    let reports = cases(UNUSUAL).map(|(heading, script)| (heading, judge(script)));
    let wrong: Vec<_> = reports
        .filter(|(_, report)| !faults(report).is_empty())
        .map(|(heading, report)| format!("[{heading}]\n{report}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn cutting_a_correct_transcript_anywhere_is_nobodys_fault() {
    for (heading, script) in cases(UNUSUAL) {
        let transcript = script::transcript(script.trim_end().trim_end_matches("complete"));
        for (end, _) in transcript.match_indices('\n') {
            for cut in [end + 1, end - 5] {
                let report = Check::new()
                    .read("test", &transcript.as_bytes()[..cut])
                    .unwrap()
                    .report();
                assert!(
                    faults(&report).is_empty(),
                    "[{heading}] cut at {cut}\n{report}"
                );
            }
        }
    }
}

fn outcome(script: &str, id: &str) -> Outcome {
    judge(script).rule(id).unwrap().outcome()
}

#[test]
fn a_call_right_behind_initialize_need_be_served_only_if_it_was_then_advertised() {
    for (call, rule, capabilities) in [
        ("logout", "auth.logout-works", r#"{"auth":{"logout":{}}}"#),
        (
            r#"session/load {S,"cwd":"/w","mcpServers":[]}"#,
            "load.works",
            r#"{"loadSession":true}"#,
        ),
    ] {
        let refused = |capabilities| {
            let script = format!(
                r#"> 0 initialize {{"protocolVersion":1}} ; > 1 {call}
                < 0 = {{"protocolVersion":1,"agentCapabilities":{capabilities}}} ; < 1 ! -32601"#
            );
            outcome(&script, rule)
        };
        assert_eq!(refused("{}"), Outcome::NotApplicable, "{rule}");
        assert_eq!(refused(capabilities), Outcome::Fail, "{rule}");
    }
}

#[test]
fn a_pass_needs_evidence() {
    let plain = "init ; session ; turn";
    assert_eq!(outcome(plain, "prompt.stop-reason"), Outcome::Pass);
    assert_eq!(outcome(plain, "cancel.stop-reason"), Outcome::NotExercised);
    assert_eq!(outcome(plain, "perm.option-offered"), Outcome::NotExercised);
    assert_eq!(outcome(plain, "fs.read-gated"), Outcome::Pass);
    assert_eq!(
        outcome("init ; session", "fs.read-gated"),
        Outcome::NotExercised
    );
    assert_eq!(
        outcome(
            "init ; session ; prompt ; cancel ; end cancelled",
            "cancel.stop-reason"
        ),
        Outcome::Pass
    );
    assert_eq!(
        outcome(
            "init ; session ; prompt ; cancel ; end",
            "cancel.stop-reason"
        ),
        Outcome::NotExercised
    );
}

#[test]
fn capabilities_decide_which_rules_apply() {
    assert_eq!(
        outcome("init ; session ; turn", "term.released"),
        Outcome::NotApplicable
    );
    assert_eq!(
        outcome("init C.terminal=true ; session ; turn", "term.released"),
        Outcome::NotExercised
    );
    assert_eq!(
        outcome("init C.terminal=true ; session ; turn", "term.gated"),
        Outcome::NotApplicable
    );
    assert_eq!(
        outcome("init C.elicitation", "elicit.served"),
        Outcome::NotApplicable
    );
    assert_eq!(
        outcome("init C.elicitation.url", "elicit.served"),
        Outcome::NotExercised
    );
    assert_eq!(
        outcome("init A.sessionCapabilities.delete", "delete.unlisted"),
        Outcome::NotApplicable
    );
}

#[test]
fn a_must_fails_and_what_real_agents_all_do_only_warns() {
    assert_eq!(
        outcome("init ; < - vendor/hello", "ext.method-prefix"),
        Outcome::Fail
    );
    assert_eq!(
        outcome("init ; < - auth/status_update", "ext.method-prefix"),
        Outcome::Warn
    );
    assert_eq!(
        outcome(r#"init ; session {"models":[]}"#, "ext.no-root-fields"),
        Outcome::Warn
    );
    assert_eq!(
        outcome("init R.agentInfo=null", "init.agent-info"),
        Outcome::Warn
    );
}
