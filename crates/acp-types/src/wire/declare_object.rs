//! The macros that declare structs.

/// Declares structs that have the usual `_meta` field. See `bare_object!` for the syntax.
macro_rules! object {
    ($($(#[doc = $doc:literal])* pub struct $name:ident $given:tt { $($optional:tt)* })*) => {$(
        bare_object! {
            $(#[doc = $doc])*
            pub struct $name $given {
                $($optional)*
                /// Custom data, to which the protocol gives no meaning.
                meta as "_meta": Option<Meta> [lenient],
            }
        }
    )*};
}

/// Declares structs, each with `new`, setters and a place for unknown fields.
///
/// The fields in parentheses are required and are the arguments of `new`. Those in braces get a
/// setter. `as` gives the key on the wire, and the flags in brackets are methods of `Field`.
///
/// A type is matched name by name so that `argument!` can look into it. `>>` is one token, hence
/// the two ways to close it.
macro_rules! bare_object {
    ($(
        $(#[doc = $doc:literal])*
        pub struct $name:ident ($(
            $(#[doc = $given_doc:literal])*
            $given:ident $(as $given_key:literal)?: $g:ident $(<$g1:ident>)?
            $([$($given_flag:ident),*])?,
        )*) {$(
            $(#[doc = $field_doc:literal])*
            $field:ident $(as $key:literal)?:
            $t:ident $(<$t1:ident $(>)? $(<$t2:ident>>)?)?
            $([$($flag:ident),*])?,
        )*}
    )*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $given_doc])* pub $given: $g $(<$g1>)?,)*
            $($(#[doc = $field_doc])* pub $field: $t $(<$t1 $(<$t2>)?>)?,)*
            /// Fields that this release does not know. They are written back.
            pub unknown: $crate::UnknownFields,
        }

        impl $name {
            /// Takes what is required and leaves the rest empty.
            pub fn new($($given: argument!($g $($g1)?)),*) -> Self {
                Self {
                    $($given: convert!($given, $g $($g1)?),)*
                    $($field: $crate::wire::Wire::blank(),)*
                    unknown: $crate::UnknownFields::new(),
                }
            }

            $(
                $(#[doc = $field_doc])*
                #[must_use]
                pub fn $field(mut self, $field: argument!($t $($t1 $($t2)?)?)) -> Self {
                    self.$field = convert!($field, $t $($t1 $($t2)?)?);
                    self
                }
            )*

            const FIELDS: &[$crate::wire::Field] = &[
                $($crate::wire::Field::new(&[stringify!($given) $(, $given_key)?])
                    .required() $($(.$given_flag())*)?,)*
                $($crate::wire::Field::new(&[stringify!($field) $(, $key)?]) $($(.$flag())*)?,)*
            ];
        }

        default_unless_required!($name $($given)*);
        object_traits!($name $($given)* $($field)*);
        schema!($name, [$($doc)*], object(
            $($g $(<$g1>)?: [$($given_doc)*],)*
            $($t $(<$t1 $(<$t2>)?>)?: [$($field_doc)*],)*
        ));
    )*};
}

macro_rules! default_unless_required {
    ($name:ident) => {
        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }
    };
    ($name:ident $($given:ident)+) => {};
}

/// Each method only lists the fields: the work is done once, in `wire::object`.
macro_rules! object_traits {
    ($name:ident $($field:ident)*) => {
        impl $crate::wire::Wire for $name {
            const SLIPS: &[$crate::wire::Slip] = forgiven!($name);

            #[inline]
            fn blank() -> Self {
                Self {
                    $($field: $crate::wire::Wire::blank(),)*
                    unknown: $crate::UnknownFields::new(),
                }
            }

            #[inline]
            fn read(
                &mut self,
                input: $crate::wire::Input<'_>,
                mode: $crate::wire::Mode,
            ) -> $crate::wire::Outcome {
                let Self { $($field,)* unknown } = self;
                $crate::wire::read_object(
                    input, mode, Self::FIELDS, Self::SLIPS, &mut [$($field),*], unknown,
                )
            }

            fn view(&self) -> $crate::wire::View<'_> {
                $crate::wire::View::Object(self)
            }
        }

        impl $crate::wire::Object for $name {
            fn entries<'a>(&'a self, each: &mut dyn FnMut($crate::wire::Entry<'a, '_>)) {
                let views = &[$($crate::wire::Wire::view(&self.$field)),*];
                $crate::wire::write_object(Self::FIELDS, views, &self.unknown, each);
            }
        }

        impl std::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let (name, unknown) = (stringify!($name), &self.unknown);
                $crate::wire::debug_object(f, name, Self::FIELDS, &[$(&self.$field),*], unknown)
            }
        }

        serde_by_wire!($name);
    };
}

/// What `new` or a setter takes for a field of this type. Numbers are taken as they are, since
/// an integer literal cannot be inferred through `Into`.
macro_rules! argument {
    (bool) => { bool };
    (u64) => { u64 };
    (f64) => { f64 };
    (Option u32) => { impl Into<Option<u32>> };
    (Option u64) => { impl Into<Option<u64>> };
    (Option i64) => { impl Into<Option<i64>> };
    (Option f64) => { impl Into<Option<f64>> };
    (Vec $item:ident) => { impl IntoIterator<Item = impl Into<$item>> };
    ($wrapper:ident Vec $item:ident) => { impl IntoIterator<Item = impl Into<$item>> };
    (Option Box $type:ident) => { $type };
    (Option $type:ident) => { impl Into<$type> };
    ($type:ident $($parameter:ident)?) => { impl Into<$type $(<$parameter>)?> };
}

/// Turns what `argument!` takes into the field's type.
macro_rules! convert {
    ($value:ident, Vec $item:ident) => { $value.into_iter().map(Into::into).collect() };
    ($value:ident, Option Vec $item:ident) => { Some(convert!($value, Vec $item)) };
    ($value:ident, Patch Vec $item:ident) => { Patch::Set(convert!($value, Vec $item)) };
    ($value:ident, Option u32) => { $value.into() };
    ($value:ident, Option u64) => { $value.into() };
    ($value:ident, Option i64) => { $value.into() };
    ($value:ident, Option f64) => { $value.into() };
    ($value:ident, Option $($type:ident)+) => { Some($value.into()) };
    ($value:ident, $($type:ident)+) => { $value.into() };
}
