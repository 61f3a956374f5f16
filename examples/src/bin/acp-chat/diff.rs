//! Showing a change to a file.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::screen::{ACCENT, BAD, FAINT, GOOD, Screen};

/// Shows the changed lines in context, up to `max_lines` of them.
pub(crate) fn show(screen: &Screen, old: &str, new: &str, max_lines: usize) {
    // Past the timeout the diff is still right, only longer than it need be.
    let diff = TextDiff::configure()
        .timeout(Duration::from_millis(500))
        .diff_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().iter_hunks() {
        lines.push((ACCENT, hunk.header().to_string()));
        lines.extend(hunk.iter_changes().map(|change| {
            let style = match change.tag() {
                ChangeTag::Delete => BAD,
                ChangeTag::Insert => GOOD,
                ChangeTag::Equal => FAINT,
            };
            let text = change.value().lines().next().unwrap_or_default();
            (style, format!("{}{text}", change.tag()))
        }));
    }
    for (style, line) in lines.iter().take(max_lines) {
        screen.line(*style, format!("  {line}"));
    }
    if lines.len() > max_lines {
        screen.line(FAINT, format!("  … {} more lines", lines.len() - max_lines));
    }
}
