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

/// The modules of the script, each after those that it imports.
const MODULES: [&str; 6] = [
    include_str!("script/text.js"),
    include_str!("script/frames.js"),
    include_str!("script/search.js"),
    include_str!("script/row.js"),
    include_str!("script/timeline.js"),
    include_str!("script/page.js"),
];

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
                script type="module" { (PreEscaped(script())) }
            }
        }
    };
    page.into_string()
}

/// One module made of all, since the page may load nothing.
fn script() -> String {
    let lines = MODULES
        .iter()
        .flat_map(|module| module.split_inclusive('\n'));
    lines.filter(|line| !line.starts_with("import ")).collect()
}

fn header(report: &Report, has_timeline: bool) -> Markup {
    let verdict = report.verdict().as_str();
    html! {
        header .(verdict) {
            p.brand {
                "ACP conformance report"
                @for protocol in report.protocols() {
                    span.protocol.preview[protocol.preview] { (printable(&protocol.to_string())) }
                }
            }
            h1 { span.mark aria-hidden="true" {} (verdict) }
            p.subject { code { (printable(report.subject())) } }
            @for ground in report.grounds() { p.ground { (prose(&ground)) } }
            @for doubt in report.doubts() { div.doubt { (lines(&format!("Incomplete: {doubt}"))) } }
            @for idle in report.idle_prompts() { div.doubt { (lines(&format!("Note: {idle}"))) } }
            div.bar role="img" aria-label=(printable(&report.summary())) {
                @for (outcome, _) in OUTCOMES {
                    @let count = report.count(outcome);
                    @if count > 0 { span .(outcome.as_str()) style={ "flex:" (count) } {} }
                }
            }
            @if !report.notes().is_empty() {
                ul.notes { @for note in report.notes() { li { (lines(note)) } } }
            }
            @if has_timeline { a.skip href="#timeline" { "Go to the timeline ↓" } }
        }
    }
}

/// Text that may quote a peer's stderr, line by line and as it is.
fn lines(text: &str) -> Markup {
    html! { @for line in text.lines() { div.line { (printable(line)) } } }
}

/// Sets what stands between backticks as code.
fn prose(text: &str) -> Markup {
    let text = printable(text);
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}
