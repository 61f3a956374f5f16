//! How the types are read and written.
//!
//! Derived serde code is generic, so every type would be compiled again for every deserializer
//! and serializer in the program. Here only `de` and `ser` know serde. They turn any format into
//! an [`Input`] and any [`View`] into a format, and nothing between is generic over a format.
//! Since a value of the wrong shape is then our finding and not the parser's, a lenient field
//! recovers from it without buffering.
//!
//! Each type's `read` is inline, and so is compiled by the crate that reads that type. An agent only
//! writes half of them, and a client the other half.

#[macro_use]
mod declare;
#[macro_use]
mod declare_object;
#[macro_use]
mod declare_schema;

mod buffered;
mod de;
mod input;
mod object;
#[cfg(feature = "schemars")]
pub(crate) mod schema;
mod ser;
mod slip;
mod standard;
mod union;

pub(crate) use buffered::feed;
pub(crate) use de::deserialize;
pub(crate) use input::{Entries, Fault, Input, Items, Outcome, Take};
pub(crate) use object::{Field, debug_object, read_object, write_object};
pub(crate) use ser::{Entry, List, Object, View};
pub(crate) use slip::{NoSlips, Slip, respelled};
pub(crate) use standard::id_text;
pub(crate) use union::{Tag, Union, Variant, type_of};

/// What happens to a value that does not fit its field.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// It fails the object that holds it.
    Strict,
    /// As `Strict`, but `null` stands for the empty value.
    NullIsEmpty,
    /// It reads as the empty value. In a list, only the bad items are left out.
    Lenient,
}

/// A type with a JSON form.
pub(crate) trait Wire: Sized {
    /// What a list of this type needs to know of its slips.
    const SLIPS: &[Slip] = &[];

    /// The value of an absent field, and the one that reading starts from.
    fn blank() -> Self;

    /// Fills a blank value in place. After a fault it may be half filled.
    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome;

    fn view(&self) -> View<'_>;
}

/// The reading half of [`Wire`] as a trait object.
pub(crate) trait Slot {
    fn fill(&mut self, input: Input<'_>, mode: Mode) -> Outcome;
    fn reset(&mut self);
    /// The string that has been read, if it is one.
    fn text(&self) -> Option<&str>;
}

impl<T: Wire> Slot for T {
    fn fill(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        self.read(input, mode)
    }

    fn reset(&mut self) {
        *self = T::blank();
    }

    fn text(&self) -> Option<&str> {
        match self.view() {
            View::Text(text) => Some(text),
            _ => None,
        }
    }
}
