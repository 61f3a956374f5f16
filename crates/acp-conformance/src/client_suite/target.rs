//! The client's command, and the folders that one run of it gets.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

use super::stand_in::VARIABLE;
use crate::{Error, Result};

const AGENT: &str = "{agent}";
const AGENT_LINE: &str = "{agent-line}";
const CWD: &str = "{cwd}";

pub(super) struct Target {
    words: Vec<String>,
    environment: Vec<(String, String)>,
    /// Where the client is started, if not in the run's project folder.
    directory: Option<PathBuf>,
    /// This program, which is also every stand-in.
    pub(super) harness: String,
}

impl Target {
    pub(super) fn new(
        words: &[String],
        environment: Vec<(String, String)>,
        directory: Option<PathBuf>,
    ) -> Result<Self> {
        if words
            .iter()
            .any(|word| word != AGENT && word.contains(AGENT))
        {
            return Err(Error::usage(format!(
                "{AGENT} becomes several words, so it must stand alone. Inside a word, write {AGENT_LINE}"
            )));
        }
        if !words
            .iter()
            .any(|word| word == AGENT || word.contains(AGENT_LINE))
        {
            return Err(Error::usage(format!(
                "the command does not say where the client takes its agent. Write {AGENT} there, or {AGENT_LINE} if it takes one string"
            )));
        }
        let harness = env::current_exe()
            .map_err(|error| Error::io("cannot find this program's own path", error))?;
        let in_place = directory.is_some();
        let words =
            words
                .iter()
                .enumerate()
                .map(|(index, word)| match anchored(word, index == 0) {
                    Some(path) if index == 0 || !in_place => path,
                    _ => word.clone(),
                });
        Ok(Self {
            words: words.collect(),
            environment,
            directory,
            harness: harness.to_string_lossy().into_owned(),
        })
    }

    /// The arguments with which this program is a stand-in of the run in `place`.
    pub(super) fn stand_in(&self, place: &Place) -> Vec<String> {
        vec![
            "stand-in".into(),
            place.link().to_string_lossy().into_owned(),
        ]
    }

    pub(super) fn command(&self, place: &Place) -> io::Result<Command> {
        let agent = [vec![self.harness.clone()], self.stand_in(place)].concat();
        let line = shlex::try_join(agent.iter().map(String::as_str)).map_err(io::Error::other)?;
        let project = place.project();
        let mut words = self.words.iter().flat_map(|word| match word.as_str() {
            AGENT => agent.clone(),
            _ => vec![
                word.replace(AGENT_LINE, &line)
                    .replace(CWD, &project.to_string_lossy()),
            ],
        });
        let mut command = acp_client::AgentEntry::new(words.next().unwrap_or_default())
            .args(words)
            .to_command()?;
        let directory = self.directory.as_ref().unwrap_or(&project);
        command
            .current_dir(directory)
            .env("PWD", std::path::absolute(directory)?);
        command
            .env(VARIABLE, "inherited")
            .envs(self.environment.iter().cloned());
        Ok(command)
    }
}

/// The client starts in a temporary folder, so a file that its command names relative to ours,
/// as in `python3 client.py`, is given in full. A bare program name is left to `PATH`.
fn anchored(word: &str, is_program: bool) -> Option<String> {
    let path = Path::new(word);
    let looks_like_file =
        path.components().count() > 1 || !is_program && path.extension().is_some();
    let absolute = std::path::absolute(path)
        .ok()
        .filter(|_| looks_like_file && path.exists())?;
    absolute.into_os_string().into_string().ok()
}

/// A temporary folder that holds the client's project, a folder outside of it, and the link.
pub(super) struct Place(TempDir);

impl Place {
    pub(super) fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let place = Self(builder.prefix("acp-conformance-").tempdir()?);
        if place.0.path().to_str().is_none() {
            return Err(io::Error::other(
                "the path of the temporary folder is not UTF-8, so it cannot go into JSON",
            ));
        }
        fs::create_dir(place.project())?;
        fs::create_dir(place.outside())?;
        Ok(place)
    }

    pub(super) fn project(&self) -> PathBuf {
        self.0.path().join("project")
    }

    pub(super) fn outside(&self) -> PathBuf {
        self.0.path().join("outside")
    }

    pub(super) fn link(&self) -> PathBuf {
        self.0.path().join("link")
    }
}
