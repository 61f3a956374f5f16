//! The small part of JSON Schema in which a form is described.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::Meta;
use crate::wire::type_of;

type Properties = BTreeMap<String, ElicitationPropertySchema>;

string_enum! {
    /// The JSON type of a whole form.
    pub enum ElicitationSchemaType {
        /// An object, with one property for each field.
        Object = "object",
    }

    /// A well-known shape of text.
    pub enum StringFormat {
        /// A mail address.
        Email = "email",
        /// A URI.
        Uri = "uri",
        /// A day, such as `2026-03-01`.
        Date = "date",
        /// A moment, such as `2026-03-01T12:00:00Z`.
        DateTime = "date-time",
    }
}

tagged_union! {
    /// One field of a form.
    pub enum ElicitationPropertySchema by "type" {
        /// Text, or a single choice.
        String(StringPropertySchema) = "string",
        /// Any number.
        Number(NumberPropertySchema) = "number",
        /// A whole number.
        Integer(IntegerPropertySchema) = "integer",
        /// A tick box.
        Boolean(BooleanPropertySchema) = "boolean",
        /// A multiple choice.
        Array(MultiSelectPropertySchema) = "array",
    }

    /// What a multiple choice offers.
    pub enum MultiSelectItems by "type" {
        /// Strings that are their own labels.
        String(StringMultiSelectItems) = "string",
        /// Strings with labels. Written without a `type`.
        Titled(TitledMultiSelectItems) = "titled" if is_titled,
    }
}

fn is_titled(object: &Map<String, Value>) -> bool {
    match type_of(object) {
        None => true,
        Some("string") => object.contains_key("anyOf") && !object.contains_key("enum"),
        Some(_) => false,
    }
}

impl ElicitationSchema {
    /// Adds a field that the user may leave empty.
    #[must_use]
    pub fn property(
        mut self,
        name: impl Into<String>,
        schema: impl Into<ElicitationPropertySchema>,
    ) -> Self {
        self.properties.insert(name.into(), schema.into());
        self
    }

    /// Adds a field that the user has to fill in.
    #[must_use]
    pub fn required_property(
        mut self,
        name: impl Into<String>,
        schema: impl Into<ElicitationPropertySchema>,
    ) -> Self {
        let name = name.into();
        let required = self.required.get_or_insert_default();
        if !required.contains(&name) {
            required.push(name.clone());
        }
        self.property(name, schema)
    }
}

object! {
    /// A form: named fields, none of them nested.
    pub struct ElicitationSchema() {
        /// Always `object`.
        kind as "type": ElicitationSchemaType [lenient],
        /// The form's heading.
        title: Option<String> [lenient],
        /// Words to show above the fields.
        description: Option<String> [lenient],
        /// The fields, by name.
        properties: Properties,
        /// The names of the fields that may not stay empty.
        required: Option<Vec<String>>,
    }

    /// A text field, or with `values` or `one_of` a single choice.
    pub struct StringPropertySchema() {
        /// The label.
        title: Option<String> [lenient],
        /// Help for the user.
        description: Option<String> [lenient],
        /// The fewest characters allowed.
        min_length as "minLength": Option<u32>,
        /// The most characters allowed.
        max_length as "maxLength": Option<u32>,
        /// A regular expression that the text has to match.
        pattern: Option<String>,
        /// The shape that the text has to have.
        format: Option<StringFormat>,
        /// What the field starts with.
        default_value as "default": Option<String> [lenient],
        /// Choices that are their own labels.
        values as "enum": Option<Vec<String>>,
        /// Choices with labels.
        one_of as "oneOf": Option<Vec<EnumOption>>,
    }

    /// A field for any number.
    pub struct NumberPropertySchema() {
        /// The label.
        title: Option<String> [lenient],
        /// Help for the user.
        description: Option<String> [lenient],
        /// The lowest value allowed.
        minimum: Option<f64>,
        /// The highest value allowed.
        maximum: Option<f64>,
        /// What the field starts with.
        default_value as "default": Option<f64> [lenient],
    }

    /// A field for a whole number.
    pub struct IntegerPropertySchema() {
        /// The label.
        title: Option<String> [lenient],
        /// Help for the user.
        description: Option<String> [lenient],
        /// The lowest value allowed.
        minimum: Option<i64>,
        /// The highest value allowed.
        maximum: Option<i64>,
        /// What the field starts with.
        default_value as "default": Option<i64> [lenient],
    }

    /// A tick box.
    pub struct BooleanPropertySchema() {
        /// The label.
        title: Option<String> [lenient],
        /// Help for the user.
        description: Option<String> [lenient],
        /// Whether it starts ticked.
        default_value as "default": Option<bool> [lenient],
    }

    /// A multiple choice.
    pub struct MultiSelectPropertySchema(
        /// What there is to pick.
        items: MultiSelectItems,
    ) {
        /// The label.
        title: Option<String> [lenient],
        /// Help for the user.
        description: Option<String> [lenient],
        /// The fewest picks allowed.
        min_items as "minItems": Option<u64>,
        /// The most picks allowed.
        max_items as "maxItems": Option<u64>,
        /// What is picked at the start.
        default_value as "default": Option<Vec<String>> [lenient],
    }

    /// Choices that are their own labels.
    pub struct StringMultiSelectItems(
        /// The choices.
        values as "enum": Vec<String>,
    ) {}

    /// Choices with labels.
    pub struct TitledMultiSelectItems(
        /// The choices.
        options as "anyOf": Vec<EnumOption>,
    ) {}

    /// One choice with a label.
    pub struct EnumOption(
        /// What is sent when it is picked.
        value as "const": String,
        /// The label.
        title: String,
    ) {
        /// Help for the user.
        description: Option<String> [lenient],
    }
}
