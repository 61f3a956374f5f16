//! Filling in a form, one field at a time, so that what is sent satisfies its schema.

use std::fmt::Display;

use acp_client::v1::{
    self, CreateElicitationResponse as Response, ElicitationContentValue as Value,
    ElicitationPropertySchema as Schema, StringFormat,
};
use regex_lite::Regex;

use crate::keyboard::Dialog;
use crate::screen::{BAD, FAINT, PLAIN};

/// `None` if the user leaves with Ctrl-D.
pub(crate) async fn fill(dialog: &Dialog<'_>, form: &v1::ElicitationSchema) -> Option<Response> {
    let mut fields = Vec::new();
    for (name, schema) in &form.properties {
        let required = form.required.iter().flatten().any(|other| other == name);
        match Field::new(name, schema, required) {
            Some(field) => fields.push(field),
            None if required => {
                let note = format!("Declined: {name:?} is a kind of field that is unknown here.");
                dialog.screen.line(BAD, note);
                return Some(Response::decline());
            }
            None => {}
        }
    }
    if !fields.is_empty() && !dialog.confirm("Fill it in?").await? {
        return Some(Response::decline());
    }
    loop {
        for field in &mut fields {
            field.ask(dialog).await?;
        }
        let actions = ["Send", "Edit", "Decline"].map(String::from);
        match dialog.pick(&actions).await? {
            0 => break,
            1 => {}
            _ => return Some(Response::decline()),
        }
    }
    let values = fields.into_iter().filter_map(|f| Some((f.name, f.value?)));
    Some(Response::submit(values))
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Schema,
    required: bool,
    title: &'a str,
    description: &'a str,
    /// Values and their titles, if the field takes only those.
    choices: Vec<(&'a str, &'a str)>,
    /// What Enter alone stands for: the default, and later the last answer.
    typed: String,
    value: Option<Value>,
}

impl<'a> Field<'a> {
    fn new(name: &'a str, schema: &'a Schema, required: bool) -> Option<Self> {
        fn text(default: Option<impl ToString>) -> Option<String> {
            default.map(|value| value.to_string())
        }
        let plain = |value: &'a String| (value.as_str(), value.as_str());
        let titled = |option: &'a v1::EnumOption| (option.value.as_str(), option.title.as_str());
        let mut choices = Vec::new();
        let (title, description, default) = match schema {
            Schema::String(s) => {
                choices.extend(s.one_of.iter().flatten().map(titled));
                if choices.is_empty() {
                    choices.extend(s.values.iter().flatten().map(plain));
                }
                (&s.title, &s.description, s.default_value.clone())
            }
            Schema::Number(s) => (&s.title, &s.description, text(s.default_value)),
            Schema::Integer(s) => (&s.title, &s.description, text(s.default_value)),
            Schema::Boolean(s) => {
                let default = s.default_value.map(|on| if on { "yes" } else { "no" });
                (&s.title, &s.description, text(default))
            }
            Schema::Array(s) => {
                match &s.items {
                    v1::MultiSelectItems::String(all) => {
                        choices.extend(all.values.iter().map(plain))
                    }
                    v1::MultiSelectItems::Titled(all) => {
                        choices.extend(all.options.iter().map(titled));
                    }
                    _ => return None,
                }
                let default = s.default_value.as_ref().map(|picks| picks.join(", "));
                (&s.title, &s.description, default)
            }
            _ => return None,
        };
        Some(Self {
            name,
            schema,
            required,
            title: title.as_deref().unwrap_or(name),
            description: description.as_deref().unwrap_or_default(),
            choices,
            typed: default.unwrap_or_default(),
            value: None,
        })
    }

    async fn ask(&mut self, dialog: &Dialog<'_>) -> Option<()> {
        dialog.screen.block(FAINT, "", self.description);
        for (number, (_, title)) in (1..).zip(&self.choices) {
            dialog.screen.line(PLAIN, format!("  {number}. {title}"));
        }
        let hint = match self.schema {
            Schema::Boolean(_) => " (y/n)",
            Schema::Array(_) => " (any, with commas)",
            _ if self.required => "",
            _ => " (optional)",
        };
        let question = match &*self.typed {
            "" => format!("{}{hint}:", self.title),
            typed => format!("{}{hint} [{typed}]:", self.title),
        };
        loop {
            let answer = dialog.ask(&question).await?;
            let typed = if answer.is_empty() {
                &self.typed
            } else {
                &answer
            };
            if typed.is_empty() && !self.required {
                return Some(());
            }
            match self.parse(typed) {
                Ok(value) => {
                    (self.typed, self.value) = (typed.clone(), Some(value));
                    return Some(());
                }
                Err(need) => dialog.screen.line(BAD, format!("  It must be {need}.")),
            }
        }
    }

    /// The error completes the sentence "It must be".
    fn parse(&self, typed: &str) -> Result<Value, String> {
        match self.schema {
            Schema::Array(schema) => {
                let words = typed.split(',').map(str::trim).filter(|w| !w.is_empty());
                let mut picks = words
                    .map(|w| self.choice(w))
                    .collect::<Result<Vec<_>, _>>()?;
                picks.sort();
                picks.dedup();
                within(
                    picks.len() as u64,
                    schema.min_items,
                    schema.max_items,
                    " choices",
                )?;
                Ok(picks.into())
            }
            _ if typed.is_empty() => Err("filled in".into()),
            Schema::String(_) if !self.choices.is_empty() => self.choice(typed).map(Value::from),
            Schema::String(schema) => check_text(schema, typed).map(|()| typed.into()),
            Schema::Integer(schema) => {
                let number = typed.parse::<i64>().map_err(|_| "a whole number")?;
                within(number, schema.minimum, schema.maximum, "").map(Value::from)
            }
            Schema::Number(schema) => {
                let number = typed.parse::<f64>().ok().filter(|n| n.is_finite());
                let number = number.ok_or("a number")?;
                within(number, schema.minimum, schema.maximum, "").map(Value::from)
            }
            _ => match &*typed.to_lowercase() {
                "y" | "yes" | "true" => Ok(true.into()),
                "n" | "no" | "false" => Ok(false.into()),
                _ => Err("yes or no".into()),
            },
        }
    }

    /// A choice by its value or title, or else by its number.
    fn choice(&self, typed: &str) -> Result<String, String> {
        let mut choices = self.choices.iter();
        let named = choices.find(|(v, title)| *v == typed || title.eq_ignore_ascii_case(typed));
        let numbered = || {
            self.choices
                .get(typed.parse::<usize>().ok()?.checked_sub(1)?)
        };
        let (value, _) = named.or_else(numbered).ok_or("one of the choices")?;
        Ok((*value).to_owned())
    }
}

fn check_text(schema: &v1::StringPropertySchema, text: &str) -> Result<(), String> {
    let length = u32::try_from(text.chars().count()).unwrap_or(u32::MAX);
    within(length, schema.min_length, schema.max_length, " characters")?;
    let date = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])";
    let time = r"([01]\d|2[0-3]):[0-5]\d:[0-6]\d(\.\d+)?(Z|[+-]\d\d:\d\d)";
    let format = match schema.format {
        Some(StringFormat::Email) => Some((r"^[^@\s]+@[^@\s]+$".into(), "an email address")),
        Some(StringFormat::Uri) => Some((r"^[A-Za-z][A-Za-z0-9+.-]*:\S*$".into(), "a URI")),
        Some(StringFormat::Date) => Some((format!("^{date}$"), "like 2030-01-31")),
        Some(StringFormat::DateTime) => {
            Some((format!("^{date}T{time}$"), "like 2030-01-31T12:00:00Z"))
        }
        _ => None,
    };
    // A pattern that this dialect cannot read is left for the agent to check.
    let breaks = |pattern: &str| Regex::new(pattern).is_ok_and(|regex| !regex.is_match(text));
    match (format, &schema.pattern) {
        (Some((pattern, what)), _) if breaks(&pattern) => Err(what.into()),
        (_, Some(pattern)) if breaks(pattern) => Err(format!("a match for {pattern}")),
        _ => Ok(()),
    }
}

fn within<T: PartialOrd + Display>(
    value: T,
    min: Option<T>,
    max: Option<T>,
    unit: &str,
) -> Result<T, String> {
    match (min, max) {
        (Some(min), _) if value < min => Err(format!("at least {min}{unit}")),
        (_, Some(max)) if value > max => Err(format!("at most {max}{unit}")),
        _ => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn answers_are_held_to_the_schema() {
        let colours =
            json!({"anyOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]});
        let cases = [
            (
                json!({"type": "integer", "maximum": 9}),
                "7",
                json!(7),
                &["10", "1.5", ""][..],
            ),
            (
                json!({"type": "number", "minimum": 0}),
                "0.5",
                json!(0.5),
                &["-1", "inf", "NaN"],
            ),
            (json!({"type": "boolean"}), "Y", json!(true), &["maybe"]),
            (
                json!({"type": "string", "maxLength": 2}),
                "éé",
                json!("éé"),
                &["abc"],
            ),
            (
                json!({"type": "string", "pattern": "^a+$"}),
                "aa",
                json!("aa"),
                &["ab"],
            ),
            (
                json!({"type": "string", "format": "date"}),
                "2030-01-31",
                json!("2030-01-31"),
                &["2030-31-01"],
            ),
            (
                json!({"type": "string", "enum": ["a", "b"]}),
                "2",
                json!("b"),
                &["0", "3", "c"],
            ),
            (
                json!({"type": "array", "minItems": 2, "items": colours}),
                "red, 2",
                json!(["g", "r"]),
                &["1, 1"],
            ),
        ];
        for (schema, good, value, bad) in cases {
            let schema = serde_json::from_value(schema).unwrap();
            let field = Field::new("field", &schema, true).unwrap();
            assert_eq!(json!(field.parse(good).unwrap()), value);
            for typed in bad {
                assert!(field.parse(typed).is_err(), "{typed:?} passed {schema:?}");
            }
        }
    }
}
