//! The macro that implements `JsonSchema`.

/// Takes a type's name, its doc comment, and its shape with the types that it holds.
#[cfg(feature = "schemars")]
macro_rules! schema {
    ($name:ident, $doc:tt, same_as($type:ty)) => {
        schema!($name, $doc, |generator| generator.subschema_for::<$type>());
    };
    ($name:ident, $doc:tt, any_of($($type:ty),*)) => {
        schema!($name, $doc, |generator| {
            let branches = [$(generator.subschema_for::<$type>()),*];
            schemars::json_schema!({"anyOf": branches})
        });
    };
    ($name:ident, $doc:tt, string_enum($($text:literal)*)) => {
        schema!($name, $doc, |_generator| $crate::wire::schema::string_enum(&[$($text),*]));
    };
    ($name:ident, $doc:tt, object($($type:ty: [$($field_doc:literal)*],)*)) => {
        schema!($name, $doc, |_generator| $crate::wire::schema::object(Self::FIELDS, vec![$(
            $crate::wire::schema::described(_generator.subschema_for::<$type>(), &[$($field_doc),*])
        ),*]));
    };
    ($name:ident, $doc:tt, union($key:literal, $($type:ty),*)) => {
        schema!($name, $doc, |generator| {
            let payloads = vec![$(generator.subschema_for::<$type>()),*];
            $crate::wire::schema::union($key, Self::VARIANTS, payloads)
        });
    };
    ($name:ident, [$($doc:literal)*], |$generator:ident| $schema:expr) => {
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn schema_id() -> std::borrow::Cow<'static, str> {
                concat!(module_path!(), "::", stringify!($name)).into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $crate::wire::schema::described($schema, &[$($doc),*])
            }
        }
    };
}

#[cfg(not(feature = "schemars"))]
macro_rules! schema {
    ($($ignored:tt)*) => {};
}
