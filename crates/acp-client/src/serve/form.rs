//! Holding the answers in a form to its schema.

use acp_types::v1::{self, ElicitationContentValue as Value, ElicitationPropertySchema as Field};

use crate::{Error, Result};

pub(crate) fn schema(request: &v1::CreateElicitationRequest) -> Option<v1::ElicitationSchema> {
    match &request.mode {
        v1::ElicitationMode::Form(form) => Some(form.requested_schema.clone()),
        _ => None,
    }
}

/// The error names the field and never its value, which is the user's.
pub(crate) fn check(
    schema: Option<&v1::ElicitationSchema>,
    answer: &v1::CreateElicitationResponse,
) -> Result<()> {
    let (Some(schema), v1::ElicitationAction::Accept(_)) = (schema, &answer.action) else {
        return Ok(());
    };
    let value = |name| answer.content().and_then(|content| content.get(name));
    if let Some(name) = schema
        .required
        .iter()
        .flatten()
        .find(|&name| value(name).is_none())
    {
        return Err(Error::misuse(format!(
            "the field `{name}` is required; fill it in"
        )));
    }
    for (name, field) in &schema.properties {
        if value(name).is_some_and(|value| !fits(field, value)) {
            return Err(Error::misuse(format!(
                "the field `{name}` has the wrong type, is out of bounds or is none of its choices"
            )));
        }
    }
    Ok(())
}

fn fits(field: &Field, value: &Value) -> bool {
    match (field, value) {
        (Field::String(field), Value::String(text)) => {
            let length = u32::try_from(text.chars().count()).unwrap_or(u32::MAX);
            within(length, field.min_length, field.max_length)
                && field.values.as_ref().is_none_or(|all| all.contains(text))
                && field.one_of.as_ref().is_none_or(|all| lists(all, text))
        }
        (Field::Number(field), value) => value.as_f64().is_some_and(|number| {
            number.is_finite() && within(number, field.minimum, field.maximum)
        }),
        (Field::Integer(field), Value::Integer(number)) => {
            within(*number, field.minimum, field.maximum)
        }
        (Field::Array(field), Value::StringArray(picks)) => {
            within(picks.len() as u64, field.min_items, field.max_items)
                && picks.iter().all(|pick| match &field.items {
                    v1::MultiSelectItems::String(items) => items.values.contains(pick),
                    v1::MultiSelectItems::Titled(items) => lists(&items.options, pick),
                    _ => true,
                })
        }
        (Field::Boolean(_), Value::Boolean(_)) | (Field::Unknown(_), _) => true,
        _ => false,
    }
}

fn within<T: PartialOrd>(value: T, least: Option<T>, most: Option<T>) -> bool {
    least.is_none_or(|least| least <= value) && most.is_none_or(|most| value <= most)
}

fn lists(choices: &[v1::EnumOption], text: &str) -> bool {
    choices.iter().any(|choice| choice.value == text)
}
