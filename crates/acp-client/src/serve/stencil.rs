//! Reads a streamed chunk without parsing what it shares with the one before.
//!
//! The chunks of a message are the same bytes around a different string. Comparing those bytes
//! and parsing only the string costs less than half as much as decoding the line.

use acp_types::v1::{ContentBlock, SessionNotification, SessionUpdate};
use serde::Deserialize;
use serde::de::IgnoredAny;

const TEXT_KEY: &[u8] = br#""text":"#;
/// A longer line is mostly text, so there is little to save.
const MAX_LINE: usize = 2048;

/// The last chunk's line, around its text.
#[derive(Default)]
pub(crate) struct Stencil {
    head: Vec<u8>,
    tail: Vec<u8>,
    /// The chunk with empty text. It is decoded only once a second line fits, since the chunks of
    /// interleaved sessions never do. The inner `None` says that the gap is not the text.
    blank: Option<Option<SessionNotification>>,
}

impl Stencil {
    /// Remembers `line`, which decoded to `note`, if it is a chunk of text.
    pub(crate) fn learn(&mut self, line: &[u8], note: &mut SessionNotification) {
        let has_text = text_of(note).is_some_and(|text| !text.is_empty());
        if !has_text || line.len() > MAX_LINE || self.gap(line).is_some() {
            return;
        }
        let Some(at) = line.windows(TEXT_KEY.len()).position(|key| key == TEXT_KEY) else {
            return;
        };
        let (head, rest) = line.split_at(at + TEXT_KEY.len());
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        if let Some(Ok(_)) = values.next() {
            head.clone_into(&mut self.head);
            rest[values.byte_offset()..].clone_into(&mut self.tail);
            self.blank = None;
        }
    }

    /// What decoding `line` would give, if it differs from the remembered one only in its text.
    pub(crate) fn read(&mut self, line: &[u8]) -> Option<SessionNotification> {
        let text = match self.gap(line)? {
            [b'"', plain @ .., b'"'] if acp_peer::first_special(plain).is_none() => {
                String::from_utf8(plain.to_vec()).ok()?
            }
            json => serde_json::from_slice(json).ok()?,
        };
        let blank = self
            .blank
            .get_or_insert_with(|| decode_blank(&self.head, &self.tail));
        let mut note = blank.clone()?;
        *text_of(&mut note)? = text;
        Some(note)
    }

    fn gap<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let gap = line.strip_prefix(&*self.head)?.strip_suffix(&*self.tail);
        gap.filter(|_| !self.head.is_empty())
    }
}

/// The remembered text was not empty. If emptying the gap empties it, the gap is the text, and
/// not some other member of that name.
fn decode_blank(head: &[u8], tail: &[u8]) -> Option<SessionNotification> {
    #[derive(Deserialize)]
    struct Line {
        params: SessionNotification,
    }
    let line = [head, br#""""#, tail].concat();
    let mut note = serde_json::from_slice::<Line>(&line).ok()?.params;
    text_of(&mut note)?.is_empty().then_some(note)
}

fn text_of(note: &mut SessionNotification) -> Option<&mut String> {
    let (SessionUpdate::AgentMessageChunk(chunk)
    | SessionUpdate::AgentThoughtChunk(chunk)
    | SessionUpdate::UserMessageChunk(chunk)) = &mut note.update
    else {
        return None;
    };
    match &mut chunk.content {
        ContentBlock::Text(block) => Some(&mut block.text),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(content: &str, text: &str) -> String {
        let content = content.replace("TEXT", text);
        let update = format!(r#"{{"sessionUpdate":"agent_message_chunk","content":{content}}}"#);
        format!(r#"{{"method":"session/update","params":{{"sessionId":"s","update":{update}}}}}"#)
    }

    fn decode(line: &str) -> SessionNotification {
        let mut message: serde_json::Value = serde_json::from_str(line).unwrap();
        serde_json::from_value(message["params"].take()).unwrap()
    }

    fn read_after_learning(content: &str, text: &str) -> Option<SessionNotification> {
        let (mut stencil, first) = (Stencil::default(), line(content, r#""first""#));
        stencil.learn(first.as_bytes(), &mut decode(&first));
        stencil.read(line(content, text).as_bytes())
    }

    #[test]
    fn a_chunk_reads_as_it_would_decode_in_any_spelling() {
        let spellings = [
            r#"{"type":"text","text":TEXT}"#,
            r#"{"text": TEXT , "type": "text", "_meta": {"text": "other"}, "extra": 1}"#,
        ];
        for content in spellings {
            for text in [r#""""#, r#""next""#, r#""\"}}\n\ud83d\ude80""#] {
                assert_eq!(
                    read_after_learning(content, text),
                    Some(decode(&line(content, text)))
                );
            }
        }
    }

    #[test]
    fn anything_but_one_string_in_the_place_of_the_text_is_left_to_the_decoder() {
        let plain = r#"{"type":"text","text":TEXT}"#;
        for text in [
            r#""a","_meta":{"b":"c"}"#,
            r#""a","x":"b""#,
            r#""\ud83d""#,
            "5",
            "",
        ] {
            assert_eq!(read_after_learning(plain, text), None, "{text}");
        }
        let decoys = [
            r#"{"_meta":{"text":TEXT},"type":"text","text":"real"}"#,
            r#"{"type":"text","text":TEXT,"text":"real"}"#,
        ];
        for content in decoys {
            assert_eq!(read_after_learning(content, r#""next""#), None, "{content}");
        }
    }
}
