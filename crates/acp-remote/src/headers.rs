//! The transport's headers, and those of the resuming extension that `docs/remote.md` defines.

use http::{HeaderMap, HeaderName, HeaderValue, header};

pub(crate) const CONNECTION_ID: HeaderName = HeaderName::from_static("acp-connection-id");
pub(crate) const SESSION_ID: HeaderName = HeaderName::from_static("acp-session-id");
/// Holds a [`Handshake`].
pub(crate) const RESUME: HeaderName = HeaderName::from_static("acp-resume");
/// On a POST: the number of the first message in its body.
pub(crate) const FIRST: HeaderName = HeaderName::from_static("acp-resume-first");
/// On a POST: the number of the last message that the client has handed on.
pub(crate) const ACK: HeaderName = HeaderName::from_static("acp-resume-ack");

pub(crate) const JSON: &str = "application/json";
pub(crate) const JSON_LINES: &str = "application/x-ndjson";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// What each end says of itself when a connection that resumes is opened or taken up again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Handshake {
    /// The connection's id. The client picks it, so that opening can be retried.
    pub(crate) id: String,
    /// Rises with each dial, so that a late one cannot replace its successor.
    pub(crate) attempt: u64,
    /// The number of the last message that has arrived.
    pub(crate) received: u64,
    pub(crate) window: usize,
    pub(crate) size: usize,
}

impl Handshake {
    /// `None` if the header is absent, malformed or of another version.
    pub(crate) fn read(headers: &HeaderMap) -> Option<Self> {
        let field = |wanted: &str| {
            list(headers, &RESUME).find_map(|item| item.strip_prefix(wanted)?.strip_prefix('='))
        };
        let number = |name| field(name)?.parse::<u64>().ok();
        let size = |name| Some(usize::try_from(number(name)?).unwrap_or(usize::MAX));
        let is_id = |id: &&str| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        (field("version")? == "1").then_some(Self {
            id: field("id").filter(is_id)?.to_owned(),
            attempt: number("attempt")?,
            received: number("received")?,
            window: size("window")?,
            size: size("size")?,
        })
    }

    pub(crate) fn write(&self, headers: &mut HeaderMap) {
        let text = format!(
            "version=1, id={}, attempt={}, received={}, window={}, size={}",
            self.id, self.attempt, self.received, self.window, self.size
        );
        let value = HeaderValue::try_from(text).expect("digits make a valid header");
        headers.insert(RESUME, value);
    }
}

/// A header's value. A session's id may hold any text.
pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// The items of a header that is a list.
pub(crate) fn list<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter();
    let texts = values.filter_map(|value| value.to_str().ok());
    texts.flat_map(|text| text.split(',')).map(str::trim)
}

/// Whether a list has `wanted`, in any letter case and with any parameters.
pub(crate) fn has(headers: &HeaderMap, name: &HeaderName, wanted: &str) -> bool {
    list(headers, name).any(|item| {
        let bare = item.split_once(';').map_or(item, |(bare, _)| bare);
        bare.trim().eq_ignore_ascii_case(wanted)
    })
}

pub(crate) fn is_type(headers: &HeaderMap, media_type: &str) -> bool {
    has(headers, &header::CONTENT_TYPE, media_type)
}
