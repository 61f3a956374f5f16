//! Reading JSON that is valid, but that `serde_json` refuses to hold in a value.

use serde::de::IgnoredAny;
use serde_json::Value;

/// Below the nesting limit of `serde_json`, and far below anything that a rule looks at.
const KEPT_DEPTH: usize = 100;

/// Reads a line that has half a surrogate pair, very deep nesting or a number beyond `f64`.
/// None of these breaks a rule. Returns `None` if the text is not JSON at all.
pub(super) fn read_awkward(text: &str) -> Option<Value> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let mut plain = String::with_capacity(text.len());
    let mut depth = 0;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            '-' | '0'..='9' => rest
                .find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'))
                .unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        depth -= usize::from(matches!(first, ']' | '}'));
        if depth < KEPT_DEPTH {
            match first {
                '"' if token.contains("\\u") => plain += &whole_characters(token)?,
                '-' | '0'..='9' if token.parse().is_ok_and(f64::is_infinite) => plain += "1e308",
                _ => plain += token,
            }
        }
        depth += usize::from(matches!(first, '[' | '{'));
    }
    serde_json::from_str(&plain).ok()
}

/// The length of the string literal that `text` starts with.
fn string_length(text: &str) -> usize {
    let mut escaped = true;
    let end = text.bytes().position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    end.map_or(text.len(), |end| end + 1)
}

/// The literal with U+FFFD for each half of a pair. Read as bytes, a string may hold such halves.
fn whole_characters(literal: &str) -> Option<String> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    let text = serde::Deserializer::deserialize_bytes(
        &mut serde_json::Deserializer::from_str(literal),
        Lossy,
    )
    .ok()?;
    Some(Value::from(text).to_string())
}

/// JSON has one kind of number, so `1.0` is the integer 1, be it an id, a code or a version.
pub(super) fn unify_integers(value: &mut Value) {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Object(object) => object.values_mut().for_each(unify_integers),
        Value::Array(items) => items.iter_mut().for_each(unify_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .filter(|float| float.fract() == 0.0 && float.abs() <= EXACT)
            {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// The items of an array. Anything else has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The first string that two of `values` share.
pub(super) fn repeated<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    values
        .into_iter()
        .filter_map(Value::as_str)
        .find(|text| !seen.insert(*text))
}
