//! A session's records, one line of JSON each. `docs/stores.md` gives the format. No I/O.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use acp_peer::{first_special, write_string};
use acp_types::v1::{self, SessionUpdate};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::journal::Voice;

pub(super) const VERSION: u32 = 1;
/// At most this much follows the last summary, unless that is longer or a write was torn.
pub(super) const SUMMARY_DISTANCE: usize = 2 << 10;
/// How much of a title is listed.
const TITLE_CHARS: usize = 1024;

/// All that listing needs. It is the first line, and is repeated near the end.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    pub(super) format: u32,
    pub(super) session_id: v1::SessionId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) owner: Option<String>,
    pub(super) cwd: PathBuf,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) additional_directories: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) title: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) options: BTreeMap<String, Setting>,
}

impl Summary {
    pub(super) fn new(owner: Option<&str>, session_id: v1::SessionId, cwd: PathBuf) -> Self {
        Self {
            format: VERSION,
            session_id,
            owner: owner.map(String::from),
            cwd,
            additional_directories: Vec::new(),
            title: None,
            options: BTreeMap::new(),
        }
    }

    pub(super) fn info(&self) -> v1::SessionInfo {
        let mut info = v1::SessionInfo::new(self.session_id.clone(), self.cwd.clone());
        info.additional_directories = self.additional_directories.clone();
        info.title = self.title.as_deref().map(listed_title);
        info
    }
}

pub(super) fn listed_title(title: &str) -> String {
    title.chars().take(TITLE_CHARS).collect()
}

/// The value of an option.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Setting {
    Boolean(bool),
    Select(String),
}

/// A change to one of the agent's own lists.
#[derive(Serialize, Deserialize)]
pub(super) struct Edit<'a> {
    pub(super) saved: Cow<'a, str>,
    /// How many of the earlier values stay, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) keep: Option<usize>,
    pub(super) add: Vec<Box<RawValue>>,
}

/// The idempotency key of the prompt on the lines before it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PromptKey {
    pub(super) prompt_key: String,
    pub(super) message_id: v1::MessageId,
}

/// An agent's chunk that has nothing but text. Most lines of a long history are such, so they are
/// written and read here by hand. Any other spelling of one is read as a [`Line::Update`].
pub(super) struct Text<'a> {
    pub(super) session: Cow<'a, str>,
    pub(super) voice: Voice,
    pub(super) message_id: Option<Cow<'a, str>>,
    pub(super) text: Cow<'a, str>,
}

impl<'a> Text<'a> {
    const SESSION: &'static [u8] = br#"{"sent":{"sessionId":"#;
    const MESSAGE: &'static [u8] =
        br#","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"#;
    const THOUGHT: &'static [u8] =
        br#","update":{"sessionUpdate":"agent_thought_chunk","content":{"type":"text","text":"#;
    const MESSAGE_ID: &'static [u8] = br#"},"messageId":"#;

    /// Whether `next` goes on with this chunk's message.
    #[inline]
    pub(super) fn is_continued_by(&self, next: &Text<'_>) -> bool {
        self.voice == next.voice
            && self.message_id == next.message_id
            && self.session == next.session
    }

    pub(super) fn into_owned(self) -> Text<'static> {
        Text {
            session: self.session.into_owned().into(),
            voice: self.voice,
            message_id: self.message_id.map(|id| id.into_owned().into()),
            text: self.text.into_owned().into(),
        }
    }

    pub(super) fn into_note(self) -> v1::SessionNotification {
        let mut chunk = v1::ContentChunk::new(self.text.into_owned());
        chunk.message_id = self.message_id.as_deref().map(Into::into);
        let update = match self.voice {
            Voice::Message => SessionUpdate::AgentMessageChunk(chunk),
            Voice::Thought => SessionUpdate::AgentThoughtChunk(chunk),
        };
        v1::SessionNotification::new(&*self.session, update)
    }

    pub(super) fn write(&self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(Self::SESSION);
        write_string(buffer, &self.session);
        buffer.extend_from_slice(match self.voice {
            Voice::Message => Self::MESSAGE,
            Voice::Thought => Self::THOUGHT,
        });
        write_string(buffer, &self.text);
        match &self.message_id {
            Some(id) => {
                buffer.extend_from_slice(Self::MESSAGE_ID);
                write_string(buffer, id);
            }
            None => buffer.push(b'}'),
        }
        buffer.extend_from_slice(b"}}}\n");
    }

    #[inline]
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (session, rest) = read_string(line.strip_prefix(Self::SESSION)?)?;
        let (voice, rest) = match rest.strip_prefix(Self::MESSAGE) {
            Some(rest) => (Voice::Message, rest),
            None => (Voice::Thought, rest.strip_prefix(Self::THOUGHT)?),
        };
        let (text, rest) = read_string(rest)?;
        let (message_id, rest) = match rest.strip_prefix(Self::MESSAGE_ID) {
            Some(rest) => read_string(rest).map(|(id, rest)| (Some(id), rest))?,
            None => (None, rest.strip_prefix(b"}")?),
        };
        (rest.trim_ascii_end() == b"}}}").then_some(Self {
            session,
            voice,
            message_id,
            text,
        })
    }
}

/// The JSON string at the start of `json`, and what follows it.
#[inline]
fn read_string(json: &[u8]) -> Option<(Cow<'_, str>, &[u8])> {
    let inside = json.strip_prefix(b"\"")?;
    let (plain, rest) = inside.split_at(first_special(inside)?);
    if let Some(rest) = rest.strip_prefix(b"\"") {
        return Some((str::from_utf8(plain).ok()?.into(), rest));
    }
    let mut values = serde_json::Deserializer::from_slice(json).into_iter::<String>();
    let text = values.next()?.ok()?;
    Some((text.into(), &json[values.byte_offset()..]))
}

pub(super) enum Line<'a> {
    Summary(Summary),
    Text(Text<'a>),
    /// The params of a `session/update`.
    Update(&'a RawValue),
    Edit(Edit<'a>),
    PromptKey(PromptKey),
    /// A blank line, or a kind that a later release added.
    Other,
}

pub(super) enum Unreadable {
    Damaged,
    Newer(u32),
}

impl<'a> Line<'a> {
    #[inline]
    pub(super) fn parse(line: &'a [u8]) -> Result<Self, Unreadable> {
        match Text::parse(line) {
            Some(text) => Ok(Self::Text(text)),
            None => Self::parse_any(line),
        }
    }

    fn parse_any(line: &'a [u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Kind<'a> {
            format: Option<u32>,
            #[serde(borrow)]
            sent: Option<&'a RawValue>,
            saved: Option<serde::de::IgnoredAny>,
            prompt_key: Option<serde::de::IgnoredAny>,
        }
        fn read<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, Unreadable> {
            serde_json::from_slice(line).map_err(|_| Unreadable::Damaged)
        }

        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if line.trim_ascii().is_empty() {
            return Ok(Self::Other);
        }
        let kind: Kind<'a> = read(line)?;
        match (kind.format, kind.sent, kind.saved, kind.prompt_key) {
            (Some(VERSION), ..) => read(line).map(Self::Summary),
            (Some(other), ..) => Err(Unreadable::Newer(other)),
            (_, Some(update), ..) => Ok(Self::Update(update)),
            (_, _, Some(_), _) => read(line).map(Self::Edit),
            (.., Some(_)) => read(line).map(Self::PromptKey),
            _ => Ok(Self::Other),
        }
    }
}

/// The lines of `records`, each with its line break.
pub(super) fn lines(mut records: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line;
        (line, records) = records.split_at(memchr::memchr(b'\n', records)? + 1);
        Some(line)
    })
}

pub(super) fn write_update(
    buffer: &mut Vec<u8>,
    session_id: &v1::SessionId,
    update: &impl Serialize,
    meta: Option<&v1::Meta>,
) -> serde_json::Result<()> {
    #[derive(Serialize)]
    struct Sent<T> {
        sent: T,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a, U> {
        session_id: &'a v1::SessionId,
        update: &'a U,
        #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
        meta: Option<&'a v1::Meta>,
    }
    let sent = Params {
        session_id,
        update,
        meta,
    };
    write(buffer, &Sent { sent })
}

/// Adds a line, or on failure nothing.
pub(super) fn write(buffer: &mut Vec<u8>, line: &impl Serialize) -> serde_json::Result<()> {
    let start = buffer.len();
    serde_json::to_writer(&mut *buffer, line).inspect_err(|_| buffer.truncate(start))?;
    // Raw JSON among the agent's values may span lines, where a break can only be white space.
    let mut written = &mut buffer[start..];
    while let Some(at) = memchr::memchr(b'\n', written) {
        written[at] = b' ';
        written = &mut written[at..];
    }
    buffer.push(b'\n');
    Ok(())
}
