//! A file's text before and after, as the change and the patch that version 2 shows. No I/O.

use std::time::Duration;

use acp_types::v1;
use serde_json::{Value, json};
use similar::TextDiff;

use super::json::without_nulls;

/// Past this the patch is still right, only longer than it need be.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) fn content(diff: &v1::Diff) -> Value {
    let operation = if diff.old_text.is_some() {
        "modify"
    } else {
        "add"
    };
    let path = diff.path.to_string_lossy();
    let patch = patch(&path, diff.old_text.as_deref(), &diff.new_text);
    without_nulls(json!({
        "type": "diff",
        "changes": [{ "operation": operation, "path": path, "fileType": "text" }],
        "patch": patch.map(|text| json!({ "format": "git_patch", "text": text })),
        "_meta": diff.meta,
    }))
}

/// `None` if nothing changes.
fn patch(path: &str, old: Option<&str>, new: &str) -> Option<String> {
    if old == Some(new) {
        return None;
    }
    let path = quoted(path);
    let mut text = format!("diff --git {path} {path}\n");
    if old.is_none() {
        text += "new file mode 100644\n";
    }
    // Git ends a line only at LF, where the differ's own splitting also takes a lone CR.
    let lines = |text| Vec::from_iter(str::split_inclusive(text, '\n'));
    let (before, after) = (lines(old.unwrap_or_default()), lines(new));
    let mut differ = TextDiff::configure();
    let diff = differ.timeout(PATIENCE).diff_slices(&before, &after);
    for (at, hunk) in diff.unified_diff().iter_hunks().enumerate() {
        if at == 0 {
            let from = old.map_or("/dev/null", |_| &path);
            text += &format!("--- {from}\n+++ {path}\n");
        }
        text += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            text += &format!("{}{}", change.tag(), change.value());
            if !text.ends_with('\n') {
                text += "\n\\ No newline at end of file\n";
            }
        }
    }
    Some(text)
}

/// A path as Git writes it, so that a line break in it starts no line of the patch.
fn quoted(path: &str) -> String {
    let is_special = |it: char| it.is_ascii_control() || matches!(it, '"' | '\\');
    if !path.contains(is_special) {
        return path.to_owned();
    }
    let escaped = path.chars().map(|it| match it {
        '"' | '\\' => format!("\\{it}"),
        _ if is_special(it) => format!("\\{:03o}", u32::from(it)),
        _ => it.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
