//! The report as one page that needs no network.
//!
//! The verdict and the rules are plain markup, which maud escapes. Frames can number in the
//! hundred thousands, so they travel as data and the script draws a window of them, as text nodes.
//! Behind both stands a content security policy that lets the page load nothing.

mod rules;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::report::printable;
use crate::{Outcome, Report};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

/// The outcomes in the order in which a reader wants them, with the words for a count of each.
const OUTCOMES: [(Outcome, &str); 5] = [
    (Outcome::Fail, "failed"),
    (Outcome::Warn, "warned"),
    (Outcome::Pass, "passed"),
    (Outcome::NotExercised, "not exercised"),
    (Outcome::NotApplicable, "not applicable"),
];

pub(crate) fn render(report: &Report) -> String {
    let timeline = timeline::Section::new(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (report.verdict().as_str()) ": " (printable(report.subject())) }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (header(report, !timeline.is_empty()))
                main {
                    (rules::section(report, &timeline))
                    @if !timeline.is_empty() { (timeline.markup()) }
                }
                script type="module" { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

fn header(report: &Report, has_timeline: bool) -> Markup {
    let verdict = report.verdict().as_str();
    html! {
        header .(verdict) {
            p.brand { "ACP conformance report" }
            h1 { span.mark aria-hidden="true" {} (verdict) }
            p.subject { code { (printable(report.subject())) } }
            @for doubt in report.doubts() { p.doubt { "Incomplete: " (printable(doubt)) } }
            div.bar role="img" aria-label=(printable(&report.summary())) {
                @for (outcome, _) in OUTCOMES {
                    @let count = count(report, outcome);
                    @if count > 0 { span .(outcome.as_str()) style={ "flex:" (count) } {} }
                }
            }
            @if !report.notes().is_empty() {
                ul.notes { @for note in report.notes() { li { @for line in note.lines() { div { (printable(line)) } } } } }
            }
            @if has_timeline { a.skip href="#timeline" { "Go to the timeline ↓" } }
        }
    }
}

fn count(report: &Report, outcome: Outcome) -> usize {
    report
        .rules()
        .iter()
        .filter(|result| result.outcome() == outcome)
        .count()
}
