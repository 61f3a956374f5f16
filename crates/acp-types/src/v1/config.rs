//! Settings of a session that the user can change, such as the model.

use serde_json::Value;

use super::SessionId;
use crate::Meta;
use crate::wire::{Entry, Fault, Input, Mode, Object, Outcome, View, Wire, feed, type_of};

method!("session/set_config_option":
    SetSessionConfigOptionRequest -> SetSessionConfigOptionResponse);

id! {
    /// Names a config option within a session.
    pub struct SessionConfigId;
    /// Names one of a select's values.
    pub struct SessionConfigValueId;
    /// Names a group of a select's values.
    pub struct SessionConfigGroupId;
}

string_enum! {
    /// What a config option is about, so that a client can give it a fitting place or shortcut.
    pub enum SessionConfigOptionCategory {
        /// The agent's way of working.
        Mode = "mode",
        /// The language model.
        Model = "model",
        /// A parameter of the model.
        ModelConfig = "model_config",
        /// How hard the model thinks.
        ThoughtLevel = "thought_level",
    }
}

tagged_union! {
    /// The control that a config option needs, with its present value.
    pub enum SessionConfigKind by "type" {
        /// One of several values.
        Select(SessionConfigSelect) = "select",
        /// On or off. Only for clients that advertise it.
        Boolean(SessionConfigBoolean) = "boolean",
    }
}

object! {
    /// One setting of a session.
    ///
    /// ```
    /// use acp_types::v1::{SessionConfigOption, SessionConfigSelectOption as Choice};
    ///
    /// let choices = [Choice::new("small", "Small"), Choice::new("large", "Large")];
    /// let mut model = SessionConfigOption::select("model", "Model", "small", choices);
    /// assert!(model.set("large"));
    /// assert!(!model.set("huge"));
    /// assert_eq!(model.current_value(), Some("large".into()));
    /// ```
    pub struct SessionConfigOption(
        /// What `session/set_config_option` calls it.
        id: SessionConfigId,
        /// The label to show.
        name: String,
        /// The control and its value.
        kind: SessionConfigKind [inline],
    ) {
        /// More about it, for the user.
        description: Option<String> [lenient],
        /// What it is about.
        category: Option<SessionConfigOptionCategory> [lenient],
    }

    /// One value of a select.
    pub struct SessionConfigSelectOption(
        /// What is sent when it is picked.
        value: SessionConfigValueId,
        /// The label to show.
        name: String,
    ) {
        /// More about it, for the user.
        description: Option<String> [lenient],
    }

    /// Values of a select under one heading.
    pub struct SessionConfigSelectGroup(
        /// Tells this group from the others.
        group: SessionConfigGroupId,
        /// The heading.
        name: String,
        /// The values under it.
        options: Vec<SessionConfigSelectOption> [lenient],
    ) {}

    /// `session/set_config_option`: the client changes a setting.
    pub struct SetSessionConfigOptionRequest(
        /// The session that has the setting.
        session_id as "sessionId": SessionId,
        /// Which setting.
        config_id as "configId": SessionConfigId,
        /// Its new value.
        value: SessionConfigOptionValue [inline],
    ) {}

    /// The settings after a change.
    pub struct SetSessionConfigOptionResponse(
        /// All of them, since one change can cause others.
        config_options as "configOptions": Vec<SessionConfigOption> [lenient],
    ) {}

    /// The agent changed the settings on its own.
    pub struct ConfigOptionUpdate(
        /// All of them, in place of the earlier list.
        config_options as "configOptions": Vec<SessionConfigOption> [lenient],
    ) {}
}

bare_object! {
    /// A choice of one among several values.
    pub struct SessionConfigSelect(
        /// The value that is picked now.
        current_value as "currentValue": SessionConfigValueId,
        /// The values to pick from.
        options: SessionConfigSelectOptions,
    ) {}

    /// A switch.
    pub struct SessionConfigBoolean(
        /// Whether it is on now.
        current_value as "currentValue": bool,
    ) {}
}

impl SessionConfigOption {
    /// A choice among `options`, of which `current` is picked.
    pub fn select(
        id: impl Into<SessionConfigId>,
        name: impl Into<String>,
        current: impl Into<SessionConfigValueId>,
        options: impl Into<SessionConfigSelectOptions>,
    ) -> Self {
        Self::new(id, name, SessionConfigSelect::new(current, options))
    }

    /// A switch.
    pub fn boolean(id: impl Into<SessionConfigId>, name: impl Into<String>, on: bool) -> Self {
        Self::new(id, name, SessionConfigBoolean::new(on))
    }

    /// The present value, unless the kind of option is unknown.
    pub fn current_value(&self) -> Option<SessionConfigOptionValue> {
        match &self.kind {
            SessionConfigKind::Select(select) => Some(select.current_value.clone().into()),
            SessionConfigKind::Boolean(switch) => Some(switch.current_value.into()),
            SessionConfigKind::Unknown(_) => None,
        }
    }

    /// Whether `value` is of the right kind and, for a select, one of those on offer.
    pub fn accepts(&self, value: &SessionConfigOptionValue) -> bool {
        match (&self.kind, value) {
            (SessionConfigKind::Select(select), SessionConfigOptionValue::ValueId(id)) => {
                select.options.iter().any(|option| option.value == *id)
            }
            (SessionConfigKind::Boolean(_), SessionConfigOptionValue::Boolean(_)) => true,
            _ => false,
        }
    }

    /// Changes the present value if the option [accepts](Self::accepts) it, and says if it did.
    #[must_use = "a value that the option does not accept changes nothing"]
    pub fn set(&mut self, value: impl Into<SessionConfigOptionValue>) -> bool {
        let value = value.into();
        let accepted = self.accepts(&value);
        match (&mut self.kind, value) {
            (SessionConfigKind::Select(select), SessionConfigOptionValue::ValueId(id))
                if accepted =>
            {
                select.current_value = id;
            }
            (SessionConfigKind::Boolean(switch), SessionConfigOptionValue::Boolean(on)) => {
                switch.current_value = on;
            }
            _ => {}
        }
        accepted
    }
}

/// The values of a select. A `Vec` or an array of values or of groups converts into it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SessionConfigSelectOptions {
    /// One flat list.
    Ungrouped(Vec<SessionConfigSelectOption>),
    /// Lists under headings.
    Grouped(Vec<SessionConfigSelectGroup>),
}

impl SessionConfigSelectOptions {
    /// Every value in order, whether grouped or not.
    pub fn iter(&self) -> impl Iterator<Item = &SessionConfigSelectOption> {
        let (flat, groups): (&[_], &[_]) = match self {
            Self::Ungrouped(options) => (options, &[]),
            Self::Grouped(groups) => (&[], groups),
        };
        flat.iter().chain(groups.iter().flat_map(|g| &g.options))
    }
}

from! {
    |flat: Vec<SessionConfigSelectOption>| -> SessionConfigSelectOptions { Self::Ungrouped(flat) }
    |groups: Vec<SessionConfigSelectGroup>| -> SessionConfigSelectOptions { Self::Grouped(groups) }
}

impl<T, const N: usize> From<[T; N]> for SessionConfigSelectOptions
where
    Self: From<Vec<T>>,
{
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl Wire for SessionConfigSelectOptions {
    fn blank() -> Self {
        Self::Ungrouped(Vec::new())
    }

    #[inline]
    fn read(&mut self, input: Input<'_>, _: Mode) -> Outcome {
        let items: Vec<Value> = input.parse()?;
        let grouped = items
            .iter()
            .any(|item| !item["value"].is_string() && item.get("options").is_some());
        feed(Value::Array(items), &mut |input| {
            *self = match grouped {
                true => Self::Grouped(input.parse()?),
                false => Self::Ungrouped(input.parse()?),
            };
            Ok(())
        })
    }

    fn view(&self) -> View<'_> {
        match self {
            Self::Ungrouped(options) => options.view(),
            Self::Grouped(groups) => groups.view(),
        }
    }
}

serde_by_wire!(SessionConfigSelectOptions);
schema!(
    SessionConfigSelectOptions,
    ["The values of a select."],
    any_of(Vec<SessionConfigSelectOption>, Vec<SessionConfigSelectGroup>)
);

/// A value for a config option. Strings and booleans convert into it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SessionConfigOptionValue {
    /// One of a select's values.
    ValueId(SessionConfigValueId),
    /// The position of a switch.
    Boolean(bool),
}

impl SessionConfigOptionValue {
    /// The value, if it is for a select.
    pub fn as_value_id(&self) -> Option<&SessionConfigValueId> {
        match self {
            Self::ValueId(id) => Some(id),
            Self::Boolean(_) => None,
        }
    }

    /// The value, if it is for a switch.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Boolean(on) => Some(*on),
            Self::ValueId(_) => None,
        }
    }
}

from! {
    |id: SessionConfigValueId| -> SessionConfigOptionValue { Self::ValueId(id) }
    |id: &str| -> SessionConfigOptionValue { Self::ValueId(id.into()) }
    |id: String| -> SessionConfigOptionValue { Self::ValueId(id.into()) }
    |on: bool| -> SessionConfigOptionValue { Self::Boolean(on) }
}

impl Wire for SessionConfigOptionValue {
    fn blank() -> Self {
        Self::Boolean(false)
    }

    /// Any `type` but `boolean` goes with a value id, and stays behind as an unknown field.
    #[inline]
    fn read(&mut self, input: Input<'_>, _: Mode) -> Outcome {
        input.with_fields(|fields| {
            let value = fields
                .remove("value")
                .ok_or_else(|| Fault::missing("value"))?;
            let boolean = type_of(fields).map_or(value.is_boolean(), |kind| kind == "boolean");
            if boolean {
                fields.remove("type");
            }
            let outcome = feed(value, &mut |input| {
                *self = match boolean {
                    true => Self::Boolean(input.parse()?),
                    false => Self::ValueId(input.parse()?),
                };
                Ok(())
            });
            outcome.map_err(|fault| fault.under("value"))
        })
    }

    fn view(&self) -> View<'_> {
        View::Object(self)
    }
}

impl Object for SessionConfigOptionValue {
    fn entries<'a>(&'a self, each: &mut dyn FnMut(Entry<'a, '_>)) {
        match self {
            Self::ValueId(id) => each(Entry::Known("value", id.view())),
            Self::Boolean(on) => {
                each(Entry::Known("type", View::Text("boolean")));
                each(Entry::Known("value", on.view()));
            }
        }
    }
}

serde_by_wire!(SessionConfigOptionValue);
schema!(
    SessionConfigOptionValue,
    ["A value for a config option."],
    |generator| {
        let id = generator.subschema_for::<SessionConfigValueId>();
        schemars::json_schema!({
            "type": "object",
            "required": ["value"],
            "anyOf": [
                {"properties": {"value": id}},
                {
                    "properties": {"type": {"const": "boolean"}, "value": {"type": "boolean"}},
                    "required": ["type"],
                },
            ],
        })
    }
);
