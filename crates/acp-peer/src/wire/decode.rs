//! Decodes a payload into its type, and explains a failure without repeating any value.

use serde::de::DeserializeOwned;

const MAX_PATH_CHARS: usize = 200;

/// Only a payload that fails is looked at again, so the tolerance costs a good one nothing.
pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    if let Ok(value) = serde_json::from_str(json) {
        return Ok(value);
    }
    if let ("{}", Ok(unit)) = (json, serde_json::from_str("null")) {
        return Ok(unit);
    }
    let json = if json == "null" {
        "{}".to_owned()
    } else {
        mend_surrogates(json)
    };
    // JSON-RPC also has params by position, and some libraries know no other kind.
    if json.starts_with("[{")
        && let Ok([value]) = serde_json::from_str::<[T; 1]>(&json)
    {
        return Ok(value);
    }
    serde_json::from_str(&json).map_err(|error| {
        let mut parser = serde_json::Deserializer::from_str(&json);
        let traced = serde_path_to_error::deserialize::<_, T>(&mut parser).err();
        explain(
            &traced
                .map(|traced| traced.path().to_string())
                .unwrap_or_default(),
            &error,
        )
    })
}

/// Replaces each escaped half of a surrogate pair that stands alone with U+FFFD.
fn mend_surrogates(json: &str) -> String {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = json.to_owned();
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit_at(at), unit_at(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => next = at + 12,
            (Some(0xD800..=0xDFFF), _) => mended.replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

/// Serde's own messages quote the offending value, so only their fixed parts are kept. Those of
/// `acp-types` quote none.
fn explain(path: &str, error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(message, _)| message);
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| message.starts_with(prefix));

    let problem = if starts(&["missing field `", "duplicate field `", "expected "]) {
        message.to_owned()
    } else if starts(&["recursion limit", "arrays and objects are nested"]) {
        "nested deeper than the limit of 128 levels".to_owned()
    } else if starts(&["invalid type", "invalid value", "invalid length"])
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        format!("expected {expected}")
    } else {
        "the value is not one that is allowed here".to_owned()
    };
    match path {
        "" | "." => problem,
        path => format!(
            "at `{}`, {problem}",
            path.chars().take(MAX_PATH_CHARS).collect::<String>()
        ),
    }
}
