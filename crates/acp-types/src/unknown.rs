//! What a newer or a private peer sends that this release has no name for.

use std::fmt;
use std::mem::ManuallyDrop;

use serde_json::{Map, Value};

use crate::wire::{Entry, Input, Mode, Object, Outcome, View, Wire};

/// The fields of an object that its struct does not declare.
///
/// They are kept when reading and written back, which is also the way to a draft of the protocol.
/// One that has the key of a declared field is not written. Custom data belongs in `meta`.
/// A draft's field leaves this map in the release that declares it, so code that must outlast
/// that reads it from `serde_json::to_value` of the whole message.
/// `Debug` shows only the keys, since nothing says which values are secret.
///
/// ```
/// use acp_types::v1::PromptResponse;
/// use serde_json::json;
///
/// let sent = json!({"stopReason": "end_turn", "usage": {"totalTokens": 12}});
/// let response: PromptResponse = serde_json::from_value(sent.clone())?;
/// assert_eq!(response.unknown.get("usage"), Some(&json!({"totalTokens": 12})));
/// assert_eq!(serde_json::to_value(&response)?, sent);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Default, PartialEq, Eq)]
pub struct UnknownFields(
    // Never an empty map, so that the derived equality holds.
    ManuallyDrop<Option<Box<Map<String, Value>>>>,
);

impl UnknownFields {
    /// No fields. This does not allocate.
    pub const fn new() -> Self {
        Self(ManuallyDrop::new(None))
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The value under a key.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_map()?.get(key)
    }

    /// Sets a field, and returns the value that it had.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Value>) -> Option<Value> {
        let map = self.0.get_or_insert_default();
        map.insert(key.into(), value.into())
    }

    /// Takes a field out.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let value = self.0.as_mut()?.remove(key);
        self.0.take_if(|map| map.is_empty());
        value
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        let entries = self.as_map().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn as_map(&self) -> Option<&Map<String, Value>> {
        self.0.as_deref()
    }
}

// Every struct has this field, and it is nearly always empty. Left to the compiler, the code that
// copies and frees a map would be repeated in the `clone` and the `drop` of each.
impl Clone for UnknownFields {
    #[inline]
    fn clone(&self) -> Self {
        #[cold]
        #[inline(never)]
        fn copy(fields: &UnknownFields) -> UnknownFields {
            UnknownFields(fields.0.clone())
        }
        if self.is_empty() {
            Self::new()
        } else {
            copy(self)
        }
    }
}

impl Drop for UnknownFields {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn free(fields: &mut UnknownFields) {
            *fields.0 = None;
        }
        if !self.is_empty() {
            free(self);
        }
    }
}

from! {
    |map: Map<String, Value>| -> UnknownFields { Self(ManuallyDrop::new((!map.is_empty()).then(|| Box::new(map)))) }
    |fields: UnknownFields| -> Map<String, Value> { { fields }.0.take().map(|map| *map).unwrap_or_default() }
}

impl fmt::Debug for UnknownFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.iter().map(|(key, _)| key);
        f.debug_set().entries(keys).finish()
    }
}

/// A string that its enum has no variant for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UnknownValue(Box<str>);

impl UnknownValue {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// The value as it is on the wire.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

like_str!(UnknownValue);

impl fmt::Debug for UnknownValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// An object whose tag its union has no variant for.
///
/// ```
/// use acp_types::{UnknownVariant, v1::SessionUpdate};
///
/// let update = SessionUpdate::Unknown(UnknownVariant::new("_weather").field("sky", "clear"));
/// assert_eq!(update.tag(), "_weather");
/// assert_eq!(serde_json::to_string(&update)?, r#"{"sessionUpdate":"_weather","sky":"clear"}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownVariant {
    tag: String,
    fields: UnknownFields,
}

impl UnknownVariant {
    /// A variant with no fields yet. A private tag starts with `_`.
    pub fn new(tag: impl Into<String>) -> Self {
        Self {
            tag: tag.into(),
            fields: UnknownFields::new(),
        }
    }

    /// Adds a field.
    #[must_use]
    pub fn field(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.insert(key, value);
        self
    }

    /// The name of the kind.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// Every field but the tag.
    pub fn fields(&self) -> &UnknownFields {
        &self.fields
    }

    /// The string under a key, or an empty one.
    pub(crate) fn text(&self, key: &str) -> &str {
        self.fields.get(key).and_then(Value::as_str).unwrap_or("")
    }
}

/// The union reads and writes the tag; this is the rest.
impl Wire for UnknownVariant {
    fn blank() -> Self {
        Self::new(String::new())
    }

    fn read(&mut self, input: Input<'_>, mode: Mode) -> Outcome {
        let mut fields = Map::new();
        fields.read(input, mode)?;
        self.fields = fields.into();
        Ok(())
    }

    fn view(&self) -> View<'_> {
        View::Object(self)
    }
}

impl Object for UnknownVariant {
    fn entries<'a>(&'a self, each: &mut dyn FnMut(Entry<'a, '_>)) {
        if let Some(map) = self.fields.as_map() {
            each(Entry::Unknown(map));
        }
    }
}
