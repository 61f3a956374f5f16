//! Reading an object whose tag says which struct it is.

use serde_json::{Map, Value};

use super::buffered::{HeldEntries, collect_object, feed_object, next_value};
use super::{Entries, Fault, Input, Outcome, Slip, Take, feed, respelled, slip};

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

pub(crate) struct Union {
    pub(crate) key: &'static str,
    pub(crate) variants: &'static [Variant],
    pub(crate) slips: &'static [Slip],
}

impl Union {
    pub(crate) fn read(&self, input: Input<'_>, choose: Choose<'_>) -> Outcome {
        match input {
            Input::Shared(rest) => {
                self.mend(rest);
                choose(self.take_tag(rest)?, Input::Shared(rest))
            }
            Input::Object(entries) if self.variants.iter().all(|v| v.implied.is_none()) => {
                self.read_live(entries, choose)
            }
            object @ Input::Object(_) => self.read_held(collect_object(object)?, choose),
            other => slip::as_object(other, self.slips, &mut |object| {
                self.read_held(collect_object(object)?, choose)
            }),
        }
    }

    /// Only the entries in front of a known tag are buffered, so there are none when it comes first.
    fn read_live(&self, live: &mut dyn Entries, choose: Choose<'_>) -> Outcome {
        let key = self.key;
        let mut early: Option<Map<String, Value>> = None;
        loop {
            match live.key()? {
                None => return self.read_held(early.unwrap_or_default(), choose),
                Some(found) if found == key => break,
                Some(found) => {
                    let found = found.to_owned();
                    let value = next_value(live)?;
                    early.get_or_insert_default().insert(found, value);
                }
            }
        }
        let tag = self.read_tag(|take| live.value(false, take))?;
        let early = early.map(HeldEntries::new);
        let payload = Input::Object(&mut Payload { key, early, live });
        let Tag::Unknown(tag) = tag else {
            return choose(tag, payload);
        };
        let mut object = collect_object(payload)?;
        object.insert(key.to_owned(), tag.into());
        self.read_held(object, choose)
    }

    fn read_held(&self, mut object: Map<String, Value>, choose: Choose<'_>) -> Outcome {
        self.mend(&mut object);
        let fits = |variant: &&Variant| variant.implied.is_some_and(|test| test(&object));
        let mut tag = Some(match self.variants.iter().find(fits) {
            Some(implied) => Tag::Known(implied.tag),
            None => self.take_tag(&mut object)?,
        });
        feed_object(object, &mut |input| {
            tag.take().map_or(Ok(()), |tag| choose(tag, input))
        })
    }

    fn mend(&self, object: &mut Map<String, Value>) {
        for slip in self.slips {
            if let Slip::Untagged(mend) = slip {
                mend(object);
            }
        }
    }

    fn take_tag(&self, object: &mut Map<String, Value>) -> Outcome<Tag> {
        let value = object
            .remove(self.key)
            .ok_or_else(|| Fault::missing(self.key))?;
        let tag = self.read_tag(|take| feed(value, take));
        tag.map_err(|fault| fault.under(self.key))
    }

    fn read_tag(&self, source: impl FnOnce(Take<'_>) -> Outcome) -> Outcome<Tag> {
        let mut tag = Tag::Known("");
        source(&mut |input| {
            let Input::Text(text) = input else {
                return Err(input.mismatch("a string"));
            };
            let written = self.variants.iter().filter(|v| v.implied.is_none());
            let mut tags = written.map(|variant| variant.tag);
            let exact = tags.clone().find(|tag| *tag == text);
            tag = match exact.or_else(|| respelled(&text, &mut tags)) {
                Some(known) => Tag::Known(known),
                None => Tag::Unknown(text.into_owned()),
            };
            Ok(())
        })?;
        Ok(tag)
    }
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
