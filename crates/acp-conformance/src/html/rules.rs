//! The rules: failures and warnings first, with their findings, then the rest by topic.

use maud::{Markup, html};

use super::{OUTCOMES, count, timeline};
use crate::report::printable;
use crate::{Finding, Frame, Outcome, Report, RuleResult};

pub(super) fn section(report: &Report, timeline: &timeline::Section<'_>) -> Markup {
    let with = |outcome| {
        report
            .rules()
            .iter()
            .filter(move |result| result.outcome() == outcome)
    };
    let (broken, rest): (Vec<_>, Vec<_>) = report
        .rules()
        .iter()
        .partition(|result| matches!(result.outcome(), Outcome::Fail | Outcome::Warn));
    html! {
        section #rules aria-label="Rules" {
            div.tools {
                input #filter type="search" placeholder="Filter rules by id, topic or text" aria-label="Filter rules";
                div.chips role="group" aria-label="Show only these outcomes" {
                    @for (outcome, words) in OUTCOMES {
                        @let count = count(report, outcome);
                        button.chip .(outcome.as_str()) data-outcome=(outcome.as_str()) aria-pressed="false" disabled[count == 0] {
                            b { (count) } " " (words)
                        }
                    }
                }
            }
            @if !broken.is_empty() {
                div.group {
                    h2 { "Failures and warnings" }
                    @for result in with(Outcome::Fail).chain(with(Outcome::Warn)) {
                        article.rule.broken .(result.outcome().as_str()) id=(result.rule().id())
                            data-outcome=(result.outcome().as_str()) data-topic=(result.rule().topic()) {
                            (rule(result))
                            (findings(result, timeline))
                        }
                    }
                }
            }
            div.group {
                h2 { "Rules by topic" }
                @for results in rest.chunk_by(|a, b| a.rule().topic() == b.rule().topic()) { (topic(results)) }
            }
            p #no-match .empty hidden { "No rule matches." }
        }
    }
}

fn topic(results: &[&RuleResult]) -> Markup {
    let name = results[0].rule().topic();
    let passed = results
        .iter()
        .filter(|result| result.outcome() == Outcome::Pass)
        .count();
    html! {
        details.topic.group {
            summary {
                span.name { (name) }
                span.dots aria-hidden="true" { @for result in results { i .(result.outcome().as_str()) {} } }
                span.tally { (passed) " of " (results.len()) }
            }
            @for result in results {
                article.rule .(result.outcome().as_str()) id=(result.rule().id()) data-outcome=(result.outcome().as_str()) data-topic=(name) {
                    (rule(result))
                }
            }
        }
    }
}

fn rule(result: &RuleResult) -> Markup {
    let rule = result.rule();
    html! {
        div.head {
            span.badge { (result.outcome().as_str().replace('-', " ")) }
            h3 { (rule.id()) }
            span.level { (rule.level().to_string().to_uppercase()) }
            @if result.is_known() { span.level { "in the baseline" } }
            a.spec href=(rule.link()) rel="noreferrer" { "spec ↗" }
        }
        p.sentence { (prose(rule.sentence())) }
        @if let Some(reason) = result.reason() { p.reason { (prose(&printable(reason))) } }
        @if rule.is_implied() && !result.findings().is_empty() {
            p.reason { "The spec entails this without a MUST or SHOULD, so the level is the harness's judgement." }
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
            p { span.side .(finding.side().to_string()) { (finding.side().to_string()) } " " (prose(&printable(finding.message()))) }
            dl {
                @if let Some(path) = finding.json_path() { dt { "at" } dd { code { (printable(path)) } } }
                @if let Some(expected) = finding.expectation() { dt { "expected" } dd { (prose(&printable(expected))) } }
            }
            @for frame in finding.frames() { (excerpt(frame, timeline.link(frame))) }
        }
    }
}

fn excerpt(frame: &Frame, link: Option<String>) -> Markup {
    html! {
        a.excerpt href=[link] {
            span.where { span.side .(frame.side().to_string()) { (frame.side().to_string()) } " " (printable(frame.source())) ":" (frame.line()) }
            code { (printable(frame.text())) }
        }
    }
}

/// Sets what stands between backticks as code.
fn prose(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}
