//! Turns what a session records into batches of lines. No I/O.

use acp_types::v1::{self, SessionId, SessionUpdate};
use serde::Serialize;

use super::contract::{Batch, StoreError};
use super::format::{self, Edit, PromptKey, SUMMARY_DISTANCE, Summary, Text, listed_title};
use super::held::Held;
use crate::note::Note;

const BATCH_BYTES: usize = 64 << 10;
/// Adjacent chunks of a message are joined up to this size.
pub(super) const JOINED_BYTES: usize = 16 << 10;
const DEFAULT_TITLE_CHARS: usize = 80;

pub(super) struct Buffer {
    /// How many bytes the store has taken.
    handed_over: u64,
    lines: Vec<u8>,
    /// The chunk that follows `lines`, and may yet grow.
    joined: Option<Text<'static>>,
    held: Held,
    /// Its id is empty until the session has recorded an update or begun.
    summary: Summary,
    summary_changed: bool,
    /// How many more bytes may follow the last summary.
    summary_due_in: usize,
}

impl Buffer {
    /// Goes on after `end` bytes.
    pub(super) fn new(summary: Summary, end: u64) -> Self {
        Self {
            handed_over: end,
            lines: Vec::new(),
            joined: None,
            held: Held::default(),
            summary,
            summary_changed: false,
            summary_due_in: 0,
        }
    }

    /// Puts a new session's first line ahead of what was recorded while it was set up.
    pub(super) fn begin(&mut self, id: &SessionId) -> serde_json::Result<()> {
        self.summary.session_id = id.clone();
        let mut lines = Vec::new();
        format::write(&mut lines, &self.summary)?;
        lines.append(&mut self.lines);
        (self.lines, self.summary_changed) = (lines, false);
        self.summary_due_in = SUMMARY_DISTANCE;
        Ok(())
    }

    pub(super) fn summary(&self) -> &Summary {
        &self.summary
    }

    pub(super) fn edit_summary(&mut self, edit: impl FnOnce(&mut Summary)) {
        let before = self.summary.clone();
        edit(&mut self.summary);
        self.summary_changed |= self.summary != before;
    }

    #[inline]
    pub(super) fn add_text(&mut self, chunk: Text<'_>) {
        if let Some(joined) = &mut self.joined
            && joined.text.len() + chunk.text.len() <= JOINED_BYTES
            && joined.is_continued_by(&chunk)
        {
            return joined.text.to_mut().push_str(&chunk.text);
        }
        self.end_joined();
        match chunk.text.len() < JOINED_BYTES {
            true => self.joined = Some(chunk.into_owned()),
            false => chunk.write(&mut self.lines),
        }
    }

    pub(super) fn add_update(
        &mut self,
        session: &SessionId,
        update: &SessionUpdate,
        meta: Option<&v1::Meta>,
    ) {
        // A subagent is announced on its parent, so the first to record is the session itself.
        if self.summary.session_id.as_str().is_empty() {
            self.summary.session_id = session.clone();
        }
        if let SessionUpdate::SessionInfoUpdate(info) = update
            && *session == self.summary.session_id
        {
            match &info.title {
                v1::Patch::Set(title) => {
                    self.edit_summary(|it| it.title = Some(listed_title(title)))
                }
                v1::Patch::Clear => self.edit_summary(|it| it.title = None),
                v1::Patch::Keep => {}
            }
        }
        self.end_joined();
        self.held.sift(session, update, meta, |update, meta| {
            write_update(&mut self.lines, session, update, meta);
        });
    }

    pub(super) fn add_edit(&mut self, edit: &Edit<'_>) -> serde_json::Result<()> {
        self.end_joined();
        format::write(&mut self.lines, edit)
    }

    /// Adds a prompt to a buffer that was just handed over, and hands it over too or drops it.
    pub(super) fn hand_over_prompt(
        &mut self,
        prompt: &[v1::ContentBlock],
        message_id: &v1::MessageId,
        key: Option<&str>,
        append: impl FnOnce(Batch<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        #[derive(Serialize)]
        #[serde(tag = "sessionUpdate", rename = "user_message_chunk")]
        #[serde(rename_all = "camelCase")]
        struct Chunk<'a> {
            content: &'a v1::ContentBlock,
            message_id: &'a v1::MessageId,
        }

        let before = (self.lines.len(), self.summary.title.clone());
        for content in prompt {
            let chunk = Chunk {
                content,
                message_id,
            };
            write_update(&mut self.lines, &self.summary.session_id, &chunk, None);
        }
        if let Some(key) = key {
            let key = PromptKey {
                prompt_key: key.to_owned(),
                message_id: message_id.clone(),
            };
            format::write(&mut self.lines, &key).expect("strings are always JSON");
        }
        if self.summary.title.is_none() {
            let texts = prompt.iter().filter_map(v1::ContentBlock::as_text);
            let line = texts.flat_map(str::lines).find(|it| !it.trim().is_empty());
            let title = line.map(|it| it.trim().chars().take(DEFAULT_TITLE_CHARS).collect());
            self.edit_summary(|summary| summary.title = title);
        }
        self.hand_over(append).inspect_err(|_| {
            self.lines.truncate(before.0);
            (self.summary.title, self.summary_changed) = (before.1, false);
        })
    }

    pub(super) fn unwritten(&self) -> Vec<Note> {
        self.held.updates()
    }

    /// Writes the values that were held back.
    pub(super) fn settle(&mut self) {
        self.end_joined();
        for note in std::mem::take(&mut self.held).updates() {
            write_update(&mut self.lines, &note.session_id, &note.update, None);
        }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.lines.len() >= BATCH_BYTES
    }

    pub(super) fn handed_over(&self) -> u64 {
        self.handed_over
    }

    pub(super) fn end(&mut self) -> u64 {
        self.end_joined();
        self.handed_over + self.lines.len() as u64
    }

    /// The lines from `position` on, unless the store has taken the first of them.
    pub(super) fn lines_from(&self, position: u64) -> Option<&[u8]> {
        let at = usize::try_from(position.checked_sub(self.handed_over)?).ok()?;
        self.lines.get(at..)
    }

    /// Gives `append` the lines, if there are any. If it fails they stay for the next attempt.
    pub(super) fn hand_over(
        &mut self,
        append: impl FnOnce(Batch<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.end_joined();
        let length = self.lines.len();
        if length == 0 && !self.summary_changed {
            return Ok(());
        }
        let due_in = match self.summary_due_in.checked_sub(length) {
            Some(due_in) if !self.summary_changed => due_in,
            _ => {
                format::write(&mut self.lines, &self.summary).map_err(std::io::Error::from)?;
                // A long summary is repeated less often, so that it never outweighs the history.
                SUMMARY_DISTANCE.max(self.lines.len() - length)
            }
        };
        let batch = Batch {
            position: self.handed_over,
            records: &self.lines,
            info: &self.summary.info(),
        };
        append(batch).inspect_err(|_| self.lines.truncate(length))?;
        self.handed_over += self.lines.len() as u64;
        (self.summary_due_in, self.summary_changed) = (due_in, false);
        self.lines.clear();
        self.lines.shrink_to(2 * BATCH_BYTES);
        Ok(())
    }

    /// Ten thousand idle sessions should hold no buffers.
    pub(super) fn shrink(&mut self) {
        self.lines.shrink_to_fit();
    }

    fn end_joined(&mut self) {
        if let Some(joined) = self.joined.take() {
            joined.write(&mut self.lines);
        }
    }
}

fn write_update(
    lines: &mut Vec<u8>,
    session: &SessionId,
    update: &impl Serialize,
    meta: Option<&v1::Meta>,
) {
    // No client could be sent it either.
    if format::write_update(lines, session, update, meta).is_err() {
        tracing::warn!("an update cannot be written as JSON and was not stored");
    }
}
