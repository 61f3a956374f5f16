//! Fills in an elicitation form as a user might.

use serde_json::{Value, json};

/// An answer to each field of `schema`, with `text` in those that take any.
pub(super) fn fill(schema: &Value, text: &str) -> Value {
    let fields = schema["properties"].as_object().into_iter().flatten();
    fields
        .map(|(name, field)| (name, answer(field, text)))
        .collect()
}

fn answer(field: &Value, text: &str) -> Value {
    let first = |choices: &[&Value]| {
        choices
            .iter()
            .find(|value| !value.is_null())
            .map(|value| (*value).clone())
    };
    let (default, items) = (&field["default"], &field["items"]);
    let answer = match field["type"].as_str() {
        Some("boolean") => first(&[default, &json!(true)]),
        Some("integer" | "number") => {
            first(&[default, &field["minimum"], &field["maximum"], &json!(1)])
        }
        Some("array") => {
            first(&[&items["enum"][0], &items["anyOf"][0]["const"]]).map(|item| json!([item]))
        }
        _ if !field["pattern"].is_null() => first(&[default]),
        _ => first(&[&field["enum"][0], &field["oneOf"][0]["const"]]),
    };
    answer.unwrap_or_else(|| match field["format"].as_str() {
        Some("email") => format!("{text}@example.com").into(),
        Some("uri") => format!("https://example.com/{text}").into(),
        Some("date") => "2026-01-02".into(),
        Some("date-time") => "2026-01-02T03:04:05Z".into(),
        _ => text.into(),
    })
}
