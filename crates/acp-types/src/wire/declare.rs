//! The macros that declare ids, enums, unions and methods.

/// Implements serde's traits through `Wire`.
macro_rules! serde_by_wire {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&$crate::wire::Wire::view(self), out)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                let mut value: Self = $crate::wire::Wire::blank();
                $crate::wire::deserialize(source, &mut value)?;
                Ok(value)
            }
        }
    };
}

/// The slips that `v1/slips.rs` lists for a type, or none.
macro_rules! forgiven {
    ($name:ident) => {{
        #[allow(unused_imports, reason = "a type's own constant takes precedence")]
        use $crate::wire::NoSlips as _;
        $name::FORGIVEN
    }};
}

/// Gives a newtype the JSON form of what it wraps, or reads that with a function of its own.
macro_rules! transparent {
    ($name:ident) => {
        transparent!($name, $crate::wire::Input::parse);
    };
    ($name:ident, $read:path) => {
        impl $crate::wire::Wire for $name {
            #[inline]
            fn blank() -> Self {
                Self($crate::wire::Wire::blank())
            }

            #[inline]
            fn read(
                &mut self,
                input: $crate::wire::Input<'_>,
                _: $crate::wire::Mode,
            ) -> $crate::wire::Outcome {
                self.0 = $read(input)?;
                Ok(())
            }

            fn view(&self) -> $crate::wire::View<'_> {
                $crate::wire::Wire::view(&self.0)
            }
        }

        serde_by_wire!($name);
    };
}

/// Declares opaque string ids that are cheap to clone.
macro_rules! id {
    ($($(#[doc = $doc:literal])* pub struct $name:ident;)*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            /// Any string is a valid id.
            pub fn new(id: impl Into<std::sync::Arc<str>>) -> Self {
                Self(id.into())
            }

            /// The id as it is on the wire.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        from! {
            |id: &str| -> $name { Self::new(id) }
            |id: String| -> $name { Self::new(id) }
            |id: &String| -> $name { Self::new(id.as_str()) }
            |id: &$name| -> $name { id.clone() }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        like_str!($name);
        transparent!($name, $crate::wire::id_text);
        schema!($name, [$($doc)*], same_as(String));
    )*};
}

/// Prints and compares a type as its `as_str()`.
macro_rules! like_str {
    ($name:ident) => {
        impl std::fmt::Display for $name {
            #[inline]
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl AsRef<str> for $name {
            #[inline]
            fn as_ref(&self) -> &str {
                self.as_str()
            }
        }

        impl PartialEq<str> for $name {
            #[inline]
            fn eq(&self, other: &str) -> bool {
                self.as_str() == other
            }
        }

        impl PartialEq<&str> for $name {
            #[inline]
            fn eq(&self, other: &&str) -> bool {
                self.as_str() == *other
            }
        }
    };
}

/// Implements `From`, one conversion a closure.
macro_rules! from {
    ($(|$value:ident: $source:ty| -> $target:ty $body:block)*) => {$(
        impl From<$source> for $target {
            #[inline]
            fn from($value: $source) -> Self $body
        }
    )*};
}

/// Declares enums that are a string on the wire. The first value stands in for a garbled one.
macro_rules! string_enum {
    ($(
        $(#[doc = $doc:literal])*
        pub enum $name:ident { $($(#[doc = $value_doc:literal])* $value:ident = $text:literal,)* }
    )*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[doc = $value_doc])* $value,)*
            /// A value that this release does not know. Make one with `From<&str>`, and test for
            /// one with `as_str`, which keeps working once a release knows it.
            Unknown($crate::UnknownValue),
        }

        impl $name {
            /// The value as it is on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$value => $text,)*
                    Self::Unknown(value) => value.as_str(),
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$value,)*
                    _ => Self::Unknown($crate::UnknownValue::new(text)),
                }
            }
        }

        impl $crate::wire::Wire for $name {
            #[inline]
            fn blank() -> Self {
                first!($(Self::$value),*)
            }

            #[inline]
            fn read(
                &mut self,
                input: $crate::wire::Input<'_>,
                _: $crate::wire::Mode,
            ) -> $crate::wire::Outcome {
                let $crate::wire::Input::Text(text) = input else {
                    return Err(input.mismatch("a string"));
                };
                *self = Self::from(&*text);
                if let Self::Unknown(_) = self
                    && let Some(word) = $crate::wire::respelled(&text, &mut [$($text),*].into_iter())
                {
                    *self = Self::from(word);
                }
                Ok(())
            }

            fn view(&self) -> $crate::wire::View<'_> {
                $crate::wire::View::Text(self.as_str())
            }
        }

        like_str!($name);
        serde_by_wire!($name);
        schema!($name, [$($doc)*], string_enum($($text)*));
    )*};
}

macro_rules! first {
    ($first:expr $(, $rest:expr)*) => {
        $first
    };
}

/// Declares enums of structs, told apart by the string under one key.
///
/// A variant with `if test` is written without the tag, and read where `test` accepts the object.
/// Each payload converts into the enum unless it is marked `[shared]` by several variants.
macro_rules! tagged_union {
    ($(
        $(#[doc = $doc:literal])*
        pub enum $name:ident by $key:literal {$(
            $(#[doc = $variant_doc:literal])*
            $variant:ident($payload:ident) = $tag:literal $(if $test:ident)? $([$shared:ident])?,
        )*}
    )*) => {$(
        $(#[doc = $doc])*
        #[derive(Debug, PartialEq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[doc = $variant_doc])* $variant($payload),)*
            /// A kind that this release does not know, with all its fields.
            Unknown($crate::UnknownVariant),
        }

        // A derived `clone` is compiled again wherever it is called. A generic function that is never
        // inline is compiled once, by the first crate that needs it.
        impl Clone for $name {
            #[inline]
            fn clone(&self) -> Self {
                #[inline(never)]
                fn copy<T: std::borrow::Borrow<$name>>(value: &T) -> $name {
                    match value.borrow() {
                        $($name::$variant(payload) => $name::$variant(payload.clone()),)*
                        $name::Unknown(unknown) => $name::Unknown(unknown.clone()),
                    }
                }
                copy(self)
            }
        }

        impl $name {
            #[doc = concat!("The name of the kind, as in the `", $key, "` field on the wire.")]
            pub fn tag(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $tag,)*
                    Self::Unknown(unknown) => unknown.tag(),
                }
            }

            const VARIANTS: &[$crate::wire::Variant] =
                &[$($crate::wire::Variant::new($tag) $(.implied($test))?),*];
        }

        impl $crate::wire::Wire for $name {
            const SLIPS: &[$crate::wire::Slip] = forgiven!($name);

            #[inline]
            fn blank() -> Self {
                Self::Unknown($crate::wire::Wire::blank())
            }

            #[inline]
            fn read(
                &mut self,
                input: $crate::wire::Input<'_>,
                mode: $crate::wire::Mode,
            ) -> $crate::wire::Outcome {
                use $crate::wire::{Slot, Tag, Wire};
                let (key, variants, slips) = ($key, Self::VARIANTS, Self::SLIPS);
                $crate::wire::Union { key, variants, slips }.read(input, &mut |tag, rest| {
                    *self = match tag {
                        $(Tag::Known($tag) => Self::$variant(Wire::blank()),)*
                        other => Self::Unknown($crate::UnknownVariant::new(other)),
                    };
                    let payload: &mut dyn Slot = match self {
                        $(Self::$variant(payload) => payload,)*
                        Self::Unknown(payload) => payload,
                    };
                    payload.fill(rest, mode)
                })
            }

            fn view(&self) -> $crate::wire::View<'_> {
                $crate::wire::View::Object(self)
            }
        }

        impl $crate::wire::Object for $name {
            fn entries<'a>(&'a self, each: &mut dyn FnMut($crate::wire::Entry<'a, '_>)) {
                let (tagged, payload): (bool, &dyn $crate::wire::Object) = match self {
                    $(Self::$variant(payload) => (is_empty!($($test)?), payload),)*
                    Self::Unknown(payload) => (true, payload),
                };
                if tagged {
                    each($crate::wire::Entry::Known($key, $crate::wire::View::Text(self.tag())));
                }
                payload.entries(each);
            }
        }

        $(from_payload!($name::$variant($payload) $($shared)?);)*
        serde_by_wire!($name);
        schema!($name, [$($doc)*], union($key, $($payload),*));
    )*};
}

macro_rules! is_empty {
    () => {
        true
    };
    ($token:tt) => {
        false
    };
}

macro_rules! from_payload {
    ($name:ident::$variant:ident($payload:ident)) => {
        from!(|payload: $payload| -> $name { Self::$variant(payload) });
    };
    ($name:ident::$variant:ident($payload:ident) shared) => {};
}

/// Ties params to their method's name, and with `->` to its result.
macro_rules! method {
    ($method:literal: $params:ident -> $result:ident) => {
        impl $crate::Request for $params {
            const METHOD: &'static str = $method;
            type Response = $result;
        }
    };
    ($method:literal: $params:ident) => {
        impl $crate::Notification for $params {
            const METHOD: &'static str = $method;
        }
    };
}
