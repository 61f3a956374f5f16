//! Reading an object whose tag says which struct it is.

use serde_json::{Map, Value};

use super::buffered::{HeldEntries, collect_object, feed_object, next_value};
use super::{Entries, Fault, Input, Outcome, Take, feed};

type Test = fn(&Map<String, Value>) -> bool;

pub(crate) struct Variant {
    pub(super) tag: &'static str,
    /// For a variant that is written without its tag: whether an object is one of it.
    pub(super) implied: Option<Test>,
}

impl Variant {
    pub(crate) const fn new(tag: &'static str) -> Self {
        Self { tag, implied: None }
    }

    pub(crate) const fn implied(mut self, test: Test) -> Self {
        self.implied = Some(test);
        self
    }
}

pub(crate) enum Tag {
    Known(&'static str),
    Unknown(String),
}

/// Reads the rest of the object as the variant with this tag.
type Choose<'a> = &'a mut dyn FnMut(Tag, Input<'_>) -> Outcome;

pub(crate) fn read_union(
    input: Input<'_>,
    key: &'static str,
    variants: &[Variant],
    choose: Choose<'_>,
) -> Outcome {
    match input {
        Input::Shared(rest) => {
            let value = rest.remove(key).ok_or_else(|| Fault::missing(key))?;
            let tag = read_tag(variants, |take| feed(value, take));
            choose(tag.map_err(|fault| fault.under(key))?, Input::Shared(rest))
        }
        Input::Object(entries) if variants.iter().all(|v| v.implied.is_none()) => {
            read_tagged(entries, key, variants, choose)
        }
        other => {
            let map = collect_object(other)?;
            let fits = |variant: &&Variant| variant.implied.is_some_and(|test| test(&map));
            match variants.iter().find(fits) {
                Some(found) => feed_object(map, &mut |input| choose(Tag::Known(found.tag), input)),
                None => read_tagged(&mut HeldEntries::new(map), key, variants, choose),
            }
        }
    }
}

/// Only the entries in front of the tag are buffered, so there are none when it comes first.
fn read_tagged(
    live: &mut dyn Entries,
    key: &'static str,
    variants: &[Variant],
    choose: Choose<'_>,
) -> Outcome {
    let mut early: Option<Map<String, Value>> = None;
    loop {
        match live.key()? {
            None => return Err(Fault::missing(key)),
            Some(found) if found == key => break,
            Some(found) => {
                let found = found.to_owned();
                let value = next_value(live)?;
                early.get_or_insert_default().insert(found, value);
            }
        }
    }
    let tag = read_tag(variants, |take| live.value(false, take))?;
    let early = early.map(HeldEntries::new);
    choose(tag, Input::Object(&mut Payload { key, early, live }))
}

fn read_tag(variants: &[Variant], source: impl FnOnce(Take<'_>) -> Outcome) -> Outcome<Tag> {
    let mut tag = Tag::Known("");
    source(&mut |input| {
        let Input::Text(text) = input else {
            return Err(input.mismatch("a string"));
        };
        let named = |variant: &&Variant| variant.tag == text && variant.implied.is_none();
        tag = match variants.iter().find(named) {
            Some(variant) => Tag::Known(variant.tag),
            None => Tag::Unknown(text.into_owned()),
        };
        Ok(())
    })?;
    Ok(tag)
}

/// The entries around the tag.
struct Payload<'a> {
    key: &'static str,
    early: Option<HeldEntries>,
    live: &'a mut dyn Entries,
}

impl Entries for Payload<'_> {
    fn key(&mut self) -> Outcome<Option<&str>> {
        self.early.take_if(|early| !early.has_more());
        if let Some(early) = &mut self.early {
            return early.key();
        }
        match self.live.key()? {
            // Two readers could disagree on which tag counts, and one may be a permission.
            Some(key) if key == self.key => Err(Fault::new(format!("duplicate field `{key}`"))),
            key => Ok(key),
        }
    }

    fn value(&mut self, recover: bool, take: Take<'_>) -> Outcome {
        match &mut self.early {
            Some(early) => early.value(recover, take),
            None => self.live.value(recover, take),
        }
    }
}

impl From<Tag> for String {
    fn from(tag: Tag) -> Self {
        match tag {
            Tag::Known(tag) => tag.to_owned(),
            Tag::Unknown(tag) => tag,
        }
    }
}

/// The `type` of an object, for the tests that recognise a variant written without one.
pub(crate) fn type_of(object: &Map<String, Value>) -> Option<&str> {
    object.get("type")?.as_str()
}
