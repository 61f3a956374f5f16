//! Lists sessions, newest first, from the last few KiB of each file. Everything here blocks.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fmt;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use acp_types::v1;
use uuid::Uuid;

use crate::error::lacks_descriptors;
use crate::store::contract::StoreError;
use crate::store::format::{Line, SUMMARY_DISTANCE, Summary};
use crate::unwind::Lock;

const EXTENSION: &str = ".jsonl";
/// How far from either end of a file a summary is looked for.
const SEARCH_BYTES: u64 = 1 << 20;
/// The latest scans are kept, until there are this many or they hold this many sessions.
const KEPT_SCANS: usize = 64;
const KEPT_KEYS: usize = 1 << 20;

/// The name of a session's file. Owners and ids are others' text, so they are hashed and never used
/// as a path.
#[derive(PartialEq)]
pub(super) struct Name {
    owner: Option<Uuid>,
    id: Uuid,
}

impl Name {
    pub(super) fn of(owner: Option<&str>, id: &v1::SessionId) -> Self {
        let (owner, id) = (owner.map(hash), hash(id.as_str()));
        Self { owner, id }
    }

    fn parse(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(EXTENSION)?;
        let (owner, id) = stem
            .split_once('.')
            .map_or((None, stem), |(a, b)| (Some(a), b));
        Some(Self {
            owner: owner.map(Uuid::try_parse).transpose().ok()?,
            id: Uuid::try_parse(id).ok()?,
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(owner) = self.owner {
            write!(f, "{owner}.")?;
        }
        write!(f, "{}{EXTENSION}", self.id)
    }
}

fn hash(text: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes())
}

/// A file's place in the list: when it last changed, in nanoseconds, and the hash of its id.
type Key = (Reverse<u64>, Uuid);

/// One owner's files at one moment, in order.
struct Scan {
    /// A hash of the rest.
    id: u64,
    owner: Option<Uuid>,
    keys: Vec<Key>,
}

/// The scans that walks through the list are using.
///
/// Later pages reuse the first page's scan, so that a walk costs one scan, and a session that is
/// written meanwhile is neither missed nor repeated. If its scan is gone, as after a restart, a walk
/// goes on with every session that it may not have seen, and so may repeat one.
#[derive(Default)]
pub(super) struct Scans(Lock<VecDeque<Arc<Scan>>>);

impl Scans {
    pub(super) fn list(
        &self,
        folder: &Path,
        owner: Option<&str>,
        request: &v1::ListSessionsRequest,
        page_size: usize,
    ) -> Result<v1::ListSessionsResponse, StoreError> {
        let cursor = request.cursor.as_deref().map(Cursor::parse);
        let cursor = cursor
            .map(|it| it.ok_or(StoreError::BadCursor))
            .transpose()?;
        let (scan, start) = self.find(folder, owner.map(hash), cursor)?;
        let wanted = |it: &Summary| {
            it.owner.as_deref() == owner && request.cwd.as_ref().is_none_or(|cwd| *cwd == it.cwd)
        };

        let (mut page, mut last) = (Vec::new(), None);
        for &(time, id) in &scan.keys[start..] {
            let owner = scan.owner;
            let Some(summary) = summary(folder, Name { owner, id })?.filter(wanted) else {
                continue;
            };
            if page.len() == page_size {
                last = page.last().map(|(key, _)| *key);
                break;
            }
            let time_written = UNIX_EPOCH + Duration::from_nanos(time.0);
            let mut info = summary.info();
            info.updated_at = Some(humantime::format_rfc3339_millis(time_written).to_string());
            page.push(((time, id), info));
        }

        let mut response = v1::ListSessionsResponse::new(page.into_iter().map(|(_, info)| info));
        if let Some((Reverse(time), id)) = last {
            let (Reverse(newest), _) = scan.keys[0];
            response.next_cursor = Some(format!("{time}.{id}.{newest}.{}", scan.id));
            self.keep(scan);
        }
        Ok(response)
    }

    /// The scan that a page comes from, and where in it the page starts.
    fn find(
        &self,
        folder: &Path,
        owner: Option<Uuid>,
        cursor: Option<Cursor>,
    ) -> io::Result<(Arc<Scan>, usize)> {
        if let Some(cursor) = &cursor {
            let is_it = |it: &&Arc<Scan>| (it.id, it.owner) == (cursor.scan, owner);
            if let Some(scan) = self.0.lock().iter().find(is_it) {
                let start = scan.keys.partition_point(|key| *key <= cursor.after);
                return Ok((scan.clone(), start));
            }
        }
        let mut keys = scan(folder, owner)?;
        if let Some(cursor) = cursor {
            keys.retain(|key| *key > cursor.after || key.0.0 > cursor.newest);
        }
        let id = BuildHasherDefault::<DefaultHasher>::default().hash_one((owner, &keys));
        Ok((Arc::new(Scan { id, owner, keys }), 0))
    }

    fn keep(&self, scan: Arc<Scan>) {
        let mut scans = self.0.lock();
        scans.retain(|it| it.id != scan.id);
        scans.truncate(KEPT_SCANS - 1);
        let mut keys = scan.keys.len();
        scans.retain(|it| {
            keys += it.keys.len();
            keys <= KEPT_KEYS
        });
        scans.push_front(scan);
    }
}

struct Cursor {
    after: Key,
    /// The time of the first file in the scan.
    newest: u64,
    scan: u64,
}

impl Cursor {
    fn parse(cursor: &str) -> Option<Self> {
        let mut parts = cursor.splitn(4, '.');
        let time = Reverse(parts.next()?.parse().ok()?);
        Some(Self {
            after: (time, Uuid::try_parse(parts.next()?).ok()?),
            newest: parts.next()?.parse().ok()?,
            scan: parts.next()?.parse().ok()?,
        })
    }
}

fn scan(folder: &Path, owner: Option<Uuid>) -> io::Result<Vec<Key>> {
    let key = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        let name = Name::parse(entry.file_name().to_str()?).filter(|it| it.owner == owner)?;
        let metadata = entry.metadata().ok().filter(|it| it.is_file())?;
        let age = metadata.modified().ok()?.duration_since(UNIX_EPOCH);
        let time = u64::try_from(age.unwrap_or_default().as_nanos()).unwrap_or(u64::MAX);
        Some((Reverse(time), name.id))
    };
    let mut keys: Vec<Key> = fs::read_dir(folder)?.filter_map(key).collect();
    keys.sort_unstable();
    Ok(keys)
}

/// `None` for a file that is gone, damaged, or a copy under another name.
fn summary(folder: &Path, name: Name) -> io::Result<Option<Summary>> {
    let summary = match last_summary(&folder.join(name.to_string())) {
        // This is no fault of the file's, so the session must not seem to be gone.
        Err(error) if lacks_descriptors(&error) => return Err(error),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        summary => summary.ok().flatten(),
    };
    let summary = summary.filter(|it| Name::of(it.owner.as_deref(), &it.session_id) == name);
    if summary.is_none() {
        tracing::warn!(file = %name, "a stored session is unreadable and was not listed");
    }
    Ok(summary)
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
