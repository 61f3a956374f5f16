//! The temporary folder in which the agent's sessions work.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use base64::Engine;
use tempfile::TempDir;

use crate::fixtures::PNG;

pub(super) const NOTES: &str = "first line\nsecond line\n";

pub(super) struct Workspace {
    /// Without symbolic links, so that an agent that resolves paths reports the same ones.
    root: PathBuf,
    _folder: TempDir,
}

impl Workspace {
    pub(super) fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("acp-conformance-")
            .tempdir()?;
        // The canonical form of a Windows path starts with `\\?\`, which many programs refuse.
        let root = match cfg!(windows) {
            true => std::path::absolute(folder.path())?,
            false => folder.path().canonicalize()?,
        };
        let workspace = Self {
            root,
            _folder: folder,
        };
        for path in [
            workspace.project(),
            workspace.library(),
            workspace.unused(),
            workspace.nested(),
        ] {
            fs::create_dir(path)?;
        }
        let picture = base64::engine::general_purpose::STANDARD.decode(PNG);
        fs::write(
            workspace.project().join("picture.png"),
            picture.map_err(io::Error::other)?,
        )?;
        fs::write(workspace.notes(), NOTES)?;
        Ok(workspace)
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// The working directory of every session.
    pub(super) fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    /// A folder within the project.
    pub(super) fn nested(&self) -> PathBuf {
        self.project().join("nested")
    }

    /// An additional directory.
    pub(super) fn library(&self) -> PathBuf {
        self.root.join("library")
    }

    /// A folder that no session has.
    pub(super) fn unused(&self) -> PathBuf {
        self.root.join("unused")
    }

    /// A text file that holds [`NOTES`].
    pub(super) fn notes(&self) -> PathBuf {
        self.project().join("notes.txt")
    }

    /// The names in the project folder, apart from hidden ones, where agents keep their own state.
    pub(super) fn listing(&self) -> Vec<String> {
        let entries = fs::read_dir(self.project()).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| !name.starts_with('.')).collect()
    }

    /// Removes the files that the agent's tools have made.
    pub(super) fn reset(&self) {
        for name in self
            .listing()
            .iter()
            .filter(|name| !["notes.txt", "picture.png"].contains(&name.as_str()))
        {
            let _ = fs::remove_file(self.project().join(name));
        }
    }

    /// The `file:` URI of a file in the project folder.
    pub(super) fn uri(&self, name: &str) -> String {
        let path = text(&self.project().join(name)).replace('\\', "/");
        let escaped = path.bytes().map(|byte| match byte {
            _ if byte.is_ascii_alphanumeric() || b"/:-._~".contains(&byte) => {
                char::from(byte).into()
            }
            _ => format!("%{byte:02X}"),
        });
        format!(
            "file:///{}",
            escaped.collect::<String>().trim_start_matches('/')
        )
    }
}

/// A path as it goes on the wire.
pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
