//! The little that a transport reads of a message, to route it or to refuse it.

use serde::Deserialize;
use serde_json::value::RawValue;

/// An id or a name that is longer than this is not kept, and counts as absent.
const NAME_BYTES: usize = 1024;

#[derive(Deserialize)]
pub(crate) struct Head<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Members<'a> {
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    #[serde(borrow)]
    request_id: Option<&'a RawValue>,
    #[serde(borrow)]
    update: Option<&'a RawValue>,
    #[serde(borrow)]
    session_update: Option<&'a RawValue>,
}

/// What a message's params say about where it belongs.
#[derive(Default)]
pub(crate) struct Subject {
    pub(crate) session: Option<String>,
    /// The session that a `subagent_update` announces.
    pub(crate) subagent: Option<String>,
    /// The request that a `$/cancel_request` names.
    pub(crate) request: Option<String>,
}

/// What a request does to the session that it names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Reopens,
    Closes,
    Uses,
}

impl<'a> Head<'a> {
    /// `None` unless `message` is a JSON object.
    pub(crate) fn parse(message: &'a [u8]) -> Option<Self> {
        object(str::from_utf8(message).ok()?)
    }

    /// The id, in one spelling whatever its escapes.
    pub(crate) fn id(&self) -> Option<String> {
        key(self.id?)
    }

    pub(crate) fn method(&self) -> Option<String> {
        name(self.method?)
    }

    pub(crate) fn is_request(&self) -> bool {
        self.method.is_some() && self.id.is_some()
    }

    pub(crate) fn is_response(&self) -> bool {
        self.method.is_none()
    }

    pub(crate) fn is_success(&self) -> bool {
        self.is_response() && self.id.is_some() && self.error.is_none()
    }

    pub(crate) fn effect(&self) -> Effect {
        match self.method().as_deref() {
            Some("session/load" | "session/resume") => Effect::Reopens,
            Some("session/close" | "session/delete") => Effect::Closes,
            _ => Effect::Uses,
        }
    }

    pub(crate) fn subject(&self) -> Subject {
        let params = members(self.params);
        // Most messages are updates, and few of those need a third reading.
        let update = params.update.filter(|update| {
            memchr::memmem::find(update.get().as_bytes(), b"subagent_update").is_some()
        });
        let update = members(update);
        let announces = update.session_update.and_then(name).as_deref() == Some("subagent_update");
        Subject {
            session: params.session_id.and_then(name),
            subagent: update.session_id.filter(|_| announces).and_then(name),
            request: params.request_id.and_then(key),
        }
    }

    /// The session that a response says was made.
    pub(crate) fn new_session(&self) -> Option<String> {
        members(self.result).session_id.and_then(name)
    }
}

/// The error response to the request whose [`Head::id`] is `id`. Its data says that it comes from
/// the transport, and not from the other end.
pub(crate) fn error_response(id: &str, code: i32, message: &str) -> String {
    let message = serde_json::Value::from(message);
    let data = r#"{"acp-rs/transport":true}"#;
    let error = format!(r#"{{"code":{code},"message":{message},"data":{data}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

/// serde would also read a struct from an array.
fn object<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    let is_object = json.trim_ascii_start().starts_with('{');
    is_object.then(|| serde_json::from_str(json).ok())?
}

fn members(json: Option<&RawValue>) -> Members<'_> {
    json.and_then(|json| object(json.get())).unwrap_or_default()
}

fn name(json: &RawValue) -> Option<String> {
    (json.get().len() <= NAME_BYTES).then(|| serde_json::from_str(json.get()).ok())?
}

fn key(json: &RawValue) -> Option<String> {
    match name(json) {
        Some(text) => Some(serde_json::Value::from(text).to_string()),
        None => (json.get().len() <= NAME_BYTES).then(|| json.get().to_owned()),
    }
}
