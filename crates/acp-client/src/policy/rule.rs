//! One rule of a policy, and whether it fits a call.

use std::path::{Path, PathBuf};

use acp_types::v1::ToolKind;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::call::{Call, Command, KINDS, Place, Resolved};
use super::line;

/// The least of several is their "and", and the greatest their "or".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    Perhaps,
    Yes,
}

/// An empty list is a condition that was left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[serde(expecting = "a rule such as {\"kind\": \"read\"}")]
pub(super) struct Rule {
    #[serde(
        default,
        deserialize_with = "kinds",
        skip_serializing_if = "Vec::is_empty"
    )]
    kind: Vec<ToolKind>,
    #[serde(
        default,
        deserialize_with = "folders",
        skip_serializing_if = "Vec::is_empty"
    )]
    folder: Vec<PathBuf>,
    #[serde(
        default,
        deserialize_with = "commands",
        skip_serializing_if = "Vec::is_empty"
    )]
    command: Vec<String>,
}

impl Rule {
    /// How an `allow` rule fits each of the call's places.
    pub(super) fn permits(&self, call: &Call) -> Vec<Fit> {
        let implied = match &call.kind {
            _ if !self.kind.is_empty() => Fit::Yes,
            // The fields of an unknown tool need not mean what their names suggest.
            None | Some(ToolKind::Other) => Fit::Perhaps,
            // Whoever allows a folder means its files, not every command that starts there.
            Some(ToolKind::Execute) => certain(!self.command.is_empty()),
            Some(_) => Fit::Yes,
        };
        let command = self.command_fit(call, |rule, _, words| certain(words.starts_with(rule)));
        let session = Resolved::new(&call.folder, &call.folder, Path::new("."));
        self.fits(call, implied.min(command), |folder, path, _| {
            // An agent that may write in the session's folder could have made this link itself.
            let leaves = |it: &Resolved| within(folder, it) == Fit::Perhaps;
            match within(path, folder) {
                Fit::Yes if session.as_ref().is_none_or(leaves) => Fit::Perhaps,
                fit => fit,
            }
        })
    }

    /// How a `reject` or an `ask` rule fits each of the call's places.
    pub(super) fn restricts(&self, call: &Call) -> Vec<Fit> {
        let command = self.command_fit(call, |rule, shell, words| {
            if starts_alike(words, rule) || starts_alike(shell, rule) {
                return Fit::Yes;
            }
            // As in `sudo rm`, `git -C dir push`, or `rm -fr` for `rm -rf`.
            let said = words
                .iter()
                .flat_map(|word| word.split([' ', '\t', '\n', ';', '=', '\'', '"']));
            let mut said = said.map(program_name);
            let mut sought = rule.iter().filter(|word| !word.starts_with('-'));
            let is_hidden = sought.all(|word| said.any(|it| it == program_name(word)));
            certain(is_hidden).min(Fit::Perhaps)
        });
        self.fits(call, command, |folder, path, is_touched| {
            // A search or a delete of a folder reaches all that lies below it.
            let holds_it = is_touched && within(folder, path) != Fit::No;
            within(path, folder).max(certain(holds_it).min(Fit::Perhaps))
        })
    }

    fn command_fit(
        &self,
        call: &Call,
        fit: impl Fn(&[String], &[String], &[String]) -> Fit,
    ) -> Fit {
        match &call.command {
            _ if self.command.is_empty() => Fit::Yes,
            Command::None => Fit::No,
            Command::Opaque => Fit::Perhaps,
            Command::Plain { shell, words } => {
                let rules = self.command.iter().filter_map(|text| line::words(text));
                rules
                    .map(|rule| fit(&rule, shell, words))
                    .fold(Fit::No, Fit::max)
            }
        }
    }

    /// `covers` gets one of the rule's folders, a path, and whether the call touches that path.
    fn fits(
        &self,
        call: &Call,
        so_far: Fit,
        covers: impl Fn(&Resolved, &Resolved, bool) -> Fit,
    ) -> Vec<Fit> {
        let so_far = so_far.min(match &call.kind {
            _ if self.kind.is_empty() => Fit::Yes,
            Some(kind) => certain(self.kind.contains(kind)),
            None => Fit::Perhaps,
        });
        if self.folder.is_empty() || so_far == Fit::No {
            return vec![so_far; call.places.len()];
        }
        let resolve = |folder: &PathBuf| Resolved::new(&call.folder, &call.folder, folder);
        let folders: Vec<_> = self.folder.iter().map(resolve).collect();
        let any_covers = |path, is_touched| {
            let fit = |it: &Resolved| covers(it, path, is_touched);
            let fits = folders
                .iter()
                .map(|it| it.as_ref().map_or(Fit::Perhaps, fit));
            fits.fold(Fit::No, Fit::max)
        };
        let fits = call.places.iter().map(|place| match place {
            Place::None => Fit::No,
            Place::Unknown => Fit::Perhaps,
            Place::Start(path) => any_covers(path, false),
            Place::Touched(path) => any_covers(path, true),
        });
        fits.map(|fit| fit.min(so_far)).collect()
    }
}

fn certain(fits: bool) -> Fit {
    if fits { Fit::Yes } else { Fit::No }
}

/// Perhaps, if `path` only seems to be in `folder`, or is so where letter case does not count.
fn within(path: &Resolved, folder: &Resolved) -> Fit {
    let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    if path.real.starts_with(&folder.real) {
        return Fit::Yes;
    }
    let seems = [&folder.spelt, &folder.real]
        .iter()
        .any(|it| path.spelt.starts_with(it));
    certain(seems || lower(&path.real).starts_with(lower(&folder.real))).min(Fit::Perhaps)
}

fn starts_alike(words: &[String], rule: &[String]) -> bool {
    let (Some((program, args)), Some((wanted, start))) = (words.split_first(), rule.split_first())
    else {
        return false;
    };
    program_name(program) == program_name(wanted) && args.starts_with(start)
}

/// `rm` for `/bin/rm` and `RM.EXE`.
fn program_name(word: &str) -> String {
    let name = word
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(word)
        .to_lowercase();
    let bare = [".exe", ".cmd", ".bat"]
        .iter()
        .find_map(|it| name.strip_suffix(it));
    bare.unwrap_or(&name).to_owned()
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let rule = Self::deserialize(input)?;
        if rule.kind.is_empty() && rule.folder.is_empty() && rule.command.is_empty() {
            let cause =
                "a rule needs a kind, a folder or a command; for all calls, set the default";
            return Err(de::Error::custom(cause));
        }
        Ok(rule)
    }
}

impl Serialize for Rule {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, output)
    }
}

fn kinds<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<ToolKind>, D::Error> {
    one_or_more(input, "kind", |text| {
        let named = KINDS
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(text));
        named.ok_or_else(|| {
            let names = KINDS.map(|kind| kind.as_str().to_owned());
            format!("is none of {}", names.join(", "))
        })
    })
}

fn folders<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    one_or_more(input, "folder", |text| {
        // Taken as a name, each of these would match nothing, and a `reject` rule be void.
        if text.contains(['*', '$', '%']) || cfg!(unix) && text.contains('\\') {
            return Err("must be a plain path of this system, with no pattern or variable".into());
        }
        Ok(text.into())
    })
}

fn commands<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    one_or_more(input, "command", |text| match line::words(text) {
        Some(_) => Ok(text.into()),
        None => {
            Err("must be the first words of one command, with no pattern or shell syntax".into())
        }
    })
}

fn one_or_more<'de, D: Deserializer<'de>, T>(
    input: D,
    key: &str,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(input)? {
        Value::Array(items) if !items.is_empty() => items,
        other => vec![other],
    };
    let read = |item: &Value| match item.as_str().map(str::trim) {
        None | Some("") => Err(format!(
            "a rule's {key} must be some text, or a list of that"
        )),
        Some(text) => read(text).map_err(|cause| format!("the {key} {text:?} {cause}")),
    };
    items
        .iter()
        .map(|item| read(item).map_err(de::Error::custom))
        .collect()
}
