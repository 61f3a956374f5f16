//! Makes a fixture safe to send, and fits it to the live session.
//!
//! Whatever a fixture says, its paths end up in the scratch folder, its URLs at the harness's own
//! listener, and its command is this program printing its version. Only strings change, so an
//! invalid fixture stays invalid.

use std::path::PathBuf;

use serde_json::Value;

use super::subagents::CHILD;
use crate::client_suite::persona::MODE;
use crate::client_suite::run::Run;
use crate::client_suite::stand_in::VARIABLE;
use crate::client_suite::suite::Attempt;

/// How many lines the file has that fixtures read.
pub(super) const FILE_LINES: u64 = 1_000;

pub(super) struct Filling {
    session: String,
    folder: PathBuf,
    file: PathBuf,
    url: String,
    harness: String,
    /// Names that belong to the fixture at hand.
    pub(super) terminal: String,
    pub(super) tool_call: String,
    pub(super) serial: usize,
}

impl Filling {
    /// Also puts the file back as it was, in case a fixture has written to it.
    pub(super) fn new(run: &mut Run) -> Attempt<Self> {
        let file = run.scratch_file("notes.txt", &"a line\n".repeat(FILE_LINES as usize))?;
        let folder = run.scratch()?;
        Ok(Self::at(run, folder, file))
    }

    /// For results that are sent before there is a session.
    pub(super) fn early(run: &Run) -> Self {
        Self::at(
            run,
            run.place.project(),
            run.place.project().join("notes.txt"),
        )
    }

    fn at(run: &Run, folder: PathBuf, file: PathBuf) -> Self {
        Self {
            session: run.session.as_str().unwrap_or_default().into(),
            folder,
            file,
            url: run.board.url("fixture"),
            harness: run.settings.target.harness.clone(),
            terminal: String::new(),
            tool_call: String::new(),
            serial: run.lines.len(),
        }
    }

    pub(super) fn fill(&self, value: &mut Value) {
        self.visit("", "", value);
    }

    /// Unlike the filling for agents, this one also enters `_meta`: clients act on what is there.
    fn visit(&self, owner: &str, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.string(owner, key, text),
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.visit(owner, key, item)),
            Value::Object(members) => {
                // As a map, `env` has its names for keys.
                if key == "env" && !members.contains_key("name") && !members.contains_key("value") {
                    *members = std::mem::take(members)
                        .into_iter()
                        .map(|(_, value)| (VARIABLE.into(), value))
                        .collect();
                }
                members
                    .iter_mut()
                    .for_each(|(name, member)| self.visit(key, name, member));
            }
            _ => {}
        }
    }

    fn string(&self, owner: &str, key: &str, text: &str) -> String {
        match (owner, key) {
            ("", "sessionId") | (_, "senderSessionId") => self.session.clone(),
            (_, "sessionId" | "recipientSessionId") => CHILD.into(),
            (_, "terminalId") => self.terminal.clone(),
            (_, "toolCallId") => self.tool_call.clone(),
            (_, "elicitationId" | "compactionId" | "messageId") => {
                format!("{text}-{}", self.serial)
            }
            ("update", "currentModeId") => MODE.into(),
            (_, "path") => self.file.to_string_lossy().into(),
            (_, "cwd" | "additionalDirectories") => self.folder.to_string_lossy().into(),
            (_, "url" | "uri") => self.url.clone(),
            (_, "command") => self.harness.clone(),
            (_, "args") => "--version".into(),
            ("env", "name") | (_, "env") => VARIABLE.into(),
            _ => self.without_urls(text),
        }
    }

    /// Replaces each URL in a text, such as the target of a Markdown image.
    fn without_urls(&self, text: &str) -> String {
        let is_edge =
            |character: char| character.is_whitespace() || "()<>[]\"'`".contains(character);
        let words =
            text.split_inclusive(is_edge)
                .map(|piece| match piece.trim_end_matches(is_edge) {
                    word if word.contains("://") || word.starts_with("www.") => {
                        format!("{}{}", self.url, &piece[word.len()..])
                    }
                    _ => piece.into(),
                });
        words.collect()
    }
}
