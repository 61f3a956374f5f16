//! The rules: failures and warnings first, with their findings, then the rest by topic.

use maud::{Markup, html};

use super::{OUTCOMES, prose, timeline};
use crate::report::{Offence, STALE, printable};
use crate::{Finding, Frame, Outcome, Report, RuleResult};

pub(super) fn section(report: &Report, timeline: &timeline::Section<'_>) -> Markup {
    let mut broken: Vec<_> = report
        .rules()
        .iter()
        .filter(|result| needs_attention(report, result))
        .collect();
    broken.sort_by_key(|result| {
        (
            !report.counts_against(result),
            result.outcome() != Outcome::Fail,
        )
    });
    html! {
        section #rules aria-label="Rules" {
            div.tools {
                input #filter type="search" autocomplete="off" placeholder="Filter rules by id, topic or text" aria-label="Filter rules";
                div.chips role="group" aria-label="Show only these outcomes" {
                    @for (outcome, words) in OUTCOMES {
                        @let count = report.count(outcome);
                        button.chip .(outcome.as_str()) data-outcome=(outcome.as_str()) aria-pressed="false" disabled[count == 0] {
                            b { (count) } " " (words)
                        }
                    }
                }
            }
            @if !broken.is_empty() {
                div.group {
                    h2 { "Failures and warnings" }
                    @for result in broken {
                        article.rule.broken .(tone(report, result)) id=(result.rule().id())
                            data-outcome=(result.outcome().as_str()) data-topic=(result.rule().topic()) {
                            (rule(report, result))
                            (findings(result, timeline))
                            (actions(report, result))
                        }
                    }
                }
            }
            div.group {
                h2 { "Rules by topic" }
                @for results in report.rules().chunk_by(|a, b| a.rule().topic() == b.rule().topic()) { (topic(report, results)) }
            }
            p #no-match .empty hidden { "No rule matches." }
        }
    }
}

fn needs_attention(report: &Report, result: &RuleResult) -> bool {
    matches!(result.outcome(), Outcome::Fail | Outcome::Warn) || report.is_stale(result)
}

/// The class that colours a rule.
fn tone(report: &Report, result: &RuleResult) -> &'static str {
    if report.is_stale(result) {
        "stale"
    } else {
        result.outcome().as_str()
    }
}

fn topic(report: &Report, results: &[RuleResult]) -> Markup {
    let name = results[0].rule().topic();
    let count = |outcome| {
        results
            .iter()
            .filter(|result| result.outcome() == outcome)
            .count()
    };
    html! {
        details.topic.group {
            summary {
                span.name {
                    (name)
                    @for (outcome, words) in &OUTCOMES[..2] {
                        @let count = count(*outcome);
                        @if count > 0 { " " span.flag .(outcome.as_str()) { (count) " " (words) } }
                    }
                }
                span.dots aria-hidden="true" { @for result in results { i .(tone(report, result)) {} } }
                span.tally { (count(Outcome::Pass)) " of " (results.len()) }
            }
            @for result in results {
                @let id = result.rule().id();
                @if needs_attention(report, result) {
                    a.pointer .(tone(report, result)) href={ "#" (id) } { span.badge { (tone(report, result)) } " " code { (id) } " ↑" }
                } @else {
                    article.rule .(result.outcome().as_str()) id=(id) data-outcome=(result.outcome().as_str()) data-topic=(name) {
                        (rule(report, result))
                    }
                }
            }
        }
    }
}

fn rule(report: &Report, result: &RuleResult) -> Markup {
    let rule = result.rule();
    let reason = result.reason().unwrap_or_default();
    html! {
        div.head {
            span.badge { (tone(report, result).replace('-', " ")) }
            h3 { (rule.id()) }
            span.level { (rule.level().to_string().to_uppercase()) }
            @if result.is_known() { span.level { "in the baseline" } }
            a.spec href=(rule.link()) rel="noreferrer" { "spec ↗" }
        }
        p.sentence { (prose(rule.sentence())) }
        @if report.is_stale(result) { p.reason { b { "Stale: " } (STALE) } }
        @if !reason.is_empty() { p.reason { b { "Why: " } (prose(reason)) } }
        @for (part, why) in result.untried().filter(|(part, _)| !reason.contains(*part)) {
            p.reason { b { "Not tried: " } (prose(part)) ": " (prose(why)) }
        }
        @for flag in result.flags() { p.reason { b { "To exercise it: " } code { (flag) } } }
        @if rule.is_implied() && !result.findings().is_empty() {
            p.reason { "The spec entails this without a MUST or SHOULD, so the level is the harness's judgement." }
        }
    }
}

/// The command that judges the rule again, and the rule's address.
fn actions(report: &Report, result: &RuleResult) -> Markup {
    html! {
        div.actions.rerun {
            @if let Some(command) = report.rerun(result) {
                code.command { (printable(&command)) }
                button.copy { "Copy command" }
            }
            button.copy data-address={ "#" (result.rule().id()) } { "Copy link" }
        }
    }
}

fn findings(result: &RuleResult, timeline: &timeline::Section<'_>) -> Markup {
    let Some((first, more)) = result.findings().split_first() else {
        return html! {};
    };
    let total = result.finding_count();
    html! {
        (finding(first, timeline))
        @if !more.is_empty() {
            details.more {
                summary { (more.len()) " more" @if total as usize > more.len() + 1 { ", of " (total) " in all" } }
                @for other in more { (finding(other, timeline)) }
            }
        }
    }
}

fn finding(finding: &Finding, timeline: &timeline::Section<'_>) -> Markup {
    html! {
        div.finding {
            p { span.side .(finding.side().to_string()) { (finding.side().to_string()) } " " (prose(finding.message())) }
            dl {
                @if let Some(path) = finding.json_path() { dt { "at" } dd { code { (printable(path)) } } }
                @if let Some(expected) = finding.expectation() { dt { "expected" } dd { (prose(expected)) } }
            }
            @for (position, frame) in finding.frames().iter().enumerate() {
                (excerpt(frame, finding.offence().filter(|_| position == 0), timeline.link(frame)))
            }
        }
    }
}

fn excerpt(frame: &Frame, offence: Option<&Offence>, link: Option<String>) -> Markup {
    html! {
        a.excerpt href=[link] {
            span.where { span.side .(frame.side().to_string()) { (frame.side().to_string()) } " " (printable(frame.source())) ":" (frame.line()) }
            @if let Some(Offence { excerpt: [before, offence, after], .. }) = offence {
                code.located { (printable(before)) mark.offence { (printable(offence)) } (printable(after)) }
            } @else {
                code { (printable(frame.text())) }
            }
        }
    }
}
