//! Reading one entry as people save it.
//!
//! This is written out, not derived, because serde's messages quote the offending value, and a
//! value here may be an API key.

use serde_json::Value;

use super::AgentEntry;

/// Why an agent's entry, or a list of them, cannot be used. It never quotes a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EntryError(pub(super) String);

/// Reads `saved`. If it names no command, `preset` supplies one.
pub(super) fn read(saved: &Value, preset: Option<AgentEntry>) -> Result<AgentEntry, EntryError> {
    if !saved.is_object() {
        return Err(EntryError(
            "an entry must be an object with a \"command\"".into(),
        ));
    }
    let entry = match (field(saved, "command"), preset) {
        (Some(command), _) => {
            let command = command.as_str().map(str::trim).filter(|c| !c.is_empty());
            AgentEntry::new(command.ok_or_else(|| must_be("command", "a program's name or path"))?)
        }
        (None, Some(preset)) => preset,
        (None, None) if is_from_registry(saved) => {
            let presets: Vec<_> = AgentEntry::presets().map(|(name, _)| name).collect();
            return Err(EntryError(format!(
                "without the registry's index, a registry entry works only for {}; \
                 write a custom entry with a \"command\"",
                presets.join(", ")
            )));
        }
        (None, None) => {
            return Err(EntryError(
                "\"command\" is missing; add the program that starts this agent".into(),
            ));
        }
    };
    let mut entry = add_args_and_env(entry, saved)?;
    if let Some(flag) = field(saved, "missing_files_read_empty") {
        entry.missing_files_read_empty = flag
            .as_bool()
            .ok_or_else(|| must_be("missing_files_read_empty", "true or false"))?;
    }
    // Only the agent can say whether a default is valid, so none spoils the entry.
    let choice = |value: &Value| match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    entry.default_mode = choice(&saved["default_mode"]);
    entry.default_model = choice(&saved["default_model"]);
    let options = saved["default_config_options"]
        .as_object()
        .into_iter()
        .flatten();
    let options = options.filter_map(|(id, value)| Some((id.clone(), choice(value)?)));
    entry.default_config_options = options.collect();
    Ok(entry)
}

/// Whether the entry leaves its command to the ACP Registry. `extension` is Zed's older word.
pub(super) fn is_from_registry(saved: &Value) -> bool {
    let kind = saved["type"]
        .as_str()
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    field(saved, "command").is_none() && ["registry", "extension"].contains(&kind.as_str())
}

pub(super) fn add_args_and_env(
    mut entry: AgentEntry,
    saved: &Value,
) -> Result<AgentEntry, EntryError> {
    if let Some(args) = field(saved, "args") {
        let args = args.as_array();
        let args = args.ok_or_else(|| must_be("args", "a list, with one string per argument"))?;
        for (index, arg) in args.iter().enumerate() {
            entry.args.push(text(arg, &format!("args[{index}]"))?);
        }
    }
    if let Some(env) = field(saved, "env") {
        let env = env.as_object();
        for (name, value) in env.ok_or_else(|| must_be("env", "an object of names and values"))? {
            let value = text(value, &format!("env.{name}"))?;
            entry.env.insert(name.clone(), value);
        }
    }
    Ok(entry)
}

fn field<'a>(saved: &'a Value, key: &str) -> Option<&'a Value> {
    saved.get(key).filter(|value| !value.is_null())
}

/// A port or a flag typed without quotes has one spelling. A fraction does not: 1.10 reads as 1.1.
fn text(value: &Value, place: &str) -> Result<String, EntryError> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(must_be(place, "a string in quotes")),
    }
}

pub(super) fn must_be(place: &str, what: &str) -> EntryError {
    EntryError(format!("{place:?} must be {what}"))
}
