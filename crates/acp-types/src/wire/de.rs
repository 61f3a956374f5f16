//! From any serde deserializer to [`Input`].

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Number;

use super::{Entries, Fault, Input, Items, Mode, Outcome, Slot, Take};

/// As deep as serde_json parses text. Other sources, `Value` among them, set no limit.
const MAX_DEPTH: u8 = 128;

// With this, a crate reuses the copy that one of its dependencies has for the same deserializer.
#[inline(never)]
pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
    source: D,
    slot: &mut dyn Slot,
) -> Result<(), D::Error> {
    let level = Level {
        depth: 0,
        recover: false,
    };
    // Peers send `null` for an empty result and for empty params.
    let take = &mut |input: Input<'_>| slot.fill(input, Mode::NullIsEmpty);
    let outcome = Seed { level, take }.deserialize(source)?;
    outcome.map_err(Error::custom)
}

#[derive(Clone, Copy)]
struct Level {
    depth: u8,
    /// Whether something further out will recover from a mismatch.
    recover: bool,
}

impl Level {
    fn deeper<E: Error>(mut self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            let limit = format_args!("arrays and objects are nested over {MAX_DEPTH} deep");
            return Err(E::custom(limit));
        }
        self.depth += 1;
        Ok(self)
    }

    fn seed(mut self, recover: bool, take: Take<'_>) -> Seed<'_> {
        self.recover |= recover;
        Seed { level: self, take }
    }

    /// A fatal mismatch becomes the deserializer's error on the spot, where it knows the position
    /// and the path. One that will be recovered from must stay out of its sight.
    fn settle<E: Error>(self, outcome: Outcome) -> Result<Outcome, E> {
        match outcome {
            Err(fault) if !self.recover => Err(E::custom(fault)),
            outcome => Ok(outcome),
        }
    }
}

struct Seed<'a> {
    level: Level,
    take: Take<'a>,
}

impl Seed<'_> {
    fn scalar<E: Error>(self, input: Input<'_>) -> Result<Outcome, E> {
        self.level.settle((self.take)(input))
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Outcome;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Outcome, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Outcome;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Outcome, E> {
        self.scalar(Input::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Outcome, E> {
        self.scalar(Input::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, source: D) -> Result<Outcome, D::Error> {
        source.deserialize_any(self)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Outcome, E> {
        self.scalar(Input::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Outcome, E> {
        self.scalar(Input::Number(value.into()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Outcome, E> {
        self.scalar(Input::Number(value.into()))
    }

    fn visit_i128<E: Error>(self, value: i128) -> Result<Outcome, E> {
        match Number::from_i128(value) {
            Some(number) => self.scalar(Input::Number(number)),
            None => self.visit_f64(value as f64),
        }
    }

    fn visit_u128<E: Error>(self, value: u128) -> Result<Outcome, E> {
        match Number::from_u128(value) {
            Some(number) => self.scalar(Input::Number(number)),
            None => self.visit_f64(value as f64),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Outcome, E> {
        self.scalar(Number::from_f64(value).map_or(Input::Null, Input::Number))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Outcome, E> {
        self.scalar(Input::Text(Cow::Borrowed(value)))
    }

    fn visit_string<E: Error>(self, value: String) -> Result<Outcome, E> {
        self.scalar(Input::Text(Cow::Owned(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, access: A) -> Result<Outcome, A::Error> {
        let mut items = LiveItems {
            access,
            level: self.level.deeper()?,
            ended: false,
            error: None,
        };
        let outcome = (self.take)(Input::List(&mut items));
        if let Some(error) = items.error {
            return Err(error);
        }
        let outcome = self.level.settle(outcome)?;
        while !items.ended && items.access.next_element::<IgnoredAny>()?.is_some() {}
        Ok(outcome)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Outcome, A::Error> {
        let key = access.next_key_seed(Key)?;
        if key.as_deref().is_some_and(marks_number) {
            let digits: String = access.next_value()?;
            return self.scalar(Input::Number(digits.parse().map_err(Error::custom)?));
        }
        let mut entries = LiveEntries {
            access,
            level: self.level.deeper()?,
            ended: key.is_none(),
            key,
            error: None,
        };
        let outcome = (self.take)(Input::Object(&mut entries));
        if let Some(error) = entries.error {
            return Err(error);
        }
        let outcome = self.level.settle(outcome)?;
        let mut access = entries.access;
        if entries.key.is_some() {
            access.next_value::<IgnoredAny>()?;
        }
        while !entries.ended && access.next_key_seed(Key)?.is_some() {
            access.next_value::<IgnoredAny>()?;
        }
        Ok(outcome)
    }
}

/// With `arbitrary_precision`, which any crate in a build can turn on, serde_json hands a number
/// over as an object with this one key. Only then does a `Number` hold 128 bits.
fn marks_number(key: &str) -> bool {
    key == "$serde_json::private::Number" && Number::from_u128(u128::MAX).is_some()
}

/// Keeps the deserializer's error, whose type the readers do not know, until they have returned.
fn hold<T, E>(result: Result<T, E>, held: &mut Option<E>) -> Outcome<T> {
    result.map_err(|error| {
        *held = Some(error);
        Fault::Source
    })
}

struct LiveItems<A, E> {
    access: A,
    level: Level,
    ended: bool,
    error: Option<E>,
}

impl<'de, A: SeqAccess<'de>> Items for LiveItems<A, A::Error> {
    fn next(&mut self, recover: bool, take: Take<'_>) -> Outcome<bool> {
        let seed = self.level.seed(recover, take);
        let item = hold(self.access.next_element_seed(seed), &mut self.error)?;
        self.ended = item.is_none();
        Ok(item.transpose()?.is_some())
    }
}

struct LiveEntries<'de, A: MapAccess<'de>> {
    access: A,
    level: Level,
    /// The key whose value has not been read yet.
    key: Option<Cow<'de, str>>,
    ended: bool,
    error: Option<A::Error>,
}

impl<'de, A: MapAccess<'de>> Entries for LiveEntries<'de, A> {
    fn key(&mut self) -> Outcome<Option<&str>> {
        if self.key.is_none() && !self.ended {
            self.key = hold(self.access.next_key_seed(Key), &mut self.error)?;
            self.ended = self.key.is_none();
        }
        Ok(self.key.as_deref())
    }

    fn value(&mut self, recover: bool, take: Take<'_>) -> Outcome {
        self.key = None;
        let seed = self.level.seed(recover, take);
        hold(self.access.next_value_seed(seed), &mut self.error)?
    }
}

/// Reads a key without allocating, where the source can lend it.
struct Key;

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Key {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string key")
    }

    fn visit_borrowed_str<E: Error>(self, key: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(key))
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key.to_owned()))
    }

    fn visit_string<E: Error>(self, key: String) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key))
    }
}
