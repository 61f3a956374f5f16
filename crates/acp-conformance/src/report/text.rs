//! The report for a terminal. A finding reads like a compiler error.
//!
//! The text always carries styles. They are stripped on the way out where they are not wanted.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};

use super::offence::Offence;
use super::{Finding, Outcome, Protocol, Report, RuleResult, Verdict};
use crate::Frame;

pub(crate) const STALE: &str =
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
    let (failing, others): (Vec<_>, Vec<_>) = report
        .rules
        .iter()
        .partition(|result| report.counts_against(result));
    out.extend(others.iter().map(|result| rule(report, result, verbose)));

    let is_news = |protocol: &&Protocol| verbose || protocol.preview || !protocol.is_official;
    let protocols = report.protocols().filter(is_news);
    out.extend(protocols.map(|protocol| paragraph(BOLD, "protocol", &protocol.to_string())));
    out.extend(
        report
            .notes
            .iter()
            .map(|note| paragraph(BOLD, "note", note)),
    );
    out.extend(
        report
            .idle_prompts()
            .map(|idle| paragraph(YELLOW, "note", &idle.to_string())),
    );
    if !verbose {
        out += &untried(report);
    }
    out.extend(
        report
            .doubts
            .iter()
            .map(|doubt| paragraph(YELLOW, "incomplete", doubt)),
    );

    // What fails the run comes last, next to the summary, where a long log ends.
    if !failing.is_empty() && !out.is_empty() && !out.ends_with("\n\n") {
        out.push('\n');
    }
    out.extend(failing.iter().map(|result| rule(report, result, verbose)));
    out.extend(
        report
            .next_steps()
            .iter()
            .map(|step| paragraph(BOLD, "next", step)),
    );
    let verdict = report.verdict();
    let style = match verdict {
        Verdict::Conformant => GREEN,
        Verdict::Nonconformant => RED,
        Verdict::Inconclusive => YELLOW,
    };
    out + &format!("{style}{verdict}{style:#}: {}\n", counts(report))
}

/// Names the rules that were tried only in part.
fn untried(report: &Report) -> String {
    let partial = report
        .rules
        .iter()
        .filter(|result| result.untried().next().is_some());
    let ids: Vec<_> = partial.map(|result| result.rule.id()).collect();
    if ids.is_empty() {
        return String::new();
    }
    let text = format!(
        "parts of these rules were not tried (`--verbose` says which): {}",
        ids.join(", ")
    );
    paragraph(BOLD, "note", &text)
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
        .filter(|result| report.is_stale(result))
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
    let mut out = format!(
        "{style}{:>14}{style:#} {}{reason}\n",
        result.outcome,
        result.rule.id()
    );
    out.extend(gaps(result).map(|gap| format!("{:17}{DIM}{gap}{DIM:#}\n", "")));
    out
}

/// What the rule's reason leaves unsaid of its untried parts, and of the flags that would try them.
pub(super) fn gaps(result: &RuleResult) -> impl Iterator<Item = String> {
    let reason = result.reason().unwrap_or_default();
    let parts = result.untried().filter(|(part, _)| !reason.contains(*part));
    let flags = result.flags().filter(|flag| !reason.contains(*flag));
    parts
        .map(|(part, why)| format!("not tried: {part}: {}", printable(why)))
        .chain(flags.map(|flag| format!("exercised by {flag}")))
}

/// The word for what is wrong with a rule.
pub(super) fn label(report: &Report, result: &RuleResult) -> &'static str {
    match result.known {
        true if report.is_stale(result) => "stale",
        true => "known",
        false if report.is_broken(result) => "error",
        false => "warning",
    }
}

/// All that there is to say about one rule. Empty if nothing is wrong with it.
pub(super) fn rule(report: &Report, result: &RuleResult, verbose: bool) -> String {
    let (rule, id) = (result.rule, result.rule.id());
    if report.is_stale(result) {
        return format!("{RED}stale[{id}]{RED:#}{BOLD}: {STALE}{BOLD:#}\n\n");
    }
    if result.findings.is_empty() {
        return String::new();
    }
    let label = label(report, result);
    let style = match result.known {
        true => DIM,
        false if report.is_broken(result) => RED,
        false => YELLOW,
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
            .rerun(result)
            .map(|command| remark("rerun", &command)),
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
        let (mark, style, offence) = if std::ptr::eq(frame, offending) {
            ('>', Style::new(), finding.offence())
        } else {
            ('|', DIM, None)
        };
        out += &format!(
            "{GUTTER}{:>width$} {mark}{GUTTER:#} {style}{:<6} {}{style:#}\n",
            frame.line(),
            frame.side(),
            excerpt(frame, offence)
        );
    }
    out
}

/// The start of the frame, or the part around an offence that lies further in.
fn excerpt(frame: &Frame, offence: Option<&Offence>) -> String {
    if let Some(offence) = offence.filter(|offence| offence.units.end > SHOWN_CHARS) {
        return format!(
            "{} ({} bytes)",
            printable(&offence.excerpt.concat()),
            frame.size()
        );
    }
    match frame.text().char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!(
            "{}… ({} bytes)",
            printable(&frame.text()[..end]),
            frame.size()
        ),
        None => printable(frame.text()).into_owned(),
    }
}
