//! Which departures from the schema leave a message's meaning plain.
//!
//! The sender is at fault either way. But a receiver that takes what was plainly meant breaks no
//! rule, so a refusal is demanded only where nobody could tell what to do.

use serde_json::Value;

use super::JsonPath;

/// The keys for which a receiver can neither choose a default nor do without.
const ESSENTIAL: &[&str] = &[
    "blob",
    "command",
    "configId",
    "content",
    "data",
    "methodId",
    "modeId",
    "optionId",
    "options",
    "path",
    "prompt",
    "requestId",
    "resource",
    "sessionId",
    "sessionUpdate",
    "terminalId",
    "text",
    "update",
    "uri",
    "url",
    "value",
];

/// The strings that a number cannot stand for, as it can for an id.
const LOCATIONS: &[&str] = &[
    "additionalDirectories",
    "command",
    "cwd",
    "path",
    "uri",
    "url",
];

/// Whether a required key can be left out of a value of `definition` with no loss of meaning.
pub(super) fn can_be_supplied(definition: &str, key: &str) -> bool {
    // A session that exists has a folder already.
    !(ESSENTIAL.contains(&key) || (definition, key) == ("NewSessionRequest", "cwd"))
}

/// Whether the other fields may decide a variant, since the tag at `key` names no other one.
pub(super) fn can_be_inferred(key: &str, tag: Option<&Value>) -> bool {
    tag.is_none_or(Value::is_object) && can_be_supplied("", key)
}

/// Whether `found` can be read as what the schema wants at `path`, which `expected` describes.
pub(super) fn can_be_read(path: &JsonPath<'_>, expected: &str, found: &Value) -> bool {
    let wants_structure = expected.contains("an object") || expected.contains("an array");
    match found {
        // A map for a list of pairs, or one item for a list of them.
        Value::Object(_) => wants_structure,
        Value::Array(items) => wants_structure || items.len() == 1,
        // Of a closed set, only another spelling of one of its members.
        Value::String(text) if expected.starts_with('"') => {
            let fold = |text: &str| text.to_lowercase().replace(['_', '-'], "");
            fold(expected).contains(&fold(&found.to_string())) && !text.is_empty()
        }
        Value::String(text) => !text.is_empty(),
        Value::Null => can_be_supplied("", path.key()),
        Value::Number(_) | Value::Bool(_) => {
            !(wants_structure || expected.starts_with("at ") || LOCATIONS.contains(&path.key()))
        }
    }
}
