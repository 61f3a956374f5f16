//! Checks every record of a session, and collects what it holds apart from its history.

use std::collections::{HashMap, HashSet};

use acp_types::v1;
use serde_json::value::RawValue;

use super::contract::Lease;
use super::failure::cannot_read;
use super::format::{self, Line, Summary, Unreadable};
use super::history::read_lines;
use super::interrupted::Interrupted;
use crate::error::{Error, Result};

/// The agent's own lists, by name.
pub(super) type Lists = HashMap<String, Option<Vec<Box<RawValue>>>>;

#[derive(Default)]
pub(super) struct Recovery {
    /// `None` if not even the first line was written.
    pub(super) summary: Option<Summary>,
    pub(super) lists: Lists,
    /// Each subagent's parent and id, parents first.
    pub(super) subagents: Vec<(v1::SessionId, v1::SessionId)>,
    pub(super) prompt_keys: Vec<(String, v1::MessageId)>,
    pub(super) interrupted: Interrupted,
    /// How far it has read.
    pub(super) end: u64,
    lines: u64,
    announced: HashSet<v1::SessionId>,
}

impl Recovery {
    /// Reads from where it left off, to `limit` or the end.
    pub(super) async fn read_on(&mut self, lease: &dyn Lease, limit: u64) -> Result<()> {
        while self.end < limit {
            let lines = read_lines(lease, self.end).await.map_err(cannot_read)?;
            if lines.is_empty() {
                break;
            }
            for line in format::lines(&lines) {
                if self.end < limit {
                    self.follow(line)?;
                }
            }
        }
        Ok(())
    }

    fn follow(&mut self, line: &[u8]) -> Result<()> {
        self.lines += 1;
        self.end += line.len() as u64;
        match Line::parse(line) {
            Ok(Line::Summary(latest)) => self.summary = Some(latest),
            Ok(Line::Other) => {}
            Ok(_) if self.summary.is_none() => return Err(damaged(self.lines)),
            Ok(Line::Text(_)) => {}
            Ok(Line::Update(update)) => self.follow_update(update.get()),
            Ok(Line::Edit(edit)) => {
                let list = self.lists.entry(edit.saved.into_owned()).or_default();
                let list = list.get_or_insert_default();
                list.truncate(edit.keep.unwrap_or(usize::MAX));
                list.extend(edit.add);
            }
            Ok(Line::PromptKey(key)) => self.prompt_keys.push((key.prompt_key, key.message_id)),
            Err(Unreadable::Damaged) => return Err(damaged(self.lines)),
            Err(Unreadable::Newer(format)) => {
                let message = format!("The session is stored in format {format}; update the agent");
                return Err(Error::failed(message));
            }
        }
        Ok(())
    }

    fn follow_update(&mut self, update: &str) {
        // Decoding only likely lines keeps a resume of a long history quick.
        let marks = [r#""status""#, r#""tool_call""#, r#""subagent_update""#];
        if !marks.iter().any(|mark| update.contains(mark)) {
            return;
        }
        let Ok(note) = serde_json::from_str::<v1::SessionNotification>(update) else {
            return;
        };
        self.interrupted.follow(&note);
        if let v1::SessionUpdate::SubagentUpdate(child) = note.update
            && self.announced.insert(child.session_id.clone())
        {
            self.subagents.push((note.session_id, child.session_id));
        }
    }
}

fn damaged(line: u64) -> Error {
    Error::failed(format!(
        "The stored session is damaged at line {line}; repair or delete it"
    ))
}
