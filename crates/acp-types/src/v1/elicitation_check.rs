//! Holds the answers in a form to its schema. The agent and the client both do, since neither can
//! count on the other. This is for `acp-agent` and `acp-client`, and no part of the API.

use super::{
    ElicitationContent, ElicitationContentValue as Value, ElicitationPropertySchema as Field,
    ElicitationSchema, EnumOption, MultiSelectItems,
};

/// What is wrong with a filled-in form. It names the field and never its value, which is the user's.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit<'a> {
    Missing(&'a str),
    Invalid(&'a str),
}

impl<'a> Misfit<'a> {
    /// The field's name.
    pub fn name(self) -> &'a str {
        let (Self::Missing(name) | Self::Invalid(name)) = self;
        name
    }
}

impl ElicitationSchema {
    /// The first thing that is wrong with `content`. Fields that were not asked for are ignored.
    #[doc(hidden)]
    pub fn misfit(&self, content: Option<&ElicitationContent>) -> Option<Misfit<'_>> {
        let value = |name: &str| content?.get(name);
        let mut required = self.required.iter().flatten();
        if let Some(name) = required.find(|name| value(name).is_none()) {
            return Some(Misfit::Missing(name));
        }
        let mut fields = self.properties.iter();
        let (name, _) =
            fields.find(|(name, field)| value(name).is_some_and(|v| !fits(field, v)))?;
        Some(Misfit::Invalid(name))
    }

    /// Drops the fields that were not asked for. Where a client sent the text of an input as it
    /// was typed, reads it as what the field wants.
    #[doc(hidden)]
    #[inline]
    pub fn tidy(&self, content: &mut ElicitationContent) {
        content.retain(|name, value| {
            let field = self.properties.get(name);
            if let Some(meant) = field
                .zip(value.as_str())
                .and_then(|(f, text)| typed(f, text))
            {
                *value = meant;
            }
            field.is_some()
        });
    }
}

fn typed(field: &Field, text: &str) -> Option<Value> {
    let whole = || text.parse().ok().map(Value::Integer);
    match field {
        Field::Integer(_) => whole(),
        Field::Number(_) => whole().or_else(|| text.parse().ok().map(Value::Number)),
        Field::Boolean(_) => text.parse().ok().map(Value::Boolean),
        Field::Array(_) => Some(Value::StringArray(vec![text.to_owned()])),
        _ => None,
    }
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
                && offers_all(&field.items, picks)
        }
        // The agent made up an unknown type of field, so only it can judge the value.
        (Field::Boolean(_), Value::Boolean(_)) | (Field::Unknown(_), _) => true,
        _ => false,
    }
}

/// Through a set, since both lists are as long as the peer likes.
fn offers_all(items: &MultiSelectItems, picks: &[String]) -> bool {
    let offered: std::collections::HashSet<_> = match items {
        MultiSelectItems::String(items) => items.values.iter().map(String::as_str).collect(),
        MultiSelectItems::Titled(items) => items.options.iter().map(|o| o.value.as_str()).collect(),
        MultiSelectItems::Unknown(_) => return true,
    };
    picks.iter().all(|pick| offered.contains(pick.as_str()))
}

fn within<T: PartialOrd>(value: T, least: Option<T>, most: Option<T>) -> bool {
    least.is_none_or(|least| least <= value) && most.is_none_or(|most| value <= most)
}

fn lists(choices: &[EnumOption], text: &str) -> bool {
    choices.iter().any(|choice| choice.value == text)
}
