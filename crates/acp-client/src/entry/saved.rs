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
    let field = |name| saved.get(name).filter(|value| !value.is_null());
    let mut entry = match (field("command"), preset) {
        (Some(command), _) => {
            let command = command.as_str().map(str::trim).filter(|c| !c.is_empty());
            AgentEntry::new(command.ok_or_else(|| must_be("command", "a program's name or path"))?)
        }
        (None, Some(preset)) => preset,
        (None, None) => {
            return Err(EntryError(
                "\"command\" is missing; add the program that starts this agent".into(),
            ));
        }
    };
    if let Some(args) = field("args") {
        let args = args.as_array();
        let args = args.ok_or_else(|| must_be("args", "a list, with one string per argument"))?;
        for (index, arg) in args.iter().enumerate() {
            entry.args.push(text(arg, &format!("args[{index}]"))?);
        }
    }
    if let Some(env) = field("env") {
        let env = env.as_object();
        for (name, value) in env.ok_or_else(|| must_be("env", "an object of names and values"))? {
            let value = text(value, &format!("env.{name}"))?;
            entry.env.insert(name.clone(), value);
        }
    }
    if let Some(flag) = field("missing_files_read_empty") {
        entry.missing_files_read_empty = flag
            .as_bool()
            .ok_or_else(|| must_be("missing_files_read_empty", "true or false"))?;
    }
    Ok(entry)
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

fn must_be(place: &str, what: &str) -> EntryError {
    EntryError(format!("{place:?} must be {what}"))
}
