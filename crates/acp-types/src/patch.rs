//! A field in which absence and `null` mean different things.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::wire::{Input, Mode, Outcome, View, Wire};

/// A change to a stored value.
///
/// In a type of your own, mark the field
/// `#[serde(default, skip_serializing_if = "Patch::is_keep")]`.
///
/// ```
/// use acp_types::{Patch, v1::SessionInfoUpdate};
///
/// let update = SessionInfoUpdate::new().title(Patch::Clear);
/// assert_eq!(serde_json::to_string(&update)?, r#"{"title":null}"#);
///
/// let mut title = Some("Fix the build".to_owned());
/// update.title.apply(&mut title);
/// assert_eq!(title, None);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Patch<T> {
    /// The field is absent, and the stored value stays.
    #[default]
    Keep,
    /// The field is `null`, and the stored value is erased.
    Clear,
    /// The stored value is replaced whole.
    Set(T),
}

impl<T> Patch<T> {
    /// Whether this changes nothing.
    pub fn is_keep(&self) -> bool {
        matches!(self, Self::Keep)
    }

    /// The new value, if there is one.
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            Self::Keep | Self::Clear => None,
        }
    }

    /// Makes the change.
    pub fn apply(self, stored: &mut Option<T>) {
        match self {
            Self::Keep => {}
            Self::Clear => *stored = None,
            Self::Set(value) => *stored = Some(value),
        }
    }
}

impl<T> From<T> for Patch<T> {
    fn from(value: T) -> Self {
        Self::Set(value)
    }
}

from! {
    |text: &str| -> Patch<String> { Self::Set(text.into()) }
    |path: &str| -> Patch<PathBuf> { Self::Set(path.into()) }
}

impl<T: Wire> Wire for Patch<T> {
    fn blank() -> Self {
        Self::Keep
    }

    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        let mut value = None;
        value.read(input, mode)?;
        *self = value.map_or(Self::Clear, Self::Set);
        Ok(())
    }

    fn view(&self) -> View<'_> {
        match self {
            Self::Keep => View::Absent,
            Self::Clear => View::Null,
            Self::Set(value) => value.view(),
        }
    }
}

impl<T: Serialize> Serialize for Patch<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(out)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(source)?.map_or(Self::Clear, Self::Set))
    }
}

#[cfg(feature = "schemars")]
impl<T: schemars::JsonSchema> schemars::JsonSchema for Patch<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn schema_id() -> std::borrow::Cow<'static, str> {
        Option::<T>::schema_id()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Option::<T>::json_schema(generator)
    }
}
