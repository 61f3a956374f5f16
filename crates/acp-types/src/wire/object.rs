//! Reading, writing and printing a struct by the table of its fields.

use std::{fmt, mem};

use serde_json::Value;

use super::buffered::{HeldEntries, next_value};
use super::{Entries, Entry, Fault, Input, Mode, Outcome, Slot, View};
use crate::UnknownFields;

/// One row of the table. The methods are the flags that a declaration puts in brackets.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    name: &'static str,
    pub(super) key: &'static str,
    pub(super) mode: Mode,
    pub(super) required: bool,
    pub(super) inline: bool,
    pub(super) omit_empty: bool,
    secret: bool,
}

impl Field {
    /// `names` is the name in Rust, then the key on the wire if that differs.
    pub(crate) const fn new(names: &[&'static str]) -> Self {
        Self {
            name: names[0],
            key: names[names.len() - 1],
            mode: Mode::Strict,
            required: false,
            inline: false,
            omit_empty: false,
            secret: false,
        }
    }

    /// The key must be there.
    pub(crate) const fn required(mut self) -> Self {
        self.required = true;
        self
    }

    /// An empty list means the same as none, and is not written.
    pub(crate) const fn omit_empty(mut self) -> Self {
        self.omit_empty = true;
        self
    }

    /// The schema's `x-deserialize-default-on-error`, and for lists `-skip-invalid-items`.
    pub(crate) const fn lenient(mut self) -> Self {
        self.mode = Mode::Lenient;
        self
    }

    /// The schema's `x-deserialize-default-on-null`.
    pub(crate) const fn null_is_empty(mut self) -> Self {
        self.mode = Mode::NullIsEmpty;
        self
    }

    /// The value's own fields stand directly in the enclosing object. An optional one is present
    /// when there is a string under this field's key.
    pub(crate) const fn inline(mut self) -> Self {
        self.inline = true;
        self
    }

    /// Hidden from `Debug`.
    pub(crate) const fn secret(mut self) -> Self {
        self.secret = true;
        self
    }
}

/// Fills `slots`, which stand in the order of `fields`.
pub(crate) fn read_object(
    input: Input<'_>,
    mode: Mode,
    fields: &[Field],
    slots: &mut [&mut dyn Slot],
    unknown: &mut UnknownFields,
) -> Outcome {
    match input {
        Input::Object(entries) => read_entries(entries, fields, slots, unknown),
        Input::Shared(rest) => {
            let mut entries = HeldEntries::new(mem::take(rest));
            read_entries(&mut entries, fields, slots, unknown)?;
            *rest = mem::take(unknown).into();
            Ok(())
        }
        Input::Null if mode == Mode::NullIsEmpty && !fields.iter().any(|field| field.required) => {
            Ok(())
        }
        other => Err(other.mismatch("an object")),
    }
}

fn read_entries(
    entries: &mut dyn Entries,
    fields: &[Field],
    slots: &mut [&mut dyn Slot],
    unknown: &mut UnknownFields,
) -> Outcome {
    let mut seen = 0u32;
    while let Some(key) = entries.key()? {
        let Some(index) = fields.iter().position(|f| f.key == key && !f.inline) else {
            let key = key.to_owned();
            unknown.insert(key, next_value(entries)?);
            continue;
        };
        // Of a repeated key the last counts, as in JavaScript.
        if seen & (1 << index) != 0 {
            slots[index].reset();
        }
        seen |= 1 << index;
        read_field(entries, fields[index].mode, slots[index])?;
    }
    for (index, field) in fields.iter().enumerate() {
        if field.inline {
            read_inline(field, slots[index], unknown)?;
        } else if field.required && seen & (1 << index) == 0 {
            return Err(Fault::missing(field.key));
        }
    }
    Ok(())
}

fn read_field(entries: &mut dyn Entries, mode: Mode, slot: &mut dyn Slot) -> Outcome {
    let lenient = mode == Mode::Lenient;
    let outcome = entries.value(lenient, &mut |input| match input {
        Input::Null if mode == Mode::NullIsEmpty => Ok(()),
        input => slot.fill(input, mode),
    });
    if lenient && matches!(outcome, Err(Fault::Mismatch(_))) {
        slot.reset();
        return Ok(());
    }
    outcome
}

fn read_inline(field: &Field, slot: &mut dyn Slot, unknown: &mut UnknownFields) -> Outcome {
    if !field.required && !unknown.get(field.key).is_some_and(Value::is_string) {
        unknown.remove(field.key);
        return Ok(());
    }
    let mut rest = mem::take(unknown).into();
    slot.fill(Input::Shared(&mut rest), field.mode)?;
    *unknown = rest.into();
    Ok(())
}

pub(crate) fn write_object<'a>(
    fields: &'static [Field],
    views: &[View<'a>],
    unknown: &'a UnknownFields,
    each: &mut dyn FnMut(Entry<'a, '_>),
) {
    each(Entry::Declared(fields, views));
    if let Some(map) = unknown.as_map() {
        each(Entry::Unknown(map));
    }
}

pub(crate) fn debug_object(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    fields: &[Field],
    values: &[&dyn fmt::Debug],
    unknown: &UnknownFields,
) -> fmt::Result {
    let mut out = f.debug_struct(name);
    for (field, value) in fields.iter().zip(values) {
        match field.secret {
            true => out.field(field.name, &format_args!("<hidden>")),
            false => out.field(field.name, value),
        };
    }
    if !unknown.is_empty() {
        out.field("unknown", unknown);
    }
    out.finish()
}
