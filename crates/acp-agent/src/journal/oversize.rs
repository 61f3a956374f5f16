//! Makes do with an entry of history that is too long for a line. No I/O.
//!
//! A prompt that just fitted its request does not fit the longer wrapping of an update, and a
//! session may be loaded under a lower limit than it was stored with.

use acp_types::v1::{self, ContentBlock, EmbeddedResourceResource, SessionUpdate};

use crate::note::{Note, note};
use crate::size::json_size;

const LEFT_OUT: &str = "[Left out here: it is too large to send again.]";
/// A text this short is not what makes a line too long.
const SHORT: usize = 128;

/// The updates to send in place of one that was too large. They may be too large in turn, but each
/// step gets nearer to none at all. Text is cut in two, and anything else gives way to a remark.
pub(crate) fn smaller(session: &v1::SessionId, update: &SessionUpdate) -> Vec<Note> {
    let Some(mut piece) = copy(update) else {
        return Vec::new();
    };
    if let Some(rest) = split(&mut piece) {
        return vec![note(session, piece, None), note(session, rest, None)];
    }
    let has_shrunk = forget_raw(&mut piece) || {
        replace_with_remark(&mut piece);
        json_size(&piece) < json_size(update)
    };
    Vec::from_iter(has_shrunk.then(|| note(session, piece, None)))
}

/// Only these kinds have anything to give up.
fn copy(update: &SessionUpdate) -> Option<SessionUpdate> {
    Some(match update {
        SessionUpdate::UserMessageChunk(it) => SessionUpdate::UserMessageChunk(it.clone()),
        SessionUpdate::AgentMessageChunk(it) => SessionUpdate::AgentMessageChunk(it.clone()),
        SessionUpdate::AgentThoughtChunk(it) => SessionUpdate::AgentThoughtChunk(it.clone()),
        SessionUpdate::SessionMessageChunk(it) => it.clone().into(),
        SessionUpdate::CompactionSummaryChunk(it) => it.clone().into(),
        SessionUpdate::ToolCall(it) => it.clone().into(),
        SessionUpdate::ToolCallUpdate(it) => it.clone().into(),
        _ => return None,
    })
}

/// Leaves the first half of a long text in `update`, and gives an update with the second.
fn split(update: &mut SessionUpdate) -> Option<SessionUpdate> {
    let first = block(update).and_then(text).filter(|it| it.len() > SHORT)?;
    let middle = (first.len() / 2..).find(|&at| first.is_char_boundary(at))?;
    let rest = first.split_off(middle);
    let mut second = copy(update)?;
    *block(&mut second).and_then(text)? = rest;
    Some(second)
}

/// Takes away a tool call's raw values and `_meta`, and says whether it had any.
fn forget_raw(update: &mut SessionUpdate) -> bool {
    let (input, output, meta) = match update {
        SessionUpdate::ToolCall(it) => (&mut it.raw_input, &mut it.raw_output, &mut it.meta),
        SessionUpdate::ToolCallUpdate(it) => (&mut it.raw_input, &mut it.raw_output, &mut it.meta),
        _ => return false,
    };
    input.take().is_some() | output.take().is_some() | meta.take().is_some()
}

fn replace_with_remark(update: &mut SessionUpdate) {
    let remark = || vec![v1::ToolCallContent::from(LEFT_OUT.to_owned())];
    match update {
        SessionUpdate::ToolCall(it) => (it.content, it.locations) = (remark(), Vec::new()),
        SessionUpdate::ToolCallUpdate(it) => (it.content, it.locations) = (Some(remark()), None),
        other => block(other)
            .into_iter()
            .for_each(|it| *it = LEFT_OUT.into()),
    }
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
