//! From a [`View`] to any serde serializer.

use std::collections::HashSet;
use std::path::Path;

use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::{Map, Value};

use super::Field;

/// A borrowed value on its way out.
#[derive(Clone, Copy)]
pub(crate) enum View<'a> {
    /// Left out of its object, key and all.
    Absent,
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(&'a str),
    Path(&'a Path),
    Json(&'a Value),
    Map(&'a Map<String, Value>),
    List(&'a dyn List),
    Object(&'a dyn Object),
}

pub(crate) trait List {
    fn len(&self) -> usize;
    fn item(&self, index: usize) -> View<'_>;
}

pub(crate) trait Object {
    fn entries<'a>(&'a self, each: &mut dyn FnMut(Entry<'a, '_>));
}

pub(crate) enum Entry<'a, 'b> {
    Known(&'a str, View<'a>),
    /// Fields with their values, the absent ones too: an unknown field may not take their keys.
    Declared(&'static [Field], &'b [View<'a>]),
    Unknown(&'a Map<String, Value>),
}

/// Below this, a float holds every whole number exactly.
const EXACT_FLOATS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Serialize for View<'_> {
    // With this, a crate reuses the copy that one of its dependencies has for the same serializer.
    #[inline(never)]
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Absent | Self::Null => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(value),
            Self::Signed(value) => out.serialize_i64(value),
            Self::Unsigned(value) => out.serialize_u64(value),
            // serde_json would write `null`, which no required number may be.
            Self::Float(value) if !value.is_finite() => {
                Err(Error::custom("JSON has no form for NaN or infinity"))
            }
            // `1` and not `1.0`, as JavaScript peers write it.
            Self::Float(value) if value.fract() == 0.0 && value.abs() < EXACT_FLOATS => {
                out.serialize_i64(value as i64)
            }
            Self::Float(value) => out.serialize_f64(value),
            Self::Text(value) => out.serialize_str(value),
            Self::Path(value) => value.serialize(out),
            Self::Json(value) => value.serialize(out),
            Self::Map(value) => value.serialize(out),
            Self::List(list) => {
                let mut out = out.serialize_seq(Some(list.len()))?;
                (0..list.len()).try_for_each(|index| out.serialize_element(&list.item(index)))?;
                out.end()
            }
            Self::Object(object) => serialize_object(object, out),
        }
    }
}

fn serialize_object<S: Serializer>(object: &dyn Object, out: S) -> Result<S::Ok, S::Error> {
    let mut out = out.serialize_map(None)?;
    let mut has_unknown = false;
    serialize_known(object, &mut out, &mut has_unknown)?;
    if has_unknown {
        for (key, value) in undeclared(object) {
            out.serialize_entry(key, value)?;
        }
    }
    out.end()
}

fn serialize_known<M: SerializeMap>(
    object: &dyn Object,
    out: &mut M,
    has_unknown: &mut bool,
) -> Result<(), M::Error> {
    let mut write = |entry: Entry<'_, '_>| match entry {
        Entry::Known(key, View::Text(text)) => out.serialize_entry(key, text),
        Entry::Known(key, view) => out.serialize_entry(key, &view),
        Entry::Declared(fields, views) => {
            fields
                .iter()
                .zip(views)
                .try_for_each(|(field, view)| match *view {
                    View::Absent => Ok(()),
                    View::Text(text) => out.serialize_entry(field.key, text),
                    View::List(list) if field.omit_empty && list.len() == 0 => Ok(()),
                    View::Object(part) if field.inline => serialize_known(part, out, has_unknown),
                    _ => out.serialize_entry(field.key, view),
                })
        }
        Entry::Unknown(_) => {
            *has_unknown = true;
            Ok(())
        }
    };
    let mut result = Ok(());
    object.entries(&mut |entry| {
        if result.is_ok() {
            result = write(entry);
        }
    });
    result
}

/// An object's unknown fields, but for those whose key is taken.
fn undeclared(object: &dyn Object) -> Vec<(&str, &Value)> {
    let (mut taken, mut unknown) = (HashSet::new(), Vec::new());
    sort_keys(object, &mut taken, &mut unknown);
    let fields = unknown.into_iter().flatten();
    let fields = fields.map(|(key, value)| (key.as_str(), value));
    fields.filter(|(key, _)| taken.insert(key)).collect()
}

/// Parts an object into the keys that it declares and its unknown fields.
fn sort_keys<'a>(
    object: &'a dyn Object,
    declared: &mut HashSet<&'a str>,
    unknown: &mut Vec<&'a Map<String, Value>>,
) {
    object.entries(&mut |entry| match entry {
        Entry::Known(key, _) => _ = declared.insert(key),
        Entry::Declared(fields, views) => {
            for (field, view) in fields.iter().zip(views) {
                match *view {
                    View::Object(part) if field.inline => sort_keys(part, declared, unknown),
                    _ => _ = declared.insert(field.key),
                }
            }
        }
        Entry::Unknown(map) => unknown.push(map),
    });
}
