//! Makes do with an entry of history that is too long for a line. No I/O.
//!
//! A prompt that just fitted its request does not fit the longer wrapping of an update, and a
//! session may be loaded under a lower limit than it was stored with.

use acp_types::v1::{
    self, ContentBlock, EmbeddedResourceResource, SessionNotification, SessionUpdate,
};

use crate::note::Note;

const LEFT_OUT: &str = "[Left out here: it is too large to send again.]";
/// A text this short is not what makes a line too long.
const SHORT: usize = 128;

/// The entries to send in place of one that was too large. They may be too large in turn, but each
/// step gets nearer to none at all. Text is cut in two, and anything else gives way to a remark.
pub(crate) fn smaller(note: &SessionNotification) -> Vec<Note> {
    let mut note = note.clone();
    if let Some(text) = block(&mut note.update).and_then(text)
        && text.len() > SHORT
    {
        let middle = (text.len() / 2..).find(|&at| text.is_char_boundary(at));
        let rest = text.split_off(middle.unwrap_or_default());
        let mut second = note.clone();
        if let Some(text) = block(&mut second.update).and_then(self::text) {
            *text = rest;
        }
        return vec![note.into(), second.into()];
    }
    let had_meta = note.meta.take().is_some();
    let remark = vec![v1::ToolCallContent::from(LEFT_OUT.to_owned())];
    let has_shrunk = match &mut note.update {
        SessionUpdate::ToolCall(call) => {
            let had_raw = forget([&mut call.raw_input, &mut call.raw_output], &mut call.meta);
            let is_bare = call.locations.is_empty() && is_remark(&call.content);
            if !had_raw {
                (call.content, call.locations) = (remark, Vec::new());
            }
            had_raw || !is_bare
        }
        SessionUpdate::ToolCallUpdate(patch) => {
            let had_raw = forget(
                [&mut patch.raw_input, &mut patch.raw_output],
                &mut patch.meta,
            );
            let is_bare =
                patch.locations.is_none() && patch.content.as_deref().is_some_and(is_remark);
            if !had_raw {
                (patch.content, patch.locations) = (Some(remark), None);
            }
            had_raw || !is_bare
        }
        update => block(update).is_some_and(|block| {
            std::mem::replace(block, LEFT_OUT.into()).as_text() != Some(LEFT_OUT)
        }),
    };
    if !had_meta && !has_shrunk {
        tracing::warn!("an entry of a session's history is too large to send, and was left out");
        return Vec::new();
    }
    vec![note.into()]
}

/// Empties these fields, and says whether any had a value.
fn forget(raw: [&mut Option<serde_json::Value>; 2], meta: &mut Option<v1::Meta>) -> bool {
    let had_raw = raw.map(|it| it.take().is_some()).contains(&true);
    meta.take().is_some() || had_raw
}

fn is_remark(content: &[v1::ToolCallContent]) -> bool {
    matches!(content, [v1::ToolCallContent::Content(only)] if only.content.as_text() == Some(LEFT_OUT))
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
