//! What a tool call would do, as far as the agent has said.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use acp_types::v1::{self, ToolKind};
use serde_json::Value;

use super::line;
use crate::local::folders::{MAX_PATH_BYTES, real_path};

/// Each costs look-ups on the disk. A call that has more is not judged by its paths.
const MAX_PATHS: usize = 1024;

pub(super) const KINDS: [ToolKind; 10] = [
    ToolKind::Read,
    ToolKind::Edit,
    ToolKind::Delete,
    ToolKind::Move,
    ToolKind::Search,
    ToolKind::Execute,
    ToolKind::Think,
    ToolKind::Fetch,
    ToolKind::SwitchMode,
    ToolKind::Other,
];

pub(super) struct Call {
    /// The session's.
    pub(super) folder: PathBuf,
    pub(super) kind: Option<ToolKind>,
    pub(super) command: Command,
    /// Never empty.
    pub(super) places: Vec<Place>,
}

pub(super) enum Command {
    None,
    Opaque,
    Plain {
        /// The shell and flags that the words were given to, if any.
        shell: Vec<String>,
        words: Vec<String>,
    },
}

pub(super) enum Place {
    /// The call touches no file.
    None,
    Unknown,
    /// Where a command starts. That alone does not touch what lies below.
    Start(Resolved),
    Touched(Resolved),
}

pub(super) struct Resolved {
    /// With each `..` taken at its word.
    pub(super) spelt: PathBuf,
    /// With links followed.
    pub(super) real: PathBuf,
}

impl Resolved {
    /// `folder` is the session's, and `start` is where a relative `path` starts.
    pub(super) fn new(folder: &Path, start: &Path, path: &Path) -> Option<Self> {
        let path = match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), home) => home?.join(rest),
            (Err(_), _) => start.join(path),
        };
        if path.as_os_str().len() > MAX_PATH_BYTES || !path.has_root() {
            return None;
        }
        let mut spelt = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(spelt.pop()),
                _ => spelt.push(part),
            }
        }
        let real = real_path(&path, &[folder.into()])?;
        Some(Self { spelt, real })
    }
}

impl Call {
    pub(super) fn read(
        folder: &Path,
        asked: &v1::ToolCallUpdate,
        known: Option<&v1::ToolCall>,
        command_from_title: bool,
    ) -> Self {
        let kind = asked.kind.as_ref().or(known.map(|call| &call.kind));
        let kind = kind.filter(|kind| KINDS.contains(kind)).cloned();
        let input = asked.raw_input.as_ref();
        let input = input.or_else(|| known?.raw_input.as_ref());
        let input = input.unwrap_or(&Value::Null);

        let title = asked.title.as_ref().or(known.map(|call| &call.title));
        let command = match (stated_command(input), &kind, title) {
            (Some(words), _, _) => Command::new(words),
            (None, Some(ToolKind::Execute), Some(title)) if command_from_title => {
                Command::new(line::words(title))
            }
            (None, Some(ToolKind::Execute) | None, _) => Command::Opaque,
            (None, _, _) => Command::None,
        };

        // A later list replaces an earlier one on the screen, but both say what may be touched.
        let locations = asked
            .locations
            .iter()
            .chain(known.map(|call| &call.locations));
        let content = asked.content.iter().chain(known.map(|call| &call.content));
        let mut paths: BTreeSet<&Path> = locations.flatten().map(|it| &*it.path).collect();
        paths.extend(content.flatten().filter_map(|item| match item {
            v1::ToolCallContent::Diff(diff) => Some(&*diff.path),
            _ => None,
        }));
        paths.extend(paths_under(input, names_a_path));
        if let Command::Plain { words, .. } = &command {
            let named = words.iter().skip(1).map(|word| path_in_argument(word));
            paths.extend(named.filter(|path| *path != Path::new("")));
        }

        let start = paths_under(input, names_a_start).next();
        let start = start.unwrap_or(Path::new("."));
        let base = Resolved::new(folder, folder, start);
        let touched = |path: &&Path| {
            let found = Resolved::new(folder, &folder.join(start), path);
            // A URL is no file below the folder, and `~` would not be expanded in `start`.
            let is_elsewhere = path.starts_with("file:") || start.starts_with("~");
            found
                .filter(|_| !is_elsewhere)
                .map_or(Place::Unknown, Place::Touched)
        };
        let mut places: Vec<_> = paths.iter().take(MAX_PATHS).map(touched).collect();
        if paths.len() > MAX_PATHS {
            places.push(Place::Unknown);
        }
        match (&command, &kind) {
            (Command::Plain { .. }, _) => places.push(base.map_or(Place::Unknown, Place::Start)),
            (Command::Opaque, _) => places.push(Place::Unknown),
            _ if !places.is_empty() => {}
            (_, Some(ToolKind::Fetch | ToolKind::SwitchMode | ToolKind::Think)) => {
                places.push(Place::None);
            }
            _ => places.push(Place::Unknown),
        }
        Self {
            folder: folder.into(),
            kind,
            command,
            places,
        }
    }
}

impl Command {
    fn new(words: Option<Vec<String>>) -> Self {
        let plain = |shell, words| Self::Plain { shell, words };
        let Some(words) = words.filter(|words| !words.is_empty()) else {
            return Self::Opaque;
        };
        match line::given_to_shell(&words).map(line::words) {
            None => plain(Vec::new(), words),
            Some(Some(inner)) => plain(words[..2].to_vec(), inner),
            Some(None) => Self::Opaque,
        }
    }
}

/// `Some(None)` is a command that cannot be read. It is a line or a list of words, perhaps with
/// `args` beside it.
fn stated_command(input: &Value) -> Option<Option<Vec<String>>> {
    let field = |name: &str| input.get(name).filter(|value| !value.is_null());
    let list = |value: &Value| serde::Deserialize::deserialize(value).ok();
    let command = field("command").or(field("cmd"))?;
    let read = || {
        let mut words: Vec<String> = match command {
            Value::String(text) => line::words(text)?,
            other => list(other)?,
        };
        let args = field("args").map_or(Some(Vec::new()), list)?;
        // Some agents join these to the command unquoted, for a shell.
        if line::given_to_shell(&[words.as_slice(), &args].concat()).is_none() {
            line::words(&format!("program {}", args.join(" ")))?;
        }
        words.extend(args);
        // A variable such as `PATH` or `LD_PRELOAD` decides what the words run.
        let is_empty = |env: &Value| *env == serde_json::json!({}) || *env == serde_json::json!([]);
        field("env").is_none_or(is_empty).then_some(words)
    };
    Some(read())
}

/// The strings under those keys of `input` that `wanted` picks, by their name in lower case.
fn paths_under(input: &Value, wanted: fn(&str) -> bool) -> impl Iterator<Item = &Path> {
    let fields = input.as_object().into_iter().flatten();
    fields
        .filter(move |(key, _)| wanted(&key.to_lowercase()))
        .flat_map(|(_, value)| {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
        })
        .filter_map(|value| value.as_str().map(Path::new))
}

fn names_a_path(key: &str) -> bool {
    key.ends_with("path")
        || key.ends_with("paths")
        || ["file", "files", "dir", "directory", "source", "destination"].contains(&key)
}

fn names_a_start(key: &str) -> bool {
    ["cwd", "workdir", "working_directory"].contains(&key)
}

/// The part of an argument that a program could open, as in `--out=FILE` and `-oFILE`.
fn path_in_argument(word: &str) -> &Path {
    Path::new(match word.split_once('=') {
        Some((name, value)) if !name.contains('/') => value,
        _ if word.starts_with('-') && !word.starts_with("--") => word.get(2..).unwrap_or(word),
        _ => word,
    })
}
