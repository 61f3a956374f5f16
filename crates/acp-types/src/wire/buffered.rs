//! From a `Value` that had to be held back to [`Input`]. Strings are moved, never copied.

use std::borrow::Cow;
use std::{iter, mem, vec};

use serde_json::{Map, Value, map};

use super::{Entries, Input, Items, Outcome, Take};

pub(crate) fn feed(value: Value, take: Take<'_>) -> Outcome {
    match value {
        Value::Null => take(Input::Null),
        Value::Bool(value) => take(Input::Bool(value)),
        Value::Number(value) => take(Input::Number(value)),
        Value::String(value) => take(Input::Text(Cow::Owned(value))),
        Value::Array(items) => take(Input::List(&mut HeldItems(items.into_iter().enumerate()))),
        Value::Object(entries) => feed_object(entries, take),
    }
}

pub(super) fn feed_object(entries: Map<String, Value>, take: Take<'_>) -> Outcome {
    take(Input::Object(&mut HeldEntries::new(entries)))
}

struct HeldItems(iter::Enumerate<vec::IntoIter<Value>>);

impl Items for HeldItems {
    fn next(&mut self, _recover: bool, take: Take<'_>) -> Outcome<bool> {
        let Some((index, item)) = self.0.next() else {
            return Ok(false);
        };
        feed(item, take).map_err(|fault| fault.under(&format!("[{index}]")))?;
        Ok(true)
    }
}

pub(super) struct HeldEntries {
    rest: map::IntoIter,
    current: (String, Value),
}

impl HeldEntries {
    pub(super) fn new(entries: Map<String, Value>) -> Self {
        Self {
            rest: entries.into_iter(),
            current: Default::default(),
        }
    }

    /// Entries of which only `value` is left to read.
    pub(super) fn at(key: &str, value: Value) -> Self {
        Self {
            rest: Map::new().into_iter(),
            current: (key.to_owned(), value),
        }
    }

    pub(super) fn has_more(&self) -> bool {
        self.rest.len() > 0
    }
}

impl Entries for HeldEntries {
    fn key(&mut self) -> Outcome<Option<&str>> {
        let Some(entry) = self.rest.next() else {
            return Ok(None);
        };
        self.current = entry;
        Ok(Some(&self.current.0))
    }

    fn value(&mut self, _recover: bool, take: Take<'_>) -> Outcome {
        let (key, value) = &mut self.current;
        feed(mem::take(value), take).map_err(|fault| fault.under(key))
    }
}

/// Reads the value that is due, whatever it is.
pub(super) fn next_value(entries: &mut dyn Entries) -> Outcome<Value> {
    let mut value = Value::Null;
    entries.value(false, &mut |input| {
        value = collect(input)?;
        Ok(())
    })?;
    Ok(value)
}

pub(super) fn collect(input: Input<'_>) -> Outcome<Value> {
    Ok(match input {
        Input::Null => Value::Null,
        Input::Bool(value) => Value::Bool(value),
        Input::Number(value) => Value::Number(value),
        Input::Text(value) => Value::String(value.into_owned()),
        Input::List(items) => {
            let mut list = Vec::new();
            let push = &mut |input: Input<'_>| collect(input).map(|item| list.push(item));
            while items.next(false, push)? {}
            Value::Array(list)
        }
        object => Value::Object(collect_object(object)?),
    })
}

pub(super) fn collect_object(input: Input<'_>) -> Outcome<Map<String, Value>> {
    match input {
        Input::Object(entries) => {
            let mut map = Map::new();
            while let Some(key) = entries.key()? {
                let key = key.to_owned();
                map.insert(key, next_value(entries)?);
            }
            Ok(map)
        }
        Input::Shared(rest) => Ok(mem::take(rest)),
        other => Err(other.mismatch("an object")),
    }
}
