//! The diffs of version 2: a list of changes, and a patch that has to agree with it.

use std::collections::HashMap;

use serde_json::Value;

use super::json::{items, repeated};
use super::judge::{Judge, fault, quoted};
use super::shape::is_absolute;
use crate::transcript::REDACTED;

const SECTION: &str = "diff --git ";
const NO_FILE: &str = "/dev/null";
const PATH_LINES: [&str; 6] = [
    "--- ",
    "+++ ",
    "rename from ",
    "rename to ",
    "copy from ",
    "copy to ",
];

pub(super) fn check(judge: &mut Judge<'_>, diff: &Value, path: &str) {
    let changes = items(&diff["changes"]);
    let paths = changes.iter().map(|change| &change["path"]);
    let twice = repeated(paths.filter(|path| *path != REDACTED));
    judge.check("diff.path-once", twice.is_none(), || {
        fault(format!(
            "{} has two changes",
            quoted(twice.unwrap_or_default())
        ))
        .at(format!("{path}.changes"))
    });

    let patch = &diff["patch"];
    let Some(text) = patch["text"]
        .as_str()
        .filter(|text| *text != REDACTED && patch["format"] == "git_patch")
    else {
        return;
    };
    match first_fault(text, changes) {
        Some((rule, message)) => judge.fail(rule, fault(message).at(format!("{path}.patch.text"))),
        None => ["diff.paths", "diff.patch-only"]
            .into_iter()
            .for_each(|rule| judge.pass(rule)),
    }
}

/// Where a line of a patch is.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Preamble,
    Header,
    Hunks,
    Binary,
}

fn first_fault(patch: &str, changes: &[Value]) -> Option<(&'static str, String)> {
    let mut operations = HashMap::<_, Vec<_>>::new();
    for change in changes {
        for path in ["path", "oldPath"]
            .into_iter()
            .filter_map(|key| change[key].as_str())
        {
            operations
                .entry(path)
                .or_default()
                .extend(change["operation"].as_str());
        }
    }
    let foreign = |line: &str| {
        Some((
            "diff.patch-only",
            format!(
                "the line {} is part of no `diff --git` section",
                quoted(line)
            ),
        ))
    };
    let (mut part, mut claimed) = (Part::Preamble, None);
    for line in patch.lines().filter(|line| !line.is_empty()) {
        if let Some(paths) = line.strip_prefix(SECTION) {
            if !is_absolute(&unquoted(paths)) {
                return Some((
                    "diff.paths",
                    format!("the paths of {} are not absolute", quoted(line)),
                ));
            }
            (part, claimed) = (Part::Header, None);
            continue;
        }
        match part {
            Part::Preamble => return foreign(line),
            Part::Header if line.starts_with("@@") => part = Part::Hunks,
            Part::Header if line == "GIT binary patch" => part = Part::Binary,
            Part::Header if line.starts_with("new file") => claimed = Some("add"),
            Part::Header if line.starts_with("deleted file") => claimed = Some("delete"),
            Part::Hunks if !line.starts_with([' ', '+', '-', '\\', '@']) => return foreign(line),
            _ => {}
        }
        let named = PATH_LINES.iter().find_map(|start| line.strip_prefix(start));
        let Some(path) = named
            .filter(|_| part == Part::Header)
            .map(unquoted)
            .filter(|path| path != NO_FILE)
        else {
            continue;
        };
        let Some(listed) = operations.get(path.as_str()) else {
            let what = if is_absolute(&path) {
                "is not among `changes`"
            } else {
                "is not absolute"
            };
            return Some((
                "diff.paths",
                format!("the path {} of the patch {what}", quoted(&path)),
            ));
        };
        // Git may show a move or a copy as an added file.
        if let Some(claimed) = claimed.filter(|claimed| {
            listed
                .iter()
                .all(|listed| listed != claimed && matches!(*listed, "add" | "delete" | "modify"))
        }) {
            let message = format!(
                "the patch would {claimed} {}, but `changes` says otherwise",
                quoted(&path)
            );
            return Some(("diff.patch-only", message));
        }
    }
    (part == Part::Preamble).then(|| {
        (
            "diff.patch-only",
            "the patch has no `diff --git` section".to_owned(),
        )
    })
}

/// A path as Git writes it: up to a tab, or in quotes with C's escapes.
fn unquoted(text: &str) -> String {
    let Some(mut rest) = text.as_bytes().strip_prefix(b"\"") else {
        return text.split('\t').next().unwrap_or_default().to_owned();
    };
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match *rest {
            [] | [b'"', ..] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                (((a - b'0') << 6) | ((b - b'0') << 3) | (c - b'0'), 4)
            }
            [b'\\', letter, ..] => {
                let control = b"abtnvfr"
                    .iter()
                    .zip(7..)
                    .find(|(known, _)| **known == letter);
                (control.map_or(letter, |(_, byte)| byte), 2)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
