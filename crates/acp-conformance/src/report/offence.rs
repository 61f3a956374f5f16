//! Finds the bytes of a line that a finding is about.

use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize;
use serde_json::value::RawValue;

/// How many characters are kept on each side of an offence.
const CONTEXT_CHARS: usize = 100;
/// How many are kept of the offence itself.
const MARKED_CHARS: usize = 300;

/// The offending part of a line with the text around it, wherever in the line it lies.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Offence {
    /// Its place in the line, in the UTF-16 units that a browser counts.
    #[serde(flatten)]
    pub(crate) units: Range<usize>,
    /// The text before it, the offence and the text after it. `…` stands for what is left out.
    pub(crate) excerpt: [String; 3],
}

impl Offence {
    /// The value at `path`, such as `$.params.prompt[0]`, or else the place where `line` stops being JSON.
    pub(super) fn find(line: &str, path: Option<&str>) -> Option<Self> {
        let span = path
            .and_then(|path| follow(line, path))
            .or_else(|| syntax_error(line))?;
        let (before, marked, after) = (&line[..span.start], &line[span.clone()], &line[span.end..]);
        let start = before.encode_utf16().count();
        let before = match before.char_indices().nth_back(CONTEXT_CHARS) {
            Some((at, _)) => format!("…{}", &before[at..]),
            None => before.to_owned(),
        };
        Some(Self {
            units: start..start + marked.encode_utf16().count(),
            excerpt: [
                before,
                head(marked, MARKED_CHARS),
                head(after, CONTEXT_CHARS),
            ],
        })
    }
}

fn head(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The deepest part of `path` that exists, so a missing key leads to the object that lacks it.
fn follow(line: &str, path: &str) -> Option<Range<usize>> {
    let (mut value, mut rest, mut span) = (line, path.strip_prefix('$')?, None);
    while let Some((step, later)) = next_step(rest) {
        let Some(inner) = step.within(value) else {
            break;
        };
        let start = inner.as_ptr().addr() - line.as_ptr().addr();
        span = Some(step.key_start(&line[..start]).unwrap_or(start)..start + inner.len());
        (value, rest) = (inner, later);
    }
    span
}

enum Step {
    Key(String),
    Index(usize),
}

/// Splits off `.key`, `["key"]` or `[7]`.
fn next_step(path: &str) -> Option<(Step, &str)> {
    if let Some(rest) = path.strip_prefix('.') {
        let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return Some((Step::Key(key.to_owned()), rest));
    }
    let rest = path.strip_prefix('[')?;
    if rest.starts_with('"') {
        let mut keys = serde_json::Deserializer::from_str(rest).into_iter();
        let key = keys.next()?.ok()?;
        return Some((
            Step::Key(key),
            rest[keys.byte_offset()..].strip_prefix(']')?,
        ));
    }
    let (index, rest) = rest.split_once(']')?;
    Some((Step::Index(index.parse().ok()?), rest))
}

impl Step {
    fn within<'a>(&self, json: &'a str) -> Option<&'a str> {
        let inner: &RawValue = match self {
            Self::Key(key) => serde_json::from_str::<HashMap<String, _>>(json)
                .ok()?
                .remove(key)?,
            Self::Index(index) => serde_json::from_str::<Vec<&RawValue>>(json)
                .ok()?
                .get(*index)?,
        };
        Some(inner.get())
    }

    /// Where this key begins, in the text that comes `before` its value.
    fn key_start(&self, before: &str) -> Option<usize> {
        let Self::Key(key) = self else { return None };
        let before = before.trim_end().strip_suffix(':')?.trim_end();
        before.strip_suffix(&format!("\"{key}\"")).map(str::len)
    }
}

/// The character at which a line that starts as a message goes wrong.
fn syntax_error(line: &str) -> Option<Range<usize>> {
    if !line.starts_with('{') {
        return None;
    }
    let at = match serde_json::from_str::<&RawValue>(line) {
        Err(error) => error.column().saturating_sub(1),
        Ok(_) => line.find(char::REPLACEMENT_CHARACTER)?,
    };
    let (start, character) = line
        .char_indices()
        .take_while(|(start, _)| *start <= at)
        .last()?;
    Some(start..start + character.len_utf8())
}

#[cfg(test)]
mod tests {
    use super::Offence;

    #[test]
    fn the_marked_text_is_what_the_path_names() {
        let line = r#"{"a": {"é😀": [1, {"b" : "x"}], "c.d": null}, "b": 2}"#;
        for (path, marked) in [
            ("$.b", Some(r#""b": 2"#)),
            (r#"$.a["é😀"][1].b"#, Some(r#""b" : "x""#)),
            (r#"$.a["é😀"][0]"#, Some("1")),
            (r#"$.a["c.d"]"#, Some(r#""c.d": null"#)),
            (r#"$.a["é😀"][1].missing"#, Some(r#"{"b" : "x"}"#)),
            ("$.missing", None),
            ("$", None),
        ] {
            let offence = Offence::find(line, Some(path));
            assert_eq!(offence.as_ref().map(|offence| &*offence.excerpt[1]), marked);
            if let Some(offence) = offence {
                let units: Vec<_> = line.encode_utf16().collect();
                assert_eq!(
                    String::from_utf16(&units[offence.units]).ok().as_deref(),
                    marked
                );
                assert_eq!(offence.excerpt.concat(), line);
            }
        }
    }

    #[test]
    fn broken_json_is_marked_where_it_breaks() {
        let marked = |line| Offence::find(line, None).map(|offence| offence.excerpt[1].clone());
        assert_eq!(marked(r#"{"é": 1; "b": 2}"#).as_deref(), Some(";"));
        assert_eq!(marked("{\"a\": \"\u{fffd}\"}").as_deref(), Some("\u{fffd}"));
        assert_eq!(marked("Starting up"), None);
        assert_eq!(marked("{}"), None);
    }
}
