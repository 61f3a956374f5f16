//! Annotations and a job summary, for a run inside GitHub Actions.

use std::fs::OpenOptions;
use std::io::{self, Write};

use anstream::adapter::strip_str;

use super::{Report, RuleResult, Verdict, printable, text};

/// GitHub drops a step's whole summary at 1 MiB, and a step may hold several runs.
const SUMMARY_BYTES: usize = 200 << 10;

pub(super) fn is_the_runner() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Keeps a runner from taking a peer's text in the log for a command. Runners look for `::` at the
/// start of a line, and for `##[` or `##vso[` anywhere in it.
pub(crate) fn inert(log: &str) -> String {
    let lines = log
        .split_inclusive('\n')
        .map(|line| match line.trim_start().starts_with("::") {
            true => line.replacen(':', r"\u{3a}", 1),
            false => line.to_owned(),
        });
    let log: String = lines.collect();
    log.replace("##[", r"##\u{5b}")
        .replace("##vso[", r"##vso\u{5b}")
}

/// A workflow command for each rule that needs attention, and for each doubt.
pub(super) fn annotations(report: &Report) -> String {
    let mut out = String::new();
    for result in by_urgency(report).filter(|result| !result.known || report.is_stale(result)) {
        let kind = if report.counts_against(result) {
            "error"
        } else {
            "warning"
        };
        let mut properties = vec![("title", format!("ACP {}", result.rule.id()))];
        let offender = result
            .findings
            .first()
            .and_then(|finding| finding.frames().first());
        if report.is_stale(result) {
            properties.extend(
                report
                    .invocation
                    .baseline
                    .clone()
                    .map(|file| ("file", file)),
            );
        } else if let Some(frame) = offender.filter(|_| report.subject.side.is_none()) {
            properties.push(("file", frame.source().to_owned()));
            properties.push(("line", frame.line().to_string()));
        }
        out += &command(kind, &properties, details(report, result).trim_end());
    }
    for doubt in &report.doubts {
        out += &command(
            "error",
            &[("title", "ACP run incomplete".into())],
            &printable(doubt),
        );
    }
    for idle in report.idle_prompts().filter(|idle| idle.given) {
        let title = ("title", "ACP prompt provoked nothing".into());
        out += &command("warning", &[title], &printable(&idle.to_string()));
    }
    out
}

fn command(kind: &str, properties: &[(&str, String)], message: &str) -> String {
    let data = |text: &str| inert(text).replace('%', "%25").replace('\n', "%0A");
    let properties: Vec<_> = properties
        .iter()
        .map(|(name, value)| {
            let value = data(&printable(value))
                .replace(':', "%3A")
                .replace(',', "%2C");
            format!("{name}={value}")
        })
        .collect();
    format!("::{kind} {}::{}\n", properties.join(","), data(message))
}

/// Adds the report to the job's summary page, if the runner has named a file for that.
pub(super) fn append_summary(report: &Report) -> io::Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    file.write_all(summary(report).as_bytes())
}

fn summary(report: &Report) -> String {
    let verdict = report.verdict();
    let sign = match verdict {
        Verdict::Conformant => "✅",
        Verdict::Nonconformant => "❌",
        Verdict::Inconclusive => "⚠️",
    };
    let mut facts = vec![report.subject().to_owned()];
    facts.extend(report.protocols().map(|protocol| protocol.to_string()));
    facts.extend(report.grounds());
    facts.extend(
        report
            .doubts
            .iter()
            .map(|doubt| format!("incomplete: {doubt}")),
    );
    facts.extend(report.idle_prompts().map(|idle| format!("note: {idle}")));
    facts.extend(
        report
            .next_steps()
            .iter()
            .map(|step| format!("next: {step}")),
    );
    let facts: Vec<_> = facts.iter().map(|fact| printable(fact)).collect();
    let mut out = format!(
        "\n## {sign} ACP conformance: {verdict}\n\n{}\n\n{}",
        text::counts(report),
        verbatim(&facts.join("\n"))
    );
    for result in by_urgency(report) {
        let rule = result.rule;
        let section = format!(
            "<details{}><summary>{} <code>{}</code></summary>\n\n{}[The specification]({})\n\n</details>\n\n",
            if report.counts_against(result) {
                " open"
            } else {
                ""
            },
            text::label(report, result),
            rule.id(),
            verbatim(details(report, result).trim_end()),
            rule.link(),
        );
        if out.len() + section.len() > SUMMARY_BYTES {
            return out + "The log has the rest.\n";
        }
        out += &section;
    }
    out
}

/// Inside `<pre>`, GitHub reads no Markdown and makes no links or mentions. The characters that
/// would start any are written as entities all the same, for other renderers.
fn verbatim(text: &str) -> String {
    let mut out = String::from("<pre>");
    for c in text.chars() {
        match c {
            '&' | '<' | '>' | '[' | '`' | '|' | '*' | '@' | '#' => {
                out += &format!("&#{};", c as u32)
            }
            _ => out.push(c),
        }
    }
    out + "</pre>\n\n"
}

/// The rules that there is something to say about, those that fail the run first.
fn by_urgency(report: &Report) -> impl Iterator<Item = &RuleResult> {
    let rules = || report.rules.iter();
    let others =
        rules().filter(|result| !report.counts_against(result) && !result.findings.is_empty());
    rules()
        .filter(|result| report.counts_against(result))
        .chain(others)
}

fn details(report: &Report, result: &RuleResult) -> String {
    strip_str(&text::rule(report, result, false)).to_string()
}
