//! From a [`View`] to any serde serializer.

use std::collections::BTreeSet;
use std::path::Path;

use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::{Map, Value};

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
    /// Names every field, the absent ones too: an unknown field may not take their keys.
    fn entries<'a>(&'a self, each: &mut dyn FnMut(Entry<'a>));
}

pub(crate) enum Entry<'a> {
    Known(&'a str, View<'a>),
    Unknown(&'a Map<String, Value>),
}

/// Below this, a float holds every whole number exactly.
const EXACT_FLOATS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Serialize for View<'_> {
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
    let mut result = Ok(());
    let mut has_unknown = false;
    object.entries(&mut |entry| match entry {
        Entry::Known(_, View::Absent) => {}
        Entry::Known(key, value) if result.is_ok() => result = out.serialize_entry(key, &value),
        Entry::Known(..) => {}
        Entry::Unknown(_) => has_unknown = true,
    });
    result?;
    if has_unknown {
        for (key, value) in unclaimed(object) {
            out.serialize_entry(key, &View::Json(value))?;
        }
    }
    out.end()
}

/// The unknown fields that can be written without repeating a key.
fn unclaimed(object: &dyn Object) -> Vec<(&str, &Value)> {
    let mut taken = BTreeSet::new();
    let mut unknown = Vec::new();
    object.entries(&mut |entry| match entry {
        Entry::Known(key, _) => _ = taken.insert(key),
        Entry::Unknown(map) => unknown.extend(map.iter().map(|(key, value)| (&**key, value))),
    });
    unknown.retain(|(key, _)| taken.insert(key));
    unknown
}
