//! Reading, writing and printing a struct by the table of its fields.

use std::{fmt, mem};

use serde_json::{Map, Value};

use super::buffered::{HeldEntries, collect, next_value};
use super::slip::{self, same_letters};
use super::{Entries, Entry, Fault, Input, Mode, Outcome, Slip, Slot, View, feed};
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
    slips: &[Slip],
    slots: &mut [&mut dyn Slot],
    unknown: &mut UnknownFields,
) -> Outcome {
    let mut reading = Reading {
        fields,
        slips,
        slots,
        unknown,
        seen: 0,
    };
    match input {
        Input::Object(entries) => reading.read(entries),
        Input::Shared(rest) => {
            reading.read(&mut HeldEntries::new(mem::take(rest)))?;
            *rest = mem::take(unknown).into();
            Ok(())
        }
        Input::Null if mode == Mode::NullIsEmpty && !fields.iter().any(|field| field.required) => {
            Ok(())
        }
        other => slip::as_object(other, slips, &mut |input| match input {
            Input::Object(entries) => reading.read(entries),
            other => Err(other.mismatch("an object")),
        }),
    }
}

/// One object on its way into its struct.
struct Reading<'a, 'b> {
    fields: &'a [Field],
    slips: &'a [Slip],
    slots: &'a mut [&'b mut dyn Slot],
    unknown: &'a mut UnknownFields,
    /// A bit for each field that has had a value.
    seen: u32,
}

impl Reading<'_, '_> {
    fn read(&mut self, entries: &mut dyn Entries) -> Outcome {
        let fields = self.fields;
        while let Some(key) = entries.key()? {
            match fields.iter().position(|f| f.key == key && !f.inline) {
                Some(index) => self.read_field(index, entries)?,
                None => {
                    let key = key.to_owned();
                    self.unknown.insert(key, next_value(entries)?);
                }
            }
        }
        if !self.unknown.is_empty()
            && let Some(nested) = self.take_nested()
        {
            return self.read(&mut HeldEntries::new(nested));
        }
        let mut snake_case = false;
        for (index, field) in fields.iter().enumerate() {
            if field.inline {
                read_inline(field, self.slots[index], self.unknown)?;
            } else if !self.has(index) && (field.required || !self.unknown.is_empty()) {
                self.supply(index, &mut snake_case)?;
            }
        }
        Ok(())
    }

    /// The object that holds the fields, if a required one is missing here.
    fn take_nested(&mut self) -> Option<Map<String, Value>> {
        let key = self.slips.iter().find_map(|slip| match slip {
            Slip::Nested(key) => Some(*key),
            _ => None,
        })?;
        let mut fields = self.fields.iter().enumerate();
        fields.find(|(index, field)| field.required && !self.has(*index))?;
        self.unknown.get(key)?.as_object()?;
        self.unknown.remove(key)?.as_object_mut().map(mem::take)
    }

    fn has(&self, index: usize) -> bool {
        self.seen & (1 << index) != 0
    }

    fn read_field(&mut self, index: usize, entries: &mut dyn Entries) -> Outcome {
        // Of a repeated key the last counts, as in JavaScript.
        if self.has(index) {
            self.slots[index].reset();
        }
        self.seen |= 1 << index;
        let lenient = self.fields[index].mode == Mode::Lenient;
        let outcome = entries.value(lenient, &mut |input| self.fill(index, input));
        if lenient && matches!(outcome, Err(Fault::Mismatch(_))) {
            self.slots[index].reset();
            return Ok(());
        }
        outcome
    }

    fn fill(&mut self, index: usize, input: Input<'_>) -> Outcome {
        let Field {
            key,
            mode,
            required,
            ..
        } = self.fields[index];
        let slot = &mut *self.slots[index];
        if matches!(input, Input::Null) && mode == Mode::NullIsEmpty {
            return Ok(());
        }
        let needs_value = required && mode == Mode::Strict;
        for slip in self.slips {
            match (slip, &input) {
                (slip, Input::Null) if needs_value && slip.supplies() == Some(key) => {
                    self.seen &= !(1 << index);
                    return Ok(());
                }
                // The flattened object's tag has the same key as the object.
                (Slip::Flat(outer, tag), Input::Text(text)) if *outer == key && *tag == key => {
                    self.unknown.insert(key, &**text);
                    self.seen &= !(1 << index);
                    return Ok(());
                }
                (_, Input::Null) => {}
                (Slip::Reshaped(which, reshape), _) if *which == key => {
                    return feed(reshape(collect(input)?), &mut |input| {
                        slot.fill(input, mode)
                    });
                }
                _ => {}
            }
        }
        slot.fill(input, mode)
    }

    /// Looks for a field's value elsewhere. An optional key is looked for in snake case only once
    /// a required one was found so, since it might be a field of a draft.
    #[cold]
    fn supply(&mut self, index: usize, snake_case: &mut bool) -> Outcome {
        let Field {
            name,
            key,
            required,
            ..
        } = self.fields[index];
        let respelled = (required || *snake_case) && name.contains('_') && same_letters(name, key);
        let value = respelled.then(|| self.unknown.remove(name)).flatten();
        *snake_case |= value.is_some();
        let mut slips = self
            .slips
            .iter()
            .filter(|slip| slip.supplies() == Some(key));
        if let Some(value) = value.or_else(|| slips.find_map(|slip| self.find(slip))) {
            self.read_field(index, &mut HeldEntries::at(key, value))?;
        }
        match required && !self.has(index) {
            true => Err(Fault::missing(key)),
            false => Ok(()),
        }
    }

    fn find(&mut self, slip: &Slip) -> Option<Value> {
        match *slip {
            Slip::From(_, other) => match self.fields.iter().position(|f| f.key == other) {
                Some(index) if self.has(index) => self.slots[index].text().map(Value::from),
                _ => self.unknown.remove(other),
            },
            Slip::Assumed(_, json) => serde_json::from_str(json).ok(),
            Slip::Derived(_, derive) => {
                let mut rest = mem::take(self.unknown).into();
                let value = derive(&mut rest);
                *self.unknown = rest.into();
                value
            }
            Slip::Flat(_, sign) => {
                self.unknown.get(sign).filter(|sign| !sign.is_null())?;
                Some(Value::Object(mem::take(self.unknown).into()))
            }
            _ => None,
        }
    }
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
