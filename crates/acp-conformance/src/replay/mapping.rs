//! What the live client calls the things that the recorded one named.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::record::splice::{self, Edit, splice};
use crate::transcript::REDACTED;

/// Keys whose values the client chooses, or may choose.
const NAMED_BY_CLIENT: [&str; 2] = ["sessionId", "terminalId"];

#[derive(Default)]
pub(super) struct Mapping {
    names: HashMap<String, String>,
    /// The ids of the client's requests, as JSON text.
    requests: HashMap<String, String>,
    folders: HashMap<String, String>,
}

impl Mapping {
    /// Learns from the params of a call, or the result of an answer, as recorded and as live.
    pub(super) fn learn(&mut self, recorded: &Value, live: &Value) {
        for key in NAMED_BY_CLIENT {
            if let (Some(recorded), Some(live)) = (recorded[key].as_str(), live[key].as_str()) {
                self.names.insert(recorded.into(), live.into());
            }
        }
        let extra = |params: &Value| {
            params["additionalDirectories"]
                .as_array()
                .cloned()
                .unwrap_or_default()
        };
        let pairs = extra(recorded)
            .into_iter()
            .zip(extra(live))
            .chain([(recorded["cwd"].clone(), live["cwd"].clone())]);
        for pair in pairs {
            if let (Value::String(recorded), Value::String(live)) = pair {
                let trim = |folder: &str| folder.trim_end_matches(['/', '\\']).to_owned();
                self.folders.insert(trim(&recorded), trim(&live));
            }
        }
        // The root would match every slash.
        self.folders.remove("");
    }

    pub(super) fn learn_request(&mut self, recorded: &Value, live: &str) {
        self.requests.insert(recorded.to_string(), live.into());
    }

    pub(super) fn name<'a>(&'a self, recorded: &'a str) -> &'a str {
        self.names.get(recorded).map_or(recorded, String::as_str)
    }

    /// A recorded line in the live client's terms. With `answers`, it is the response to that id.
    pub(super) fn line(&self, line: Vec<u8>, answers: Option<&str>) -> Vec<u8> {
        let Ok(message) = serde_json::from_slice::<&RawValue>(&line) else {
            return line;
        };
        let asks_user = splice::member(message, "method")
            .and_then(splice::text)
            .is_some_and(|method| method == "elicitation/create");
        let mapped = splice(message, |keys, value| match (keys, splice::text(value)) {
            (["id"], _) => answers.map_or(Edit::Keep, |id| Edit::Replace(id.into())),
            (["params", "requestId"], _) if asks_user => self
                .requests
                .get(value.get())
                .cloned()
                .map_or(Edit::Keep, Edit::Replace),
            (["params", "env"] | ["result", "authMethods", "env"], _)
                if value.get().contains(REDACTED) =>
            {
                without_redacted(value)
            }
            // What the agent said stays word for word, so that a test can assert on it anywhere.
            (["params", "update", "content", "text"], _) => Edit::Keep,
            ([.., key], Some(name)) if key.ends_with("Id") => match self.names.get(&name) {
                Some(live) if NAMED_BY_CLIENT.contains(key) || key.ends_with("SessionId") => {
                    Edit::string(live)
                }
                _ => Edit::Keep,
            },
            (_, Some(text)) => match self.text(&text) {
                Cow::Owned(moved) => Edit::string(&moved),
                Cow::Borrowed(_) => Edit::Keep,
            },
            (_, None) => Edit::Enter,
        });
        mapped.into_owned().into_bytes()
    }

    /// Moves each path under a recorded folder to the live one. The innermost folder wins.
    pub(super) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let in_name = |character: char| character.is_alphanumeric() || "-_".contains(character);
        let mut places = Vec::new();
        for (recorded, live) in self
            .folders
            .iter()
            .filter(|(recorded, live)| recorded != live)
        {
            for (start, _) in text.match_indices(recorded.as_str()) {
                let (before, after) = (&text[..start], &text[start + recorded.len()..]);
                if !before.ends_with(in_name)
                    && !after
                        .strip_prefix('.')
                        .unwrap_or(after)
                        .starts_with(in_name)
                {
                    places.push((start, std::cmp::Reverse(recorded.len()), live));
                }
            }
        }
        if places.is_empty() {
            return Cow::Borrowed(text);
        }
        places.sort();
        let (mut moved, mut copied) = (String::new(), 0);
        for (start, length, live) in places {
            if start >= copied {
                moved.extend([&text[copied..start], live]);
                copied = start + length.0;
            }
        }
        Cow::Owned(moved + &text[copied..])
    }
}

/// Leaves out the variables whose values were not recorded. The client's own then apply, where
/// `PATH=[redacted]` would break the command.
fn without_redacted(env: &RawValue) -> Edit {
    let is_whole = |variable: &Value| !variable.to_string().contains(REDACTED);
    let mut env: Value = serde_json::from_str(env.get()).unwrap_or_default();
    match &mut env {
        Value::Array(variables) => variables.retain(is_whole),
        Value::Object(variables) => variables.retain(|_, value| is_whole(value)),
        _ => return Edit::Keep,
    }
    Edit::Replace(env.to_string())
}
