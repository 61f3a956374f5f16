//! The lines of a session's file. The format is documented on [`FileStore`](super::FileStore).

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use acp_types::v1;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(super) const VERSION: u32 = 1;

/// All that listing needs. It is the first line, and is repeated near the end of the file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    pub(super) format: u32,
    pub(super) session_id: v1::SessionId,
    pub(super) cwd: PathBuf,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) additional_directories: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) title: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) options: BTreeMap<String, Setting>,
}

/// The value of an option.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Setting {
    Boolean(bool),
    Select(String),
}

/// A change to one of the agent's own lists.
#[derive(Serialize, Deserialize)]
pub(super) struct Edit<'a> {
    pub(super) saved: Cow<'a, str>,
    /// How many of the earlier values stay, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) keep: Option<usize>,
    pub(super) add: Vec<Box<RawValue>>,
}

pub(super) enum Line<'a> {
    Summary(Summary),
    /// The params of a `session/update`.
    Update(&'a RawValue),
    Edit(Edit<'a>),
    /// A blank line, or a kind that a later release added.
    Other,
}

pub(super) enum Unreadable {
    Damaged,
    Newer(u32),
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Kind<'a> {
            format: Option<u32>,
            #[serde(borrow)]
            sent: Option<&'a RawValue>,
            saved: Option<serde::de::IgnoredAny>,
        }
        fn read<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, Unreadable> {
            serde_json::from_slice(line).map_err(|_| Unreadable::Damaged)
        }

        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if line.trim_ascii().is_empty() {
            return Ok(Self::Other);
        }
        let kind: Kind<'a> = read(line)?;
        match (kind.format, kind.sent, kind.saved) {
            (Some(VERSION), ..) => read(line).map(Self::Summary),
            (Some(other), ..) => Err(Unreadable::Newer(other)),
            (_, Some(update), _) => Ok(Self::Update(update)),
            (_, _, Some(_)) => read(line).map(Self::Edit),
            _ => Ok(Self::Other),
        }
    }
}

pub(super) fn write_update(buffer: &mut Vec<u8>, update: &RawValue) {
    buffer.extend_from_slice(br#"{"sent":"#);
    buffer.extend_from_slice(update.get().as_bytes());
    buffer.extend_from_slice(b"}\n");
}

pub(super) fn write(buffer: &mut Vec<u8>, line: &impl Serialize) -> serde_json::Result<()> {
    let mut line = serde_json::to_vec(line)?;
    // Raw JSON among the agent's values may span lines, where a break can only be white space.
    line.retain(|byte| *byte != b'\n');
    buffer.append(&mut line);
    buffer.push(b'\n');
    Ok(())
}
