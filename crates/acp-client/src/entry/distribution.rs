//! The ways in which an agent of the registry is published: as a package, or as an archive.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::saved::{self, must_be};
use super::{AgentEntry, EntryError};

/// An agent's archive for this platform. The app downloads, checks and unpacks it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegistryBinary {
    /// The URL of a `.zip`, `.tar.gz`, `.tgz`, `.tar.bz2` or `.tbz2`. Any other is the program
    /// itself, to be saved as `command`.
    pub archive: String,
    /// Its SHA-256 in lower-case hex, if the publisher gave one.
    pub sha256: Option<String>,
    /// The program, relative to the unpacked folder. It has no `..`.
    pub command: PathBuf,
    rest: AgentEntry,
}

impl RegistryBinary {
    /// The entry that runs the program, once the archive is unpacked in `folder`.
    pub fn entry(&self, folder: impl AsRef<Path>) -> AgentEntry {
        // The agent is started elsewhere, and a bare name would be looked for on `PATH`.
        let program = folder.as_ref().join(&self.command);
        let program = std::path::absolute(&program).unwrap_or(program);
        let mut entry = self.rest.clone();
        entry.command = program.to_string_lossy().into();
        entry
    }
}

/// This platform, as the registry spells it.
pub(super) fn platform() -> String {
    format!("{}-{ARCH}", if OS == "macos" { "darwin" } else { OS })
}

pub(super) fn binary(ways: &Value, base: AgentEntry) -> Result<Option<RegistryBinary>, EntryError> {
    let target = &ways["binary"][platform()];
    if target.is_null() {
        return Ok(None);
    }
    let text = |key: &str| target[key].as_str().map(str::trim);
    let archive =
        text("archive").filter(|it| it.starts_with("https://") || it.starts_with("http://"));
    let archive = archive.ok_or_else(|| must_be("archive", "an HTTP or HTTPS address"))?;
    let is_digest = |it: &str| it.len() == 64 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !target["sha256"].is_null() && !text("sha256").is_some_and(is_digest) {
        return Err(must_be("sha256", "64 hex digits"));
    }
    let command = text("cmd").and_then(inside_archive);
    Ok(Some(RegistryBinary {
        archive: archive.into(),
        sha256: text("sha256").map(str::to_lowercase),
        command: command.ok_or_else(|| must_be("cmd", "a path inside the archive"))?,
        rest: saved::add_args_and_env(base, target)?,
    }))
}

fn inside_archive(path: &str) -> Option<PathBuf> {
    let parts = || {
        path.split(['/', '\\'])
            .filter(|part| !["", "."].contains(part))
    };
    let leaves =
        path.starts_with(['/', '\\']) || path.contains(':') || parts().any(|it| it == "..");
    (!leaves && parts().next().is_some()).then(|| parts().collect())
}

pub(super) fn package(
    ways: &Value,
    version: &str,
    base: AgentEntry,
) -> Result<Option<AgentEntry>, EntryError> {
    let Some(runner) = ["npx", "uvx"].into_iter().find(|it| !ways[it].is_null()) else {
        return Ok(None);
    };
    let package = ways[runner]["package"].as_str();
    let package = package.and_then(|package| pinned(package.trim(), version, runner));
    let package = package.ok_or_else(|| must_be("package", "a package's name and version"))?;
    let mut entry = base.args((runner == "npx").then_some("-y")).args([package]);
    entry.command = runner.into();
    saved::add_args_and_env(entry, &ways[runner]).map(Some)
}

/// `package` with an exact version: its own, or else the agent's. `None` for an option, a path, a
/// repository or a URL, all of which the runner would take too.
fn pinned(package: &str, version: &str, runner: &str) -> Option<String> {
    let cut = package
        .char_indices()
        .skip(1)
        .find(|(_, c)| "@=<>~^! ".contains(*c));
    let (name, wanted) = package.split_at(cut.map_or(package.len(), |(at, _)| at));
    let is_valid = match (runner, name.strip_prefix('@')) {
        ("npx", Some(scoped)) => scoped
            .split_once('/')
            .is_some_and(|(scope, name)| is_name(scope, "") && is_name(name, "")),
        ("npx", None) => is_name(name, ""),
        // With extras, as in `name[acp]`.
        _ => is_name(name, "[,]"),
    };
    let is_exact = |it: &&str| {
        let is_number = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
        let parts = if runner == "npx" { 3 } else { 1 };
        is_name(it, "+") && it.split('.').take_while(|part| is_number(part)).count() >= parts
    };
    let own = wanted
        .strip_prefix('@')
        .or(wanted.strip_prefix("==").filter(|_| runner == "uvx"));
    match own.filter(is_exact) {
        _ if !is_valid || wanted.contains([':', '/']) => None,
        Some(_) => Some(package.into()),
        None => Some(version)
            .filter(is_exact)
            .map(|version| format!("{name}@{version}")),
    }
}

/// Whether `text` starts with a letter or a digit, and goes on with those, `._-` and `extra`.
pub(super) fn is_name(text: &str, extra: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || extra.contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed)
}
