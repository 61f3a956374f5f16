//! Reads what kind of message a line is, and leaves its payload as text.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Deserializer as _;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::decode;

/// Ids and payloads are JSON text, borrowed from the line.
pub(crate) enum Envelope<'a> {
    Request {
        id: &'a str,
        method: Cow<'a, str>,
        params: &'a str,
    },
    Notification {
        method: Cow<'a, str>,
        params: &'a str,
    },
    Response {
        id: &'a str,
        result: Result<&'a str, &'a str>,
    },
    /// A request or a notification but for its `jsonrpc`, or else a line of a log.
    Unversioned {
        id: Option<&'a str>,
        method: Cow<'a, str>,
        params: &'a str,
    },
    /// An id with no method, result or error.
    Bare { id: &'a str },
    /// JSON that is no message. `id` is there if it was meant as a request.
    Invalid { id: Option<&'a str> },
}

impl<'a> Envelope<'a> {
    /// `None` if the line is not JSON.
    pub(crate) fn parse(line: &'a [u8]) -> Option<Self> {
        Self::parse_with_version(line).map(|(envelope, _)| envelope)
    }

    /// `None` unless the line says that it is JSON-RPC 2.0.
    pub(crate) fn parse_versioned(line: &'a [u8]) -> Option<Self> {
        Self::parse_with_version(line)
            .and_then(|(envelope, versioned)| versioned.then_some(envelope))
    }

    /// Takes an unversioned call for a proper one.
    pub(crate) fn versioned(self) -> Self {
        match self {
            Self::Unversioned {
                id: Some(id),
                method,
                params,
            } => Self::Request { id, method, params },
            Self::Unversioned { method, params, .. } => Self::Notification { method, params },
            other => other,
        }
    }

    fn parse_with_version(line: &'a [u8]) -> Option<(Self, bool)> {
        let line = str::from_utf8(line).ok()?;
        if !line.starts_with('{') {
            let invalid = (Self::Invalid { id: None }, false);
            return serde_json::from_str::<IgnoredAny>(line)
                .ok()
                .map(|_| invalid);
        }
        let [version, id, method, params, result, error] = members(
            line,
            ["jsonrpc", "id", "method", "params", "result", "error"],
        )?;
        let versioned = version
            .and_then(string)
            .is_some_and(|version| version == "2.0");
        let params = params.unwrap_or("null");

        // A peer that uses one struct for every message writes `null` for the members it lacks.
        let [method, error] = [method, error].map(|member| member.filter(|&json| json != "null"));
        // `{"id":2,"error":"retrying"}` is a line of a log.
        let error = error.filter(|error| versioned || error.starts_with('{'));

        let envelope = match (method.map(string), id) {
            (Some(Some(method)), Some(id)) if versioned => Self::Request { id, method, params },
            (Some(Some(method)), None) if versioned => Self::Notification { method, params },
            (Some(Some(method)), id) if version.is_none() => {
                Self::Unversioned { id, method, params }
            }
            (Some(_), id) => Self::Invalid { id },
            // A response is taken even without its version: refusing it would hang the call.
            (None, id) => match (id, error, result) {
                (Some(id), Some(error), _) => Self::Response {
                    id,
                    result: Err(error),
                },
                (Some(id), None, Some(result)) => Self::Response {
                    id,
                    result: Ok(result),
                },
                // Answering an error that lacks its id could start an endless exchange.
                (None, Some(error), _) if versioned => Self::Response {
                    id: "null",
                    result: Err(error),
                },
                (Some(id), None, None) if versioned => Self::Bare { id },
                _ => Self::Invalid { id: None },
            },
        };
        Some((envelope, versioned))
    }
}

/// A line without its byte order mark and white space.
pub(crate) fn bare(line: &[u8]) -> &[u8] {
    let mark = "\u{feff}".as_bytes();
    line.strip_prefix(mark).unwrap_or(line).trim_ascii()
}

/// The second spelling is LSP's, and that of ACP's first draft.
pub(crate) fn is_cancel_request(method: &str) -> bool {
    method == super::CANCEL_REQUEST || method == "$/cancelRequest"
}

/// The id that the params of a `$/cancel_request` name.
pub(crate) fn cancelled_id(params: &str) -> Option<&str> {
    let [id, older] = members(params, ["requestId", "id"])?;
    id.or(older)
}

/// One spelling for ids that differ only in their escapes.
pub(crate) fn canonical_id(id: &Arc<str>) -> Arc<str> {
    match string(id) {
        Some(Cow::Owned(text)) => format!("\"{text}\"").into(),
        _ => id.clone(),
    }
}

/// The id of a request of ours, even if the other end turned it into `"7"` or `7.0`.
pub(crate) fn own_id(id: &str) -> Option<u64> {
    let digits = id.trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}

fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        decode(json).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// The JSON text of the named members of an object. Any depth of nesting is skipped without
/// recursion, so a request that is too deep to decode can still be answered.
pub(crate) fn members<'a, const N: usize>(
    json: &'a str,
    names: [&str; N],
) -> Option<[Option<&'a str>; N]> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let found = parser.deserialize_map(Members(&names)).ok()?;
    parser.end().ok().map(|()| found)
}

struct Members<'n, const N: usize>(&'n [&'n str; N]);

impl<'de, const N: usize> Visitor<'de> for Members<'_, N> {
    type Value = [Option<&'de str>; N];

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = [None; N];
        while let Some(position) = map.next_key_seed(Position(self.0))? {
            let value: &RawValue = map.next_value()?;
            if let Some(position) = position {
                found[position] = Some(value.get());
            }
        }
        Ok(found)
    }
}

/// Looks a key up among names. It reads bytes, so that half a surrogate pair is no error.
struct Position<'n>(&'n [&'n str]);

impl<'de> DeserializeSeed<'de> for Position<'_> {
    type Value = Option<usize>;

    fn deserialize<D: de::Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Position<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0.iter().position(|name| name.as_bytes() == key))
    }
}
