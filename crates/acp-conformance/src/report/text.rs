//! The report for a terminal. A finding reads like a compiler error.
//!
//! The text always carries styles. They are stripped on the way out where they are not wanted.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};

use super::{Finding, Outcome, Report, RuleResult, Verdict};
use crate::Frame;

pub(super) const STALE: &str =
    "the baseline lists this rule, but it passes now; remove it from the file";

const SHOWN_FINDINGS: usize = 3;
const SHOWN_CHARS: usize = 400;

const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const GREEN: Style = AnsiColor::Green.on_default().bold();
const GUTTER: Style = AnsiColor::Blue.on_default().bold();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

/// Spells out the characters with which a peer's text could steer a terminal, reorder a line or
/// break an XML file.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers(c) {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    escaped.into()
}

pub(super) fn render(report: &Report, verbose: bool) -> String {
    let mut out = String::new();
    if verbose {
        out.extend(report.rules.iter().map(outcome_line));
        out.push('\n');
    }
    // What fails the run comes last, next to the summary, where a long log ends.
    let (failing, others): (Vec<_>, Vec<_>) = report
        .rules
        .iter()
        .partition(|result| report.counts_against(result));
    out.extend(
        others
            .into_iter()
            .chain(failing)
            .map(|result| rule(report, result, verbose)),
    );
    out.extend(
        report
            .notes
            .iter()
            .map(|note| paragraph(BOLD, "note", note)),
    );
    out.extend(
        report
            .doubts
            .iter()
            .map(|doubt| paragraph(YELLOW, "incomplete", doubt)),
    );
    let verdict = report.verdict();
    let style = match verdict {
        Verdict::Conformant => GREEN,
        Verdict::Nonconformant => RED,
        Verdict::Inconclusive => YELLOW,
    };
    out + &format!("{style}{verdict}{style:#}: {}\n", counts(report))
}

/// Further lines are indented, so that a peer's stderr cannot pass for a line of the report.
fn paragraph(style: Style, label: &str, text: &str) -> String {
    let lines: Vec<_> = text.lines().map(printable).collect();
    format!("{style}{label}{style:#}: {}\n", lines.join("\n    | "))
}

pub(super) fn counts(report: &Report) -> String {
    let mut line = format!(
        "{} passed, {} failed, {} warned, {} not applicable, {} not exercised",
        report.count(Outcome::Pass),
        report.count(Outcome::Fail),
        report.count(Outcome::Warn),
        report.count(Outcome::NotApplicable),
        report.count(Outcome::NotExercised),
    );
    let known = report
        .rules
        .iter()
        .filter(|result| result.known && report.is_broken(result))
        .count();
    let stale = report
        .rules
        .iter()
        .filter(|result| result.is_stale())
        .count();
    if known + stale > 0 {
        line += &format!("; baseline: {known} known, {stale} stale");
    }
    line
}

fn outcome_line(result: &RuleResult) -> String {
    let style = match result.outcome {
        Outcome::Pass => GREEN,
        Outcome::Fail => RED,
        Outcome::Warn => YELLOW,
        Outcome::NotApplicable | Outcome::NotExercised => DIM,
    };
    let reason = result
        .reason()
        .map(|reason| format!(" {DIM}({}){DIM:#}", printable(reason)))
        .unwrap_or_default();
    format!(
        "{style}{:>14}{style:#} {}{reason}\n",
        result.outcome,
        result.rule.id()
    )
}

/// All that there is to say about one rule. Empty if nothing is wrong with it.
pub(super) fn rule(report: &Report, result: &RuleResult, verbose: bool) -> String {
    let (rule, id) = (result.rule, result.rule.id());
    if result.is_stale() {
        return format!("{RED}stale[{id}]{RED:#}{BOLD}: {STALE}{BOLD:#}\n\n");
    }
    if result.findings.is_empty() {
        return String::new();
    }
    let (style, label) = match result.known {
        true => (DIM, "known"),
        false if report.is_broken(result) => (RED, "error"),
        false => (YELLOW, "warning"),
    };
    let (shown, others) = split(&result.findings, verbose);
    let lines = shown
        .iter()
        .flat_map(|finding| finding.frames())
        .map(Frame::line);
    let width = lines.max().unwrap_or_default().to_string().len();
    let remark = |name: &str, text: &str| {
        format!(
            "{:width$} {GUTTER}={GUTTER:#} {BOLD}{name}{BOLD:#}: {}\n",
            "",
            printable(text)
        )
    };

    let mut out = String::new();
    for finding in &shown {
        out += &format!(
            "{style}{label}[{id}]{style:#}{BOLD}: {}: {}{BOLD:#}\n",
            finding.side(),
            printable(finding.message())
        );
        out += &frames(finding, width);
        out.extend(finding.json_path().map(|path| remark("at", path)));
        out.extend(
            finding
                .expectation()
                .map(|expected| remark("expected", expected)),
        );
    }
    let more = result.finding_count - shown.len() as u64;
    if more > 0 {
        out += &remark("also", &also(more, &others));
    }
    out += &remark("rule", &format!("({}) {}", rule.level(), rule.sentence()));
    out.extend(rule.caveats().map(|caveat| remark("note", caveat)));
    out += &remark("spec", &rule.link());
    out.extend(
        report
            .subject
            .rerun
            .as_ref()
            .map(|rerun| remark("rerun", &rerun.only(id))),
    );
    out + "\n"
}

/// Splits off the first few different findings of each side, which are shown in full.
fn split(findings: &[Finding], verbose: bool) -> (Vec<&Finding>, Vec<&Finding>) {
    let (mut shown, mut others): (Vec<&Finding>, _) = (Vec::new(), Vec::new());
    for finding in findings {
        let same_side = || {
            shown
                .iter()
                .filter(|earlier| earlier.side() == finding.side())
        };
        let is_new = same_side().all(|earlier| earlier.message() != finding.message());
        if verbose || (is_new && same_side().count() < SHOWN_FINDINGS) {
            shown.push(finding);
        } else {
            others.push(finding);
        }
    }
    (shown, others)
}

/// How often else a rule was broken, and the first few places.
fn also(more: u64, others: &[&Finding]) -> String {
    let frames = others
        .iter()
        .filter_map(|finding| finding.frames().first())
        .take(SHOWN_FINDINGS);
    let places: Vec<_> = frames
        .map(|frame| format!("{}:{}", frame.source(), frame.line()))
        .collect();
    let times = if more == 1 {
        "once more".to_owned()
    } else {
        format!("{more} more times")
    };
    if places.is_empty() {
        format!("broken {times}")
    } else {
        format!("broken {times}, as at {}", places.join(", "))
    }
}

fn frames(finding: &Finding, width: usize) -> String {
    let Some(offending) = finding.frames().first() else {
        return String::new();
    };
    let mut out = format!(
        "{:width$}{GUTTER}-->{GUTTER:#} {}:{}\n",
        "",
        printable(offending.source()),
        offending.line()
    );
    let mut in_order: Vec<_> = finding.frames().iter().collect();
    in_order.sort_by_key(|frame| (frame.source() == offending.source(), frame.line()));
    for frame in in_order {
        let (mark, style) = if std::ptr::eq(frame, offending) {
            ('>', Style::new())
        } else {
            ('|', DIM)
        };
        out += &format!(
            "{GUTTER}{:>width$} {mark}{GUTTER:#} {style}{:<6} {}{style:#}\n",
            frame.line(),
            frame.side(),
            excerpt(frame)
        );
    }
    out
}

fn excerpt(frame: &Frame) -> String {
    match frame.text().char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!(
            "{}… ({} bytes)",
            printable(&frame.text()[..end]),
            frame.size()
        ),
        None => printable(frame.text()).into_owned(),
    }
}
