//! The JSON report. Fields are only ever added to format 1.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Finding, Outcome, Report, RuleResult};
use crate::Frame;

pub(super) fn render(report: &Report) -> String {
    let outcomes = [
        Outcome::Pass,
        Outcome::Fail,
        Outcome::Warn,
        Outcome::NotApplicable,
        Outcome::NotExercised,
    ];
    let document = json!({
        "format": 1,
        "harness": concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION")),
        "subject": report.subject(),
        "verdict": report.verdict().as_str(),
        "strict": report.strict,
        "counts": outcomes.into_iter().map(|outcome| (outcome.as_str(), report.count(outcome))).collect::<Value>(),
        "doubts": report.doubts,
        "notes": report.notes,
        "protocols": report.course.protocols,
        "started": format!("{:.3}", report.started),
        "seconds": seconds(report.time),
        "interrupted": report.course.interrupted,
        "probes": report.course.probes.iter().map(|probe| json!({"name": probe.name, "seconds": seconds(probe.time)})).collect::<Value>(),
        "idlePrompts": report.course.idle_prompts,
        "rules": report.rules.iter().map(rule).collect::<Value>(),
    });
    format!("{document:#}\n")
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

fn rule(result: &RuleResult) -> Value {
    let rule = result.rule;
    json!({
        "id": rule.id(),
        "level": rule.level(),
        "side": rule.sides(),
        "topic": rule.topic(),
        "sentence": rule.sentence(),
        "implied": rule.is_implied(),
        "link": rule.link(),
        "outcome": result.outcome.as_str(),
        "reason": result.reason,
        "untried": result.untried().map(|(part, reason)| json!({"part": part, "reason": reason})).collect::<Value>(),
        "flags": result.flags().collect::<Value>(),
        "known": result.known,
        "findingCount": result.finding_count,
        "findings": result.findings.iter().map(finding).collect::<Value>(),
    })
}

fn finding(finding: &Finding) -> Value {
    json!({
        "side": finding.side(),
        "message": finding.message(),
        "path": finding.json_path(),
        "expected": finding.expectation(),
        "frames": finding.frames().iter().map(frame).collect::<Value>(),
    })
}

fn frame(frame: &Frame) -> Value {
    json!({"source": frame.source(), "line": frame.line(), "from": frame.side(), "text": frame.text(), "size": frame.size()})
}
