//! The monitor, held to a table of broken transcripts and one of unusual but correct ones.

mod dialect;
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
const BROKEN_V2: &str = include_str!("broken-v2.txt");
const UNUSUAL: [(u16, &str); 2] = [
    (1, include_str!("unusual.txt")),
    (2, include_str!("unusual-v2.txt")),
];

/// A heading in brackets and the script under it. The step `complete` says that nothing was cut off.
fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table
        .split("\n[")
        .skip(1)
        .map(|case| case.split_once(']').unwrap())
}

pub(crate) fn judge(script: &str) -> Report {
    judge_in(1, script)
}

fn judge_in(version: u16, script: &str) -> Report {
    let (script, complete) = script
        .trim_end()
        .strip_suffix("complete")
        .map_or((script, false), |script| (script, true));
    Check::new()
        .complete(complete)
        .read("test", script::transcript_in(version, script).as_bytes())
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

/// The rules that a transcript breaks with no other of that side. In version 2, those are also
/// the cases of version 1 that come out the same when translated.
pub(crate) fn mutated(version: u16) -> Vec<(Side, &'static str)> {
    let own = cases(BROKEN_V2).filter(|_| version == 2);
    let carries_over = |(heading, script): &(&'static str, &str)| {
        version == 1 || faults(&judge_in(2, script)) == expected(heading).collect()
    };
    let all = BROKEN
        .into_iter()
        .flat_map(cases)
        .filter(carries_over)
        .chain(own);
    all.filter_map(|(heading, _)| expected(heading).next())
        .collect()
}

#[test]
fn each_broken_transcript_breaks_its_rule_and_no_other_of_that_side() {
    let mut wrong = Vec::new();
    let of_v1 = BROKEN.into_iter().flat_map(cases).map(|case| (1, case));
    for (version, (heading, script)) in of_v1.chain(cases(BROKEN_V2).map(|case| (2, case))) {
        let listed: Vec<_> = expected(heading).collect();
        assert!(
            listed[1..].iter().all(|(side, _)| *side != listed[0].0),
            "[{heading}] lists two faults of one side"
        );
        let found = faults(&judge_in(version, script));
        if found != listed.into_iter().collect() {
            wrong.push(format!("[{heading}] found {found:?} in {script}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn unusual() -> impl Iterator<Item = (u16, (&'static str, &'static str))> {
    UNUSUAL
        .into_iter()
        .flat_map(|(version, table)| cases(table).map(move |case| (version, case)))
}

#[test]
fn unusual_but_correct_transcripts_break_nothing() {
    let reports =
        unusual().map(|(version, (heading, script))| (heading, judge_in(version, script)));
    let wrong: Vec<_> = reports
        .filter(|(_, report)| !faults(report).is_empty())
        .map(|(heading, report)| format!("[{heading}]\n{report}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn cutting_a_correct_transcript_anywhere_is_nobodys_fault() {
    for (version, (heading, script)) in unusual() {
        let transcript =
            script::transcript_in(version, script.trim_end().trim_end_matches("complete"));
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

#[test]
fn a_display_only_terminal_and_a_removed_draft_only_warn() {
    let call = |kind, meta| {
        format!(
            r#"update s {kind} {{"toolCallId":"t","title":"T","content":[{{"type":"terminal","terminalId":"x"}}],"_meta":{meta}}}"#
        )
    };
    let (described, repeated) = (
        call("tool_call", r#"{"terminal_info":{"terminal_id":"x"}}"#),
        call("tool_call_update", "null"),
    );
    let script = format!("init ; session ; prompt ; {described} ; {repeated}");
    let report = judge(&script);
    let result = report.rule("term.embed-known").unwrap();
    assert_eq!(
        (result.outcome(), result.finding_count()),
        (Outcome::Warn, 1)
    );
    let unrelated = format!(
        "init C._meta ; session ; prompt ; {}",
        call("tool_call", r#"{"a":1}"#)
    );
    assert_eq!(outcome(&unrelated, "term.embed-known"), Outcome::Fail);

    let report = judge(r#"init ; session ; > 1 session/set_model {S,"modelId":"a"} ; < 1 = {}"#);
    let result = report.rule("ext.method-prefix").unwrap();
    assert_eq!(result.outcome(), Outcome::Warn);
    assert!(result.findings()[0].message().contains("config options"));
}

#[test]
fn an_error_after_a_cancel_is_excused_if_the_next_turn_gets_it_too() {
    let script = r#"init ; session ; prompt ; cancel ; < "p" ! -32603 ; prompt ; < "p" ! -32603"#;
    assert_eq!(
        outcome(script, "cancel.not-an-error"),
        Outcome::NotExercised
    );
}

#[test]
fn a_link_that_only_watches_a_shared_session_is_conformant() {
    let (_, script) = cases(UNUSUAL[0].1)
        .find(|(heading, _)| heading.starts_with("a viewer"))
        .unwrap();
    assert_eq!(
        judge(script).verdict(),
        acp_conformance::Verdict::Conformant
    );
}

#[test]
fn input_with_a_plain_meaning_may_be_taken_and_still_fails_its_sender() {
    for call in [
        r#"session/new {"cwd":"/w"}"#,
        r#"session/new {"cwd":"/w","mcpServers":{}}"#,
        r#"session/new {"cwd":"/w","mcpServers":[{"name":"n","command":"/c","args":[1],"env":{"K":"v"}}]}"#,
        r#"session/prompt {S,"prompt":"hi"}"#,
        r#"session/prompt {S,"prompt":[{"text":"hi"}]}"#,
        r#"session/prompt {S,"prompt":[{"type":"Text","text":"hi"}]}"#,
        r#"session/prompt {"session_id":"s","prompt":[]}"#,
    ] {
        let result = if call.contains("prompt") {
            r#"{"stopReason":"end_turn"}"#
        } else {
            r#"{"sessionId":"z"}"#
        };
        let report = judge(&format!("init ; session ; > 1 {call} ; < 1 = {result}"));
        assert_eq!(
            faults(&report),
            [(Side::Client, "shape.params")].into(),
            "{call}"
        );
    }
    let script = r#"init P.protocolVersion="1" ; session ; turn"#;
    assert_eq!(
        faults(&judge(script)),
        [(Side::Client, "shape.params")].into()
    );
}

#[test]
fn one_report_holds_both_versions_each_at_its_own_level() {
    let script = "init ; session ; turn ; < 1 _a ; < 1 _b";
    let [old, new] = [1, 2].map(|version| script::transcript_in(version, script));
    let only_old = Check::new().read("1", old.as_bytes()).unwrap();
    let both = Check::new()
        .read("1", old.as_bytes())
        .unwrap()
        .read("2", new.as_bytes())
        .unwrap();
    let (only_old, both) = (only_old.report(), both.report());
    assert_eq!(
        only_old.rule("rpc.id-unique").unwrap().outcome(),
        Outcome::Warn
    );
    assert!(only_old.rule("state.idle").is_none());
    assert_eq!(both.rule("rpc.id-unique").unwrap().outcome(), Outcome::Fail);
    assert_eq!(
        both.rule("rpc.id-unique").unwrap().rule().level(),
        acp_conformance::Level::Must
    );
    assert_eq!(both.rule("state.idle").unwrap().outcome(), Outcome::Pass);
    assert_eq!(
        both.rule("prompt.stop-reason").unwrap().outcome(),
        Outcome::Pass
    );
}
