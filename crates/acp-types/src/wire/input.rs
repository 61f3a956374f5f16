//! One JSON value on its way in, and what can be wrong with it.

use std::borrow::Cow;
use std::fmt;

use serde_json::{Map, Number, Value};

use super::{Mode, Wire};

/// A value whose lists and objects have not been read yet.
pub(crate) enum Input<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    List(&'a mut dyn Items),
    Object(&'a mut dyn Entries),
    /// What is left of an enclosing object. The reader removes the keys that are its own.
    Shared(&'a mut Map<String, Value>),
}

pub(crate) type Outcome<T = ()> = Result<T, Fault>;

/// Receives one value.
pub(crate) type Take<'a> = &'a mut dyn FnMut(Input<'_>) -> Outcome;

/// The items of a list. With `recover`, reading can go on after a mismatch.
pub(crate) trait Items {
    /// Returns `false` at the end.
    fn next(&mut self, recover: bool, take: Take<'_>) -> Outcome<bool>;
}

/// The entries of an object: `key` and `value` are called in turn.
pub(crate) trait Entries {
    fn key(&mut self) -> Outcome<Option<&str>>;
    fn value(&mut self, recover: bool, take: Take<'_>) -> Outcome;
}

impl Input<'_> {
    /// Reads this strictly as a `T`.
    pub(crate) fn parse<T: Wire>(self) -> Outcome<T> {
        let mut value = T::blank();
        value.read(self, Mode::Strict)?;
        Ok(value)
    }

    /// Lends this object as a map, for a reader that must see all its keys before it can start.
    pub(crate) fn with_fields(
        self,
        read: impl FnOnce(&mut Map<String, Value>) -> Outcome,
    ) -> Outcome {
        match self {
            Self::Shared(rest) => read(rest),
            other => read(&mut other.parse()?),
        }
    }

    /// The fault of finding this in place of `wanted`. It never repeats the value.
    #[cold]
    pub(crate) fn mismatch(&self, wanted: &str) -> Fault {
        let found = match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "an array",
            Self::Object(_) | Self::Shared(_) => "an object",
        };
        Fault::new(format!("expected {wanted}, found {found}"))
    }
}

pub(crate) enum Fault {
    /// Good JSON of the wrong shape, which a lenient field recovers from.
    Mismatch(Box<Mismatch>),
    /// The deserializer holds an error, and nothing more can be read.
    Source,
}

pub(crate) struct Mismatch {
    reason: String,
    /// The steps taken inside buffered input, which the deserializer's own path lacks.
    path: String,
}

impl Fault {
    #[cold]
    pub(crate) fn new(reason: String) -> Self {
        let path = String::new();
        Self::Mismatch(Box::new(Mismatch { reason, path }))
    }

    #[cold]
    pub(crate) fn missing(key: &str) -> Self {
        Self::new(format!("missing field `{key}`"))
    }

    /// Puts a key or an `[index]` in front of the path.
    #[cold]
    pub(crate) fn under(mut self, step: &str) -> Self {
        if let Self::Mismatch(mismatch) = &mut self {
            let rest = &mismatch.path;
            let joined = rest.is_empty() || rest.starts_with('[');
            mismatch.path = format!("{step}{}{rest}", if joined { "" } else { "." });
        }
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mismatch(at) if at.path.is_empty() => f.write_str(&at.reason),
            Self::Mismatch(at) => write!(f, "{} in `{}`", at.reason, at.path),
            Self::Source => f.write_str("the input could not be read"),
        }
    }
}
