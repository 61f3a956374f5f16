//! The JUnit report: a suite for each topic and a test case for each rule.
//! It holds a failure or an error exactly when the verdict is not `conformant`.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Report, RuleResult, printable, text};

pub(super) fn render(report: &Report) -> String {
    let mut junit =
        quick_junit::Report::new(format!("acp-conformance: {}", printable(report.subject())));
    for topic in report
        .rules
        .chunk_by(|a, b| a.rule.topic() == b.rule.topic())
    {
        let mut suite = TestSuite::new(topic[0].rule.topic());
        suite.add_test_cases(topic.iter().map(|result| case(report, result)));
        junit.add_test_suite(suite);
    }
    if !report.doubts.is_empty() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(printable(&report.doubts.join("; ")));
        let mut suite = TestSuite::new("Verdict");
        suite.add_test_case(TestCase::new("enough ran for a verdict", status));
        junit.add_test_suite(suite);
    }
    junit
        .to_string()
        .expect("writing XML to memory cannot fail")
}

fn case(report: &Report, result: &RuleResult) -> TestCase {
    let details = anstream::adapter::strip_str(&text::rule(report, result, true)).to_string();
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
