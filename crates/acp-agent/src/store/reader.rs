//! Reads a whole session's file: once to check it and collect its state, once more to replay it.
//! Everything here blocks.

use std::fs::File;
use std::io::{BufRead, BufReader};

use acp_types::v1;

use super::failure;
use super::file::LockedFile;
use super::format::{Line, Summary, Unreadable};
use super::journal::{Lists, cannot_save};
use crate::{Error, Result};

/// How much history is in memory at a time during a replay.
const BATCH_BYTES: usize = 256 << 10;

/// What a session's file holds, apart from its history.
pub(super) struct Contents {
    pub(super) summary: Summary,
    pub(super) lists: Lists,
    /// Each subagent's parent and id, parents first.
    pub(super) subagents: Vec<(v1::SessionId, v1::SessionId)>,
    pub(super) end: u64,
}

/// Checks every line, and drops a torn last one. `None` if not even the first was written.
pub(super) fn recover(file: &LockedFile) -> Result<Option<Contents>> {
    let mut reader = file.reader().map_err(cannot_read)?;
    let (mut summary, mut lists, mut subagents) = (None, Lists::new(), Vec::new());
    let (mut line, mut end) = (Vec::new(), 0);
    for number in 1.. {
        if !next_line(&mut reader, &mut line)? {
            break;
        }
        let is_whole = line.ends_with(b"\n");
        match Line::parse(&line) {
            Ok(Line::Summary(latest)) => summary = Some(latest),
            Ok(Line::Other) => {}
            Ok(_) if summary.is_none() => return Err(damaged(number)),
            Ok(Line::Update(update)) => subagents.extend(announcement(update.get())),
            Ok(Line::Edit(edit)) => {
                let list = lists.entry(edit.saved.into_owned()).or_default();
                let list = list.get_or_insert_default();
                list.truncate(edit.keep.unwrap_or(usize::MAX));
                list.extend(edit.add);
            }
            Err(Unreadable::Damaged) if !is_whole => {
                file.truncate(end).map_err(cannot_save)?;
                break;
            }
            Err(Unreadable::Damaged) => return Err(damaged(number)),
            Err(Unreadable::Newer(format)) => {
                let message = format!("The session is stored in format {format}; update the agent");
                return Err(Error::failed(message));
            }
        }
        end += line.len() as u64;
        if !is_whole {
            file.append(end, b"\n").map_err(cannot_save)?;
            end += 1;
            break;
        }
    }
    Ok(summary.map(|summary| Contents {
        summary,
        lists,
        subagents,
        end,
    }))
}

fn announcement(update: &str) -> Option<(v1::SessionId, v1::SessionId)> {
    // Decoding only likely lines keeps a resume of a long history quick.
    if !update.contains("subagent_update") {
        return None;
    }
    let note: v1::SessionNotification = serde_json::from_str(update).ok()?;
    match note.update {
        v1::SessionUpdate::SubagentUpdate(child) => Some((note.session_id, child.session_id)),
        _ => None,
    }
}

/// The updates of a file that [`recover`] has passed.
pub(super) struct History {
    reader: std::io::Take<BufReader<File>>,
}

impl History {
    /// Stops at `end`, since what follows was sent while the session was being opened again.
    pub(super) fn new(file: &LockedFile, end: u64) -> Result<Self> {
        let reader = std::io::Read::take(file.reader().map_err(cannot_read)?, end);
        Ok(Self { reader })
    }

    /// Empty at the end.
    pub(super) fn next_batch(&mut self) -> Result<Vec<v1::SessionNotification>> {
        let (mut batch, mut line, mut bytes) = (Vec::new(), Vec::new(), 0);
        while bytes < BATCH_BYTES && next_line(&mut self.reader, &mut line)? {
            let Ok(Line::Update(update)) = Line::parse(&line) else {
                continue;
            };
            match serde_json::from_str(update.get()) {
                Ok(note) => {
                    batch.push(note);
                    bytes += line.len();
                }
                // No client could read it either, and it must not cost the user the session.
                Err(_) => tracing::warn!("a stored update is not valid and was not replayed"),
            }
        }
        Ok(batch)
    }
}

fn next_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool> {
    line.clear();
    Ok(reader.read_until(b'\n', line).map_err(cannot_read)? > 0)
}

fn damaged(line: u64) -> Error {
    Error::failed(format!(
        "The stored session is damaged at line {line}; repair or delete it"
    ))
}

pub(super) fn cannot_read(error: std::io::Error) -> Error {
    failure("read the stored session", error)
}
