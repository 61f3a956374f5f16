//! Checks a submitted form against its schema, since a client may not have. No I/O.

use acp_types::v1::{
    ElicitationContent, ElicitationContentValue as Value, ElicitationPropertySchema as Field,
    ElicitationSchema, EnumOption, MultiSelectItems,
};

use crate::{Error, ErrorKind, Result};

/// Also drops the fields that were not asked for.
pub(crate) fn check(schema: &ElicitationSchema, content: &mut ElicitationContent) -> Result<()> {
    content.retain(|name, _| schema.properties.contains_key(name));
    let mut required = schema.required.iter().flatten();
    let missing = required.find(|name| !content.contains_key(*name));
    let misfits = content.iter();
    let mut misfits = misfits.filter(|(name, value)| !fits(&schema.properties[*name], value));
    match missing.or_else(|| misfits.next().map(|(name, _)| name)) {
        None => Ok(()),
        Some(name) => {
            let message = format!("The form's field `{name}` is missing or not valid");
            Err(Error::new(ErrorKind::Decode, message))
        }
    }
}

fn fits(field: &Field, value: &Value) -> bool {
    match (field, value) {
        (Field::String(field), Value::String(text)) => {
            let (min, max) = (field.min_length, field.max_length);
            within(
                text.chars().count() as u64,
                min.map(u64::from),
                max.map(u64::from),
            ) && field.values.as_ref().is_none_or(|all| all.contains(text))
                && field.one_of.as_ref().is_none_or(|all| lists(all, text))
        }
        (Field::Integer(field), Value::Integer(number)) => {
            within(*number, field.minimum, field.maximum)
        }
        (Field::Number(field), value) => {
            (value.as_f64()).is_some_and(|number| within(number, field.minimum, field.maximum))
        }
        (Field::Boolean(_), Value::Boolean(_)) => true,
        (Field::Array(field), Value::StringArray(picks)) => {
            within(picks.len() as u64, field.min_items, field.max_items)
                && picks.iter().all(|pick| match &field.items {
                    MultiSelectItems::String(items) => items.values.contains(pick),
                    MultiSelectItems::Titled(items) => lists(&items.options, pick),
                    _ => true,
                })
        }
        // The agent made up this type of field, so only it can judge the value.
        (Field::Unknown(_), _) => true,
        _ => false,
    }
}

fn lists(options: &[EnumOption], value: &str) -> bool {
    options.iter().any(|option| option.value == value)
}

fn within<T: PartialOrd>(value: T, min: Option<T>, max: Option<T>) -> bool {
    min.is_none_or(|min| min <= value) && max.is_none_or(|max| value <= max)
}
