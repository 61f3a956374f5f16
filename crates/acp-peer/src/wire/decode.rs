//! Decodes a payload into its type, and explains a failure without repeating any value.

use serde::de::DeserializeOwned;
use serde_path_to_error::Track;

const MAX_PATH_CHARS: usize = 200;

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    decode_by(|target| fill(target, json))
}

/// Lets `fill` decode into a `T` that it cannot name, so that `fill` is compiled once.
pub(crate) fn decode_by<T: DeserializeOwned, E>(
    fill: impl FnOnce(&mut dyn Target) -> Result<(), E>,
) -> Result<T, E> {
    let mut target = None;
    fill(&mut target)?;
    Ok(target.expect("a fill that succeeds has parsed a value"))
}

/// The place for a decoded value.
pub(crate) trait Target {
    fn parse(&mut self, json: &str) -> serde_json::Result<()>;
    /// The path at which parsing fails.
    fn trace(&self, json: &str, track: &mut Track);
}

impl<T: DeserializeOwned> Target for Option<T> {
    fn parse(&mut self, json: &str) -> serde_json::Result<()> {
        serde_json::from_str(json).map(|value| *self = Some(value))
    }

    fn trace(&self, json: &str, track: &mut Track) {
        let mut parser = serde_json::Deserializer::from_str(json);
        let _ = T::deserialize(serde_path_to_error::Deserializer::new(&mut parser, track));
    }
}

/// Only a payload that fails is looked at again, so the tolerance costs a good one nothing.
pub(crate) fn fill(target: &mut dyn Target, json: &str) -> Result<(), String> {
    if target.parse(json).is_ok() || (json == "{}" && target.parse("null").is_ok()) {
        return Ok(());
    }
    let json = if json == "null" {
        "{}".to_owned()
    } else {
        mend_surrogates(json)
    };
    // JSON-RPC also has params by position, and some libraries know no other kind.
    if json.starts_with("[{")
        && let Some(only) = json[1..].strip_suffix(']')
        && target.parse(only).is_ok()
    {
        return Ok(());
    }
    target.parse(&json).map_err(|error| {
        let mut track = Track::new();
        target.trace(&json, &mut track);
        explain(&track.path().to_string(), &error)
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
