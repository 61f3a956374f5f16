//! Replaces values inside JSON text and leaves every other byte as it was.
//!
//! A round trip through `Value` would sort keys, merge duplicates and respell numbers, and so
//! hide the very quirks that a transcript is made to show.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// How deep `splice` goes, which is as deep as serde_json reads.
const MAX_DEPTH: usize = 128;

/// What to do with one value.
pub(crate) enum Edit {
    /// Leave the value and everything in it.
    Keep,
    /// Ask about each member or element; for a scalar, the same as `Keep`.
    Enter,
    /// Put this JSON text in its place.
    Replace(String),
}

impl Edit {
    pub(crate) fn string(text: &str) -> Self {
        Self::Replace(serde_json::Value::from(text).to_string())
    }
}

/// Asks `edit` about `json` and the values in it, outermost first. It gets the keys that lead to a
/// value, where an array element has the keys of its array, and the value's text. A value that is
/// too deep to enter becomes `null`, since nobody has looked at what it holds.
pub(crate) fn splice<'a>(
    json: &'a RawValue,
    edit: impl FnMut(&[&str], &'a RawValue) -> Edit,
) -> Cow<'a, str> {
    let mut splicer = Splicer {
        source: json.get(),
        copied: 0,
        output: String::new(),
        edit,
    };
    splicer.visit(json, &[], 0);
    if splicer.copied == 0 {
        return Cow::Borrowed(splicer.source);
    }
    Cow::Owned(splicer.output + &splicer.source[splicer.copied..])
}

/// The text of a string value, with U+FFFD for half a surrogate pair.
pub(crate) fn text(json: &RawValue) -> Option<String> {
    json.get()
        .starts_with('"')
        .then(|| serde_json::from_str::<Lossy>(json.get()).ok())?
        .map(|text| text.0)
}

/// The value under `key`, if `json` is an object that has it.
pub(crate) fn member<'a>(json: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    members(json)
        .into_iter()
        .rev()
        .find(|(name, _)| name == key)
        .map(|(_, value)| value)
}

struct Splicer<'a, F> {
    source: &'a str,
    copied: usize,
    output: String,
    edit: F,
}

impl<'a, F: FnMut(&[&str], &'a RawValue) -> Edit> Splicer<'a, F> {
    fn visit(&mut self, json: &'a RawValue, keys: &[&str], depth: usize) {
        let edit = match (self.edit)(keys, json) {
            Edit::Enter if depth == MAX_DEPTH => Edit::Replace("null".into()),
            edit => edit,
        };
        match edit {
            Edit::Replace(replacement) => {
                // Borrowed raw values are slices of the source.
                let start = json.get().as_ptr().addr() - self.source.as_ptr().addr();
                self.output += &self.source[self.copied..start];
                self.output += &replacement;
                self.copied = start + json.get().len();
            }
            Edit::Enter => {
                for (key, value) in members(json) {
                    self.visit(value, &[keys, &[&key]].concat(), depth + 1);
                }
                for element in elements(json) {
                    self.visit(element, keys, depth + 1);
                }
            }
            Edit::Keep => {}
        }
    }
}

/// The elements of an array; none for any other value.
pub(crate) fn elements(json: &RawValue) -> Vec<&RawValue> {
    if !json.get().starts_with('[') {
        return Vec::new();
    }
    serde_json::from_str(json.get()).unwrap_or_default()
}

/// The members of an object in their order, duplicates included; none for any other value.
fn members(json: &RawValue) -> Vec<(String, &RawValue)> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::new();
            while let Some((Lossy(key), value)) = map.next_entry()? {
                members.push((key, value));
            }
            Ok(members)
        }
    }

    if !json.get().starts_with('{') {
        return Vec::new();
    }
    serde_json::Deserializer::from_str(json.get())
        .deserialize_map(Members)
        .unwrap_or_default()
}

/// A string read as bytes, which is the one way in which serde_json lets a lone surrogate pass.
struct Lossy(String);

impl<'de> serde::Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;

        impl Visitor<'_> for Bytes {
            type Value = Lossy;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Lossy, E> {
                Ok(Lossy(String::from_utf8_lossy(bytes).into_owned()))
            }
        }

        deserializer.deserialize_bytes(Bytes)
    }
}
