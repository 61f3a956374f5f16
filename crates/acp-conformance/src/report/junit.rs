//! The JUnit report: a suite for each topic and a test case for each rule.
//! It holds a failure or an error exactly when the verdict is not `conformant`.

use std::collections::HashMap;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Report, RuleResult, printable, text};

pub(super) fn render(report: &Report) -> String {
    let mut junit =
        quick_junit::Report::new(format!("acp-conformance: {}", printable(report.subject())));
    let started = format!("{:.3}", report.started).parse().ok();
    junit.timestamp = started;
    junit.set_time(report.time);
    let mut add = |name: &str, cases: Vec<TestCase>| {
        let mut suite = TestSuite::new(name);
        suite.timestamp = started;
        suite.set_time(cases.iter().filter_map(|case| case.time).sum());
        for protocol in report.protocols() {
            suite.add_property(("protocol", &*printable(&protocol.to_string())));
        }
        suite.add_test_cases(cases);
        junit.add_test_suite(suite);
    };
    let times = times(report);
    for topic in report
        .rules
        .chunk_by(|a, b| a.rule.topic() == b.rule.topic())
    {
        let timed = |result: &RuleResult| {
            let mut case = case(report, result);
            case.set_time(times.get(result.rule.id()).copied().unwrap_or_default());
            case
        };
        add(topic[0].rule.topic(), topic.iter().map(timed).collect());
    }
    if !report.doubts.is_empty() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(printable(&report.doubts.join("; ")));
        add(
            "Verdict",
            vec![TestCase::new("enough ran for a verdict", status)],
        );
    }
    junit
        .to_string()
        .expect("writing XML to memory cannot fail")
}

/// Gives each probe's time to the first of its rules that the report decides, or else lists.
fn times(report: &Report) -> HashMap<&'static str, Duration> {
    let mut times = HashMap::new();
    for probe in &report.course.probes {
        let listed = || probe.rules.iter().filter_map(|id| report.rule(id));
        let decided = listed().find(|result| {
            matches!(
                result.outcome,
                Outcome::Pass | Outcome::Fail | Outcome::Warn
            )
        });
        if let Some(result) = decided.or_else(|| listed().next()).or(report.rules.first()) {
            *times.entry(result.rule.id()).or_default() += probe.time;
        }
    }
    times
}

fn case(report: &Report, result: &RuleResult) -> TestCase {
    let mut details = anstream::adapter::strip_str(&text::rule(report, result, true)).to_string();
    details.extend(text::gaps(result).map(|gap| gap + "\n"));
    let fails = report.counts_against(result);
    let status = if fails {
        let message = result
            .findings
            .first()
            .map_or(text::STALE, |finding| finding.message());
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status
            .set_message(printable(message))
            .set_type(result.rule.level().to_string())
            .set_description(&details);
        status
    } else if matches!(result.outcome, Outcome::Pass | Outcome::Warn) {
        TestCaseStatus::success()
    } else {
        let reason = if result.outcome == Outcome::Fail {
            Some("listed in the baseline")
        } else {
            result.reason()
        };
        let mut status = TestCaseStatus::skipped();
        status.set_message(match reason {
            Some(reason) => format!("{}: {}", result.outcome, printable(reason)),
            None => result.outcome.to_string(),
        });
        status
    };
    let mut case = TestCase::new(result.rule.id(), status);
    case.set_classname(result.rule.topic());
    if !fails && !details.is_empty() {
        case.set_system_out(details);
    }
    case
}
