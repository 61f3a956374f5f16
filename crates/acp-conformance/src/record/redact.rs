//! Takes secrets out of a line on its way to the transcript.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use serde_json::value::RawValue;

use super::blank::{self, Blanker, TRACE_KEYS};
use super::splice::{self, Edit, splice};
use crate::Side;
use crate::transcript::REDACTED;

/// How many secrets are watched for in later lines; the oldest is forgotten first.
const MAX_WATCHED: usize = 256;

/// What is left out of a transcript.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Nothing,
    Secrets,
    /// Secrets, conversation text and file contents.
    Conversation,
}

pub(super) struct Redactor {
    level: Level,
    watched: VecDeque<String>,
    /// The method of each open request, by asker and id: it decides what the answer may hold.
    open: HashMap<(Side, String), String>,
    blanker: Blanker,
}

impl Redactor {
    pub(super) fn new(level: Level) -> Self {
        Self {
            level,
            watched: VecDeque::new(),
            open: HashMap::new(),
            blanker: Blanker::default(),
        }
    }

    pub(super) fn line<'a>(&mut self, from: Side, line: &'a [u8]) -> Cow<'a, [u8]> {
        if self.level == Level::Nothing {
            return Cow::Borrowed(line);
        }
        let text = String::from_utf8_lossy(line);
        let redacted = match serde_json::from_str::<&RawValue>(&text) {
            Ok(json) => self.json(from, json),
            Err(_) => self.noise(from, &text),
        };
        if redacted.trim() == text.trim() {
            return Cow::Borrowed(line);
        }
        let mut redacted = redacted.into_owned().into_bytes();
        if matches!(text, Cow::Owned(_)) {
            // A line that was not UTF-8 has to stay so, or its fault would go with its secret.
            redacted.push(0xFF);
        }
        Cow::Owned(redacted)
    }

    fn json<'a>(&mut self, from: Side, json: &'a RawValue) -> Cow<'a, str> {
        // One level down in a batch, each element is a message of its own.
        splice(json, |_, value| {
            if value.get().starts_with('[') {
                return Edit::Enter;
            }
            match self.message(from, value) {
                Cow::Borrowed(_) => Edit::Keep,
                Cow::Owned(message) => Edit::Replace(message),
            }
        })
    }

    fn message<'a>(&mut self, from: Side, message: &'a RawValue) -> Cow<'a, str> {
        let method = self.method(from, message);
        let blanking = self.level == Level::Conversation;
        // Updates are the bulk of all traffic, and have no place of their own for a secret.
        if method == "session/update" && !blanking && self.watched.is_empty() {
            return Cow::Borrowed(message.get());
        }
        splice(message, |keys, value| {
            let text = splice::text(value);
            if let Some(secret) = text.as_ref().filter(|_| is_secret(&method, keys)) {
                self.watch(secret);
                return Edit::string(REDACTED);
            }
            if blanking {
                return self.blanker.edit(
                    &method,
                    keys,
                    value,
                    text.as_deref().map(|text| self.scrub(text)),
                );
            }
            match text.as_deref().map(|text| self.scrub(text)) {
                Some(Cow::Owned(scrubbed)) if !blank::is_structure(&method, keys) => {
                    Edit::string(&scrubbed)
                }
                Some(_) => Edit::Keep,
                None => Edit::Enter,
            }
        })
    }

    /// The method that a message calls or answers; empty if that is not known.
    fn method(&mut self, from: Side, message: &RawValue) -> String {
        let id = splice::member(message, "id")
            .map(|id| splice::text(id).unwrap_or_else(|| id.get().into()));
        match (splice::member(message, "method").and_then(splice::text), id) {
            (Some(method), Some(id)) => {
                self.open.insert((from, id), method.clone());
                method
            }
            (Some(method), None) => method,
            (None, id) => id
                .and_then(|id| self.open.remove(&(from.other(), id)))
                .unwrap_or_default(),
        }
    }

    /// A line that is no JSON has no keys to go by. It may be a piece of a message that was
    /// pretty-printed or glued to something, so a client's is cut where its first value begins.
    fn noise<'a>(&self, from: Side, text: &'a str) -> Cow<'a, str> {
        if self.level == Level::Conversation && text.contains(char::is_alphanumeric) {
            return Cow::Borrowed(REDACTED);
        }
        match text
            .split_once(':')
            .filter(|(head, tail)| from == Side::Client && head.contains('"') && tail.contains('"'))
        {
            Some((head, _)) => Cow::Owned(format!("{}: \"{REDACTED}\"", self.scrub(head))),
            None => self.scrub(text),
        }
    }

    /// Remembers a secret, since agents repeat their input in errors and logs. Short words and
    /// paths are let go: `production` or a home folder would be struck from the whole conversation.
    fn watch(&mut self, value: &str) {
        // The token of `Bearer TOKEN` also travels alone.
        let secret = value.rsplit(' ').next().unwrap_or(value);
        let unlike_a_word =
            secret.len() >= 16 || secret.len() >= 8 && !secret.chars().all(char::is_alphabetic);
        let is_path = secret.starts_with('/') || secret.contains(":\\");
        if unlike_a_word && !is_path && !self.watched.iter().any(|known| known == secret) {
            self.watched.truncate(MAX_WATCHED - 1);
            self.watched.push_front(secret.into());
        }
    }

    fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in &self.watched {
            if text.contains(secret.as_str()) {
                text = Cow::Owned(text.replace(secret.as_str(), REDACTED));
            }
        }
        text
    }
}

/// Whether the string under `keys` is a credential.
fn is_secret(method: &str, keys: &[&str]) -> bool {
    let after = |key| {
        keys.iter()
            .position(|known| *known == key)
            .map(|index| &keys[index + 1..])
    };
    // The protocol lists variables and headers as name and value; some programs write a map.
    let is_variable = |keys: &[&str]| {
        keys.iter().any(|key| ["env", "headers"].contains(key)) && keys.last() != Some(&"name")
    };
    let signs_in = ["authenticate", "logout"].contains(&method)
        || method.starts_with("auth/")
        || method.starts_with("providers/");
    match keys {
        [.., "_meta", key] if TRACE_KEYS.contains(key) => false,
        ["params", "methodId"] => false,
        ["params" | "result", ..] | ["error", "data", ..] if signs_in => true,
        ["params", rest @ ..] if method == "terminal/create" => is_variable(rest),
        _ => after("mcpServers")
            .or(after("mcp_servers"))
            .or(after("authMethods"))
            .is_some_and(is_variable),
    }
}
