//! Lists sessions, newest first, from the last few KiB of each file. Everything here blocks.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use acp_types::v1;
use uuid::Uuid;

use super::format::{Line, Summary};
use super::journal::SUMMARY_DISTANCE;
use super::{FileStore, failure};
use crate::error::lacks_descriptors;
use crate::{Error, Result};

/// How far from either end of a file a summary is looked for.
const SEARCH_BYTES: u64 = 1 << 20;

/// A file's place in the list: when it last changed, in nanoseconds, and its name.
pub(super) type Key = (Reverse<u64>, Uuid);

impl FileStore {
    pub(super) fn list(
        &self,
        request: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse> {
        let after = request.cursor.as_deref().map(parse_cursor).transpose()?;
        let keys = self.keys(after.is_none())?;
        let start = after.map_or(0, |after| keys.partition_point(|key| *key <= after));
        let (mut page, mut last) = (Vec::new(), None);
        for key in &keys[start..] {
            let wanted = |it: &Summary| request.cwd.as_ref().is_none_or(|cwd| *cwd == it.cwd);
            let Some(summary) = self.summary(key.1)?.filter(wanted) else {
                continue;
            };
            if page.len() == self.page_size {
                last = page.last().map(|(key, _)| *key);
                break;
            }
            page.push((*key, info(key, summary)));
        }

        let mut response = v1::ListSessionsResponse::new(page.into_iter().map(|(_, info)| info));
        response.next_cursor = last.map(|(Reverse(time), name)| format!("{time}.{name}"));
        Ok(response)
    }

    /// Later pages reuse the first page's scan, so that a walk costs one scan, and a session that
    /// is written meanwhile is neither missed nor repeated.
    fn keys(&self, afresh: bool) -> Result<Arc<[Key]>> {
        if let Some(keys) = self.last_scan.lock().clone().filter(|_| !afresh) {
            return Ok(keys);
        }
        let keys = scan(&self.folder.path).map_err(|error| failure("list the sessions", error))?;
        *self.last_scan.lock() = Some(keys.clone());
        Ok(keys)
    }

    /// `None` for a file that is gone, damaged, or a copy under another name.
    fn summary(&self, name: Uuid) -> Result<Option<Summary>> {
        let summary = match last_summary(&self.path_of(name)) {
            // This is no fault of the file's, so the session must not seem to be gone.
            Err(error) if lacks_descriptors(&error) => return Err(error.into()),
            summary => summary.ok().flatten(),
        };
        let summary = summary.filter(|summary| super::name_of(&summary.session_id) == name);
        if summary.is_none() {
            tracing::warn!(file = %name, "a stored session is unreadable and was not listed");
        }
        Ok(summary)
    }
}

fn scan(folder: &Path) -> io::Result<Arc<[Key]>> {
    let key = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        let name = entry.file_name();
        let name = name.to_str()?.strip_suffix(super::EXTENSION)?;
        let metadata = entry.metadata().ok().filter(|it| it.is_file())?;
        let age = metadata.modified().ok()?.duration_since(UNIX_EPOCH);
        let time = u64::try_from(age.unwrap_or_default().as_nanos()).unwrap_or(u64::MAX);
        Some((Reverse(time), Uuid::try_parse(name).ok()?))
    };
    let mut keys: Vec<Key> = fs::read_dir(folder)?.filter_map(key).collect();
    keys.sort_unstable();
    Ok(keys.into())
}

fn last_summary(path: &Path) -> io::Result<Option<Summary>> {
    let as_summary = |line: &[u8]| match Line::parse(line) {
        Ok(Line::Summary(summary)) => Some(summary),
        _ => None,
    };
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    for window in [2 * SUMMARY_DISTANCE as u64, SEARCH_BYTES] {
        let mut tail = Vec::with_capacity(window.min(size) as usize);
        file.seek(SeekFrom::Start(size.saturating_sub(window)))?;
        file.by_ref().take(window).read_to_end(&mut tail)?;
        let found = tail.rsplit(|byte| *byte == b'\n').find_map(as_summary);
        if found.is_some() || size <= window {
            return Ok(found);
        }
    }
    // A huge line was torn. The first summary is older, and still names the session.
    let mut first = Vec::new();
    file.rewind()?;
    BufReader::new(file.take(SEARCH_BYTES)).read_until(b'\n', &mut first)?;
    Ok(as_summary(&first))
}

fn info((Reverse(time), _): &Key, summary: Summary) -> v1::SessionInfo {
    let time = UNIX_EPOCH + Duration::from_nanos(*time);
    let mut info = v1::SessionInfo::new(summary.session_id, summary.cwd);
    info.additional_directories = summary.additional_directories;
    info.title = summary.title;
    info.updated_at = Some(humantime::format_rfc3339_millis(time).to_string());
    info
}

fn parse_cursor(cursor: &str) -> Result<Key> {
    let key = cursor
        .split_once('.')
        .and_then(|(time, name)| Some((Reverse(time.parse().ok()?), Uuid::try_parse(name).ok()?)));
    key.ok_or_else(|| Error::invalid_params("`cursor` is not one that this agent gave out"))
}
