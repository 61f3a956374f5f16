//! The judgement of any transcript is repeatable, does not depend on line ends, never blames a
//! side for a cut, and is safe to print.
#![no_main]

use acp_conformance::{Check, Outcome, Report, Verdict};

fn judge(transcript: &str) -> Option<Report> {
    Some(
        Check::new()
            .read("input", transcript.as_bytes())
            .ok()?
            .report(),
    )
}

fn outcomes(report: &Report) -> Vec<(&'static str, Outcome)> {
    report
        .rules()
        .iter()
        .map(|result| (result.rule().id(), result.outcome()))
        .collect()
}

libfuzzer_sys::fuzz_target!(|transcript: &str| {
    let Some(report) = judge(transcript) else {
        return;
    };
    let whole = outcomes(&report);
    let failed = whole.iter().any(|(_, outcome)| *outcome == Outcome::Fail);
    assert_eq!(failed, report.verdict() == Verdict::Nonconformant);
    assert!(
        !report
            .to_string()
            .contains(|c: char| c.is_control() && c != '\n')
    );
    serde_json::from_str::<serde_json::Value>(&report.to_json()).unwrap();

    assert_eq!(
        outcomes(&judge(&transcript.replace('\n', "\r\n")).unwrap()),
        whole
    );

    let half = &transcript[..transcript.floor_char_boundary(transcript.len() / 2)];
    for result in judge(half).iter().flat_map(outcomes) {
        assert!(
            result.1 != Outcome::Fail || whole.contains(&result),
            "a cut fails {}",
            result.0
        );
    }
});
