//! Whether what we write says the same as what we read.

use serde_json::Value;

/// Keys whose values are not the protocol's, and have to come back exactly.
const OPAQUE: [&str; 4] = ["_meta", "rawInput", "rawOutput", "data"];

/// The path of the first difference, apart from `null` against absent and defaults.
pub(crate) fn difference(sent: &Value, written: &Value) -> Option<String> {
    match (sent, written) {
        (Value::Object(sent), Value::Object(written)) => {
            sent.keys().chain(written.keys()).find_map(|key| {
                let rest = match (sent.get(key), written.get(key)) {
                    (Some(a), Some(b)) if OPAQUE.contains(&&**key) => (a != b).then(String::new),
                    (Some(a), Some(b)) => difference(a, b),
                    (Some(Value::Null), None) => None,
                    (Some(lost), None) => (!is_omitted(key, lost)).then(|| " (lost)".into()),
                    (None, added) => (!is_default(key, added?)).then(|| " (added)".into()),
                };
                Some(format!(".{key}{}", rest?))
            })
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => (0..a.len())
            .find_map(|index| Some(format!("[{index}]{}", difference(&a[index], &b[index])?))),
        (Value::Number(a), Value::Number(b)) if a.is_f64() && a.as_f64() == b.as_f64() => None,
        _ => (sent != written).then(String::new),
    }
}

fn is_omitted(key: &str, value: &Value) -> bool {
    let optional_lists = [
        "additionalDirectories",
        "args",
        "env",
        "content",
        "locations",
    ];
    optional_lists.contains(&key) && value.as_array().is_some_and(Vec::is_empty)
}

fn is_default(key: &str, value: &Value) -> bool {
    match value {
        Value::Bool(on) => !on,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.iter().all(|(key, value)| is_default(key, value)),
        Value::String(text) => {
            [("kind", "other"), ("status", "pending"), ("type", "object")].contains(&(key, text))
        }
        Value::Null | Value::Number(_) => false,
    }
}
