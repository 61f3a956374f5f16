//! Makes do with an entry of history that is too long for a line. No I/O.
//!
//! A prompt that just fitted its request does not fit the longer wrapping of an update, and a
//! session may be loaded under a lower limit than it was stored with.

use acp_types::v1::{
    self, ContentBlock, EmbeddedResourceResource, SessionNotification, SessionUpdate,
};

const LEFT_OUT: &str = "[Left out here: it is too large to send again.]";
/// A text this short is not what makes a line too long.
const SHORT: usize = 128;

/// The entries to send in place of one that was too large. They may be too large in turn, but each
/// step gets nearer to none at all. Text is cut in two, and anything else gives way to a remark.
pub(crate) fn smaller(mut note: SessionNotification) -> Vec<SessionNotification> {
    if let Some(text) = block(&mut note.update).and_then(text)
        && text.len() > SHORT
    {
        let middle = (text.len() / 2..).find(|&at| text.is_char_boundary(at));
        let rest = text.split_off(middle.unwrap_or_default());
        let mut second = note.clone();
        if let Some(text) = block(&mut second.update).and_then(self::text) {
            *text = rest;
        }
        return vec![note, second];
    }
    let before = note.clone();
    note.meta = None;
    let remark = || vec![v1::ToolCallContent::from(LEFT_OUT.to_owned())];
    match &mut note.update {
        SessionUpdate::ToolCall(call) => {
            (call.raw_input, call.raw_output, call.meta) = (None, None, None);
            if before.update == SessionUpdate::ToolCall(call.clone()) {
                (call.content, call.locations) = (remark(), Vec::new());
            }
        }
        SessionUpdate::ToolCallUpdate(patch) => {
            (patch.raw_input, patch.raw_output, patch.meta) = (None, None, None);
            if before.update == SessionUpdate::ToolCallUpdate(patch.clone()) {
                (patch.content, patch.locations) = (Some(remark()), None);
            }
        }
        update => {
            if let Some(block) = block(update) {
                *block = LEFT_OUT.into();
            }
        }
    }
    if note == before {
        tracing::warn!("an entry of a session's history is too large to send, and was left out");
        return Vec::new();
    }
    vec![note]
}

fn block(update: &mut SessionUpdate) -> Option<&mut ContentBlock> {
    match update {
        SessionUpdate::UserMessageChunk(chunk)
        | SessionUpdate::AgentMessageChunk(chunk)
        | SessionUpdate::AgentThoughtChunk(chunk) => Some(&mut chunk.content),
        SessionUpdate::SessionMessageChunk(chunk) => Some(&mut chunk.content),
        SessionUpdate::CompactionSummaryChunk(chunk) => Some(&mut chunk.content),
        _ => None,
    }
}

fn text(block: &mut ContentBlock) -> Option<&mut String> {
    match block {
        ContentBlock::Text(block) => Some(&mut block.text),
        ContentBlock::Resource(block) => match &mut block.resource {
            EmbeddedResourceResource::Text(resource) => Some(&mut resource.text),
            _ => None,
        },
        _ => None,
    }
}
