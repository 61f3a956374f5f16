//! Reads a session's records back as updates, a page at a time.

use std::io;

use super::buffer::JOINED_BYTES;
use super::contract::{Lease, StoreError};
use super::format::{self, Line, Text};
use crate::journal::{Page, Position};
use crate::note::Note;

/// A history that reaches past this has its adjacent chunks joined as it is read. That matters for
/// one that was stored a chunk to a line; a short one is replayed as it stands.
const LONG: u64 = 1 << 20;

/// Whole lines from `position` on, or none at the end.
pub(super) async fn read_lines(lease: &dyn Lease, position: u64) -> Result<Vec<u8>, StoreError> {
    let mut lines = lease.read(position).await?;
    let mut searched = 0;
    while !lines.is_empty() {
        if let Some(at) = memchr::memrchr(b'\n', &lines[searched..]) {
            lines.truncate(searched + at + 1);
            break;
        }
        searched = lines.len();
        lines.extend(lease.read(position + searched as u64).await?);
        if lines.len() == searched {
            return Err(cut_short());
        }
    }
    Ok(lines)
}

pub(super) async fn read(
    lease: &dyn Lease,
    from: Position,
    to: Position,
) -> Result<Page, StoreError> {
    let lines = read_lines(lease, from.0).await?;
    match lines.is_empty() && from < to {
        true => Err(cut_short()),
        false => Ok(page(&lines, from, to)),
    }
}

fn cut_short() -> StoreError {
    io::Error::new(io::ErrorKind::UnexpectedEof, "its end is missing").into()
}

/// The updates in `lines`, which begin at `from`, as far as `to`.
pub(super) fn page(lines: &[u8], from: Position, to: Position) -> Page {
    let (mut entries, mut next) = (Vec::new(), from);
    let mut joined: Option<Text<'_>> = None;
    let note = |text: Text<'_>| Note::new(text.into_note());
    for line in format::lines(lines) {
        if next >= to {
            break;
        }
        next.0 += line.len() as u64;
        match Line::parse(line) {
            Ok(Line::Text(chunk)) => match &mut joined {
                Some(joined)
                    if to.0 > LONG
                        && joined.text.len() + chunk.text.len() <= JOINED_BYTES
                        && joined.is_continued_by(&chunk) =>
                {
                    joined.text.to_mut().push_str(&chunk.text);
                }
                _ => entries.extend(joined.replace(chunk).map(note)),
            },
            Ok(Line::Update(update)) => {
                entries.extend(joined.take().map(note));
                match serde_json::from_str(update.get()) {
                    Ok(note) => entries.push(Note::new(note)),
                    // No client could read it either, and it must not cost the user the session.
                    Err(_) => tracing::warn!("a stored update is not valid and was not replayed"),
                }
            }
            _ => {}
        }
    }
    entries.extend(joined.map(note));
    Page { entries, next }
}
