//! The kinds of slip that a type can forgive. `v1/slips.rs` says which type forgives which.
//!
//! Each is looked at only once the input has failed to fit, so good input pays nothing.

use serde_json::{Map, Value};

use super::buffered::collect;
use super::{Input, Outcome, Take, feed};

type Rewrite = fn(Value) -> Option<Value>;

#[derive(Clone, Copy)]
pub(crate) enum Slip {
    /// Makes the object from a value that is no object.
    Whole(Rewrite),
    /// Makes a list of this type from a value that is no list.
    List(Rewrite),
    /// Rewrites an object of a union whose tag is missing or unknown.
    Untagged(fn(&mut Map<String, Value>)),
    /// Rewrites the value under a key. This one always buffers, so it is for small values.
    Reshaped(&'static str, fn(Value) -> Value),
    /// A missing key has the value of another: an unknown one, or a string that was read.
    From(&'static str, &'static str),
    /// A missing key has this value, written in JSON.
    Assumed(&'static str, &'static str),
    /// A missing key's value is worked out from the unknown fields, which it may use up.
    Derived(&'static str, fn(&mut Map<String, Value>) -> Option<Value>),
    /// The fields of a key's object stand in the enclosing one. The second key shows that they do.
    Flat(&'static str, &'static str),
    /// The object's own fields stand one level down, under this key.
    Nested(&'static str),
}

impl Slip {
    /// The key that this supplies when it is missing.
    pub(super) fn supplies(&self) -> Option<&'static str> {
        match *self {
            Self::From(key, _) | Self::Assumed(key, _) => Some(key),
            Self::Derived(key, _) | Self::Flat(key, _) => Some(key),
            _ => None,
        }
    }
}

/// The slips of a type that has no constant of this name, which would take precedence.
pub(crate) trait NoSlips {
    const FORGIVEN: &'static [Slip] = &[];
}

impl<T> NoSlips for T {}

/// Reads `input`, which is no object, as the object that it stands for.
#[cold]
pub(super) fn as_object(input: Input<'_>, slips: &[Slip], take: Take<'_>) -> Outcome {
    let rewrite = slips.iter().find_map(|slip| match slip {
        Slip::Whole(rewrite) => Some(*rewrite),
        _ => None,
    });
    rewritten(input, "an object", rewrite, take)
}

/// Reads `input`, which is no list, as the list that it stands for.
#[cold]
pub(super) fn as_list(input: Input<'_>, slips: &[Slip], take: Take<'_>) -> Outcome {
    let rewrite = slips.iter().find_map(|slip| match slip {
        Slip::List(rewrite) => Some(*rewrite),
        _ => None,
    });
    rewritten(input, "an array", rewrite, take)
}

fn rewritten(input: Input<'_>, wanted: &str, rewrite: Option<Rewrite>, take: Take<'_>) -> Outcome {
    let mismatch = input.mismatch(wanted);
    let Some(rewrite) = rewrite else {
        return Err(mismatch);
    };
    feed(rewrite(collect(input)?).ok_or(mismatch)?, take)
}

/// The word of `known` that `text` is in another case, such as `endTurn` for `end_turn`. A
/// private value, which starts with `_`, is never one.
#[cold]
pub(crate) fn respelled(
    text: &str,
    known: &mut dyn Iterator<Item = &'static str>,
) -> Option<&'static str> {
    let american = text.eq_ignore_ascii_case("canceled");
    let text = if american { "cancelled" } else { text };
    let mut matches = known.filter(|word| !text.starts_with('_') && same_letters(text, word));
    matches.next()
}

pub(super) fn same_letters(one: &str, other: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        let bytes = word.bytes().filter(|byte| !matches!(byte, b'_' | b'-'));
        bytes.map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
