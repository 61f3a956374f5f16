//! Appends an open session's lines to its file.
//!
//! Lines gather in memory and go to the system in batches, which takes microseconds and is done in
//! place. Only the wait for the disk, once a turn, moves to a blocking thread. What a failed write
//! leaves stays in memory and is tried again, so a full disk refuses new lines and loses none.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use acp_types::v1;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::file::LockedFile;
use super::format::{self, Edit, Setting, Summary};
use super::{blocking, failure};
use crate::routes::BoxFuture;
use crate::session::{Journal, Params, Values};
use crate::unwind::Lock;
use crate::{Error, ErrorKind, Result, unique_id};

const BATCH_BYTES: usize = 64 << 10;
/// At most this much follows the last summary, unless a write was torn.
pub(super) const SUMMARY_DISTANCE: usize = 2 << 10;
const TITLE_CHARS: usize = 80;

/// The agent's own lists, by name. A list that the agent has taken is `None`.
pub(super) type Lists = HashMap<String, Option<Vec<Box<RawValue>>>>;

pub(super) struct FileJournal(Lock<State>);

struct State {
    /// Absent while a new session has no id yet, and once the session is closed.
    file: Option<Arc<LockedFile>>,
    closed: bool,
    /// Where the last whole line ends.
    end: u64,
    /// How much of the file has reached the disk.
    synced: u64,
    pending: Vec<u8>,
    summary: Summary,
    summary_changed: bool,
    since_summary: usize,
    lists: Lists,
}

impl FileJournal {
    pub(super) fn new(summary: Summary, lists: Lists) -> Arc<Self> {
        Arc::new(Self(Lock::new(State {
            file: None,
            closed: false,
            end: 0,
            synced: 0,
            pending: Vec::new(),
            summary,
            summary_changed: false,
            since_summary: SUMMARY_DISTANCE,
            lists,
        })))
    }

    /// Goes on from `end` in the file of an earlier session.
    pub(super) fn continue_in(&self, file: Arc<LockedFile>, end: u64) {
        let mut state = self.0.lock();
        (state.file, state.end, state.synced) = (Some(file), end, end);
    }

    /// Begins a new session's file, with whatever was recorded while the session was set up.
    pub(super) fn begin_in(&self, file: Arc<LockedFile>, id: &v1::SessionId) -> Result<()> {
        let mut state = self.0.lock();
        state.summary.session_id = id.clone();
        let mut lines = Vec::new();
        format::write(&mut lines, &state.summary)?;
        lines.append(&mut state.pending);
        (state.pending, state.file) = (lines, Some(file));
        state.flush()
    }

    pub(super) fn edit_summary(&self, edit: impl FnOnce(&mut Summary)) {
        let mut state = self.0.lock();
        let before = state.summary.clone();
        edit(&mut state.summary);
        state.summary_changed |= state.summary != before;
    }

    pub(super) fn take_list(&self, name: &str) -> Result<Vec<Box<RawValue>>> {
        let list = self.0.lock().lists.insert(name.to_owned(), None);
        let taken = || Error::misuse(format!("The saved list `{name}` was already taken"));
        list.unwrap_or(Some(Vec::new())).ok_or_else(taken)
    }

    pub(super) fn record_edit(&self, edit: &Edit<'_>) -> Result<()> {
        let mut state = self.0.lock();
        state.check_room()?;
        Ok(format::write(&mut state.pending, edit)?)
    }
}

impl State {
    fn check_room(&mut self) -> Result<()> {
        if self.closed {
            return Err(Error::new(ErrorKind::Closed, "The session is closed"));
        }
        match self.pending.len() < BATCH_BYTES {
            true => Ok(()),
            false => self.flush(),
        }
    }

    fn flush(&mut self) -> Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        if self.pending.is_empty() && !self.summary_changed {
            return Ok(());
        }
        let lines = self.pending.len();
        let mut since_summary = self.since_summary + lines;
        if self.summary_changed || since_summary > SUMMARY_DISTANCE {
            format::write(&mut self.pending, &self.summary)?;
            since_summary = 0;
        }
        if let Err(error) = file.append(self.end, &self.pending) {
            self.pending.truncate(lines);
            return Err(cannot_save(error));
        }
        self.end += self.pending.len() as u64;
        (self.since_summary, self.summary_changed) = (since_summary, false);
        self.pending.clear();
        self.pending.shrink_to(2 * BATCH_BYTES);
        Ok(())
    }
}

impl Journal for FileJournal {
    fn check_room(&self) -> Result<()> {
        self.0.lock().check_room()
    }

    fn record(&self, update: &RawValue) {
        format::write_update(&mut self.0.lock().pending, update);
    }

    fn record_prompt(&self, session_id: &v1::SessionId, prompt: &[v1::ContentBlock]) -> Result<()> {
        #[derive(Serialize)]
        #[serde(tag = "sessionUpdate", rename = "user_message_chunk")]
        #[serde(rename_all = "camelCase")]
        struct Chunk<'a> {
            content: &'a v1::ContentBlock,
            message_id: &'a str,
        }

        let mut state = self.0.lock();
        // An earlier failure refuses the turn before it has cost anything.
        state.flush()?;
        let message_id = &unique_id();
        for content in prompt {
            let update = &Chunk {
                content,
                message_id,
            };
            let params = Params {
                session_id,
                update,
                meta: None,
            };
            format::write_update(&mut state.pending, &to_raw_value(&params)?);
        }
        if state.summary.title.is_none() {
            let texts = prompt.iter().filter_map(v1::ContentBlock::as_text);
            let line = texts.flat_map(str::lines).find(|it| !it.trim().is_empty());
            state.summary.title = line.map(|it| it.trim().chars().take(TITLE_CHARS).collect());
            state.summary_changed = true;
        }
        state.flush()
    }

    fn record_title(&self, title: Option<&str>) {
        self.edit_summary(|summary| summary.title = title.map(String::from));
    }

    fn record_options(&self, values: Values) {
        let settings = values.into_iter().filter_map(|(id, value)| {
            let setting = match value {
                v1::SessionConfigOptionValue::Boolean(on) => Setting::Boolean(on),
                value => Setting::Select(value.as_value_id()?.to_string()),
            };
            Some((id, setting))
        });
        self.edit_summary(|summary| summary.options = settings.collect());
    }

    fn flush(&self) -> Result<()> {
        self.0.lock().flush()
    }

    fn commit(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let (file, end) = {
                let mut state = self.0.lock();
                state.flush()?;
                // Ten thousand idle sessions should hold no buffers.
                state.pending = Vec::new();
                (
                    state.file.clone().filter(|_| state.synced < state.end),
                    state.end,
                )
            };
            if let Some(file) = file {
                blocking(move || file.sync().map_err(cannot_save)).await?;
                self.0.lock().synced = end;
            }
            Ok(())
        })
    }

    fn close(&self) {
        let mut state = self.0.lock();
        if state.flush().is_err() {
            tracing::warn!("a session closed with lines that could not be saved");
        }
        (state.file, state.closed) = (None, true);
    }
}

pub(super) fn cannot_save(error: io::Error) -> Error {
    failure("save the session", error)
}
