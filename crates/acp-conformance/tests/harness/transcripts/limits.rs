//! Long, large and damaged connections.

use acp_conformance::{Check, Outcome, Side, Verdict};

use super::{BROKEN, UNUSUAL, cases, faults, judge, script};

#[test]
fn a_flood_of_one_fault_is_counted_and_hides_no_other() {
    let report = judge(&format!("init\n{}< raw 42", "< raw noise\n".repeat(500)));
    let result = report.rule("stdio.clean-stdout").unwrap();
    assert_eq!((result.finding_count(), result.findings().len()), (501, 11));
    assert_eq!(result.findings()[10].frames()[0].text(), "42");
}

#[test]
fn what_has_been_forgotten_is_not_held_against_a_peer() {
    let call = |id| {
        format!(r#"update s tool_call {{"toolCallId":"{id}","title":"T","status":"completed"}}"#)
    };
    let calls: Vec<_> = (0..33_000).map(call).collect();
    let update = r#"update s tool_call_update {"toolCallId":"0"}"#;
    let report = judge(&format!(
        "init ; session ; prompt\n{}\n{update}\nend",
        calls.join("\n")
    ));
    assert_eq!(
        report.rule("tool.update-known").unwrap().outcome(),
        Outcome::NotExercised
    );
    assert_eq!(report.verdict(), Verdict::Conformant);
}

#[test]
fn deep_nesting_is_no_fault_and_hides_none() {
    let deep = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    let response = format!(
        r#"{{"jsonrpc":"2.0","id":"p","result":{{"_meta":{{"a":{deep}}},"stopReason":"done"}}}}"#
    );
    let report = judge(&format!(
        "init ; session ; prompt ; < raw {response} ; complete"
    ));
    assert_eq!(
        faults(&report),
        [(Side::Agent, "prompt.stop-reason")].into()
    );
}

#[test]
fn a_finding_keeps_only_the_start_of_a_long_line() {
    let report = judge(&format!("< raw x{}", "é".repeat(100_000)));
    let frame = &report.rule("stdio.clean-stdout").unwrap().findings()[0].frames()[0];
    assert_eq!(
        (frame.size(), frame.text()),
        (200_001, &*format!("x{}", "é".repeat(1023)))
    );
}

#[test]
fn any_mix_of_lines_gets_the_same_report_twice() {
    let scripts = BROKEN
        .into_iter()
        .chain([UNUSUAL[0].1])
        .flat_map(cases)
        .map(|(_, script)| script.trim_end().trim_end_matches("complete"));
    let all: String = scripts.map(script::transcript).collect();
    let lines: Vec<_> = all.split_inclusive('\n').collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..100 {
        let runs = (0..20)
            .map(|_| lines[random.usize(..lines.len() - 5)..][..random.usize(1..5)].concat());
        let mix: String = runs.collect();
        let report = || {
            Check::new()
                .complete(true)
                .read("mix", mix.as_bytes())
                .unwrap()
                .report()
                .to_json()
                .lines()
                .filter(|line| {
                    !line.starts_with("  \"seconds\"") && !line.starts_with("  \"started\"")
                })
                .collect::<String>()
        };
        assert_eq!(report(), report());
    }
}
