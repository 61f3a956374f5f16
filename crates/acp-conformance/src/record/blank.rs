//! Blanks what people and models said, and keeps what the rules are about.
//!
//! It goes by a list of what may stay, so a field that is new or unknown is blanked.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use serde_json::value::RawValue;

use super::splice::Edit;
use crate::transcript::REDACTED;

pub(super) const TRACE_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// Keys whose strings are tags, names of the protocol's own things, or paths. Ids come on top.
const STRUCTURE: &[&str] = &[
    "action",
    "additionalDirectories",
    "audience",
    "category",
    "currency",
    "currentValue",
    "cursor",
    "cwd",
    "fileType",
    "format",
    "group",
    "id",
    "jsonrpc",
    "kind",
    "lastModified",
    "method",
    "mimeType",
    "mode",
    "name",
    "nextCursor",
    "oldPath",
    "operation",
    "outcome",
    "path",
    "priority",
    "required",
    "sessionUpdate",
    "severity",
    "signal",
    "state",
    "status",
    "stopReason",
    "theme",
    "type",
    "updatedAt",
    "version",
];

#[derive(Default)]
pub(super) struct Blanker {
    /// The texts that a rule compares, numbered, so that a changed one can still be told.
    numbered: HashMap<String, usize>,
}

impl Blanker {
    /// `text` is the value's text without known secrets, if it is a string.
    pub(super) fn edit(
        &mut self,
        method: &str,
        keys: &[&str],
        value: &RawValue,
        text: Option<Cow<'_, str>>,
    ) -> Edit {
        let Some(text) = text else {
            return match keys {
                _ if ["null", "true", "false"].contains(&value.get()) => Edit::Keep,
                // Here even keys and numbers may be the user's.
                [.., "rawInput" | "rawOutput"] | ["error", "data", _, ..] | [.., "_meta", _] => {
                    Edit::string(REDACTED)
                }
                ["result", "content", _] if method == "elicitation/create" => {
                    Edit::string(REDACTED)
                }
                ["params" | "result", _] if method.starts_with('_') => Edit::string(REDACTED),
                _ => Edit::Enter,
            };
        };
        match keys {
            _ if is_structure(method, keys) => Edit::Keep,
            // A key that is empty or too long stays so.
            ["params", "idempotencyKey"] if !(1..=255).contains(&text.chars().count()) => {
                Edit::string(&"x".repeat(text.chars().count().min(256)))
            }
            ["params", "systemPrompt", "content", "text"] | ["params", "idempotencyKey"] => {
                let next = self.numbered.len() + 1;
                let number = self.numbered.entry(text.into_owned()).or_insert(next);
                Edit::string(&format!("{REDACTED} {number}"))
            }
            // Bad base64 stays bad.
            [.., "data" | "blob"] if keys[0] == "params" && !is_base64(&text) => {
                Edit::string("[redacted: not base64]")
            }
            ["params", "url"] => Edit::string(&origin(&text).unwrap_or_else(|| REDACTED.into())),
            _ => Edit::string(REDACTED),
        }
    }
}

/// Whether the string under `keys` is part of the protocol's machinery, and no content.
pub(super) fn is_structure(method: &str, keys: &[&str]) -> bool {
    match keys {
        [.., "_meta", key] => TRACE_KEYS.contains(key),
        _ if keys
            .iter()
            .any(|key| ["_meta", "rawInput", "rawOutput"].contains(key)) =>
        {
            false
        }
        ["params", "sessionId"] | ["error", "data", "sessionId"] => true,
        ["error", ..] => false,
        ["params" | "result", ..] if method.starts_with('_') => false,
        ["result", "content", ..] => false,
        ["params", "mcpServers", "command"] | ["params", "value"] | [.., "options", "value"] => {
            true
        }
        [.., key] => key.ends_with("Id") || STRUCTURE.contains(key),
        [] => false,
    }
}

fn is_base64(text: &str) -> bool {
    let bytes: Vec<u8> = text
        .bytes()
        .filter(|byte| !byte.is_ascii_whitespace())
        .collect();
    base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT
        .decode(bytes)
        .is_ok()
}

/// The scheme and host of a URL, which are what a rule asks about.
fn origin(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    Some(format!("{scheme}://{host}/"))
}
