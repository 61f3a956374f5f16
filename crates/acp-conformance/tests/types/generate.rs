//! Random values of the official schema's definitions.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::schemas::{OFFICIAL, items, reference, strings};

/// Each starts with `_`, which tells them from the schema's own words.
const TEXTS: [&str; 3] = ["_a", "_\"quoted\"\n\\", "_é漢🦀"];

pub(crate) struct Generator {
    pub(crate) rng: Rng,
    /// Whether objects get a field that the schema does not have.
    pub(crate) extra_fields: bool,
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            extra_fields: false,
        }
    }

    /// A value that the schema accepts. `not` and overlapping branches are met by trying again.
    pub(crate) fn valid(&mut self, name: &str) -> Value {
        (0..100)
            .map(|_| self.value(&OFFICIAL.definitions[name]))
            .find(|value| OFFICIAL.accepts(name, value))
            .unwrap_or_else(|| panic!("cannot generate a valid {name}"))
    }

    /// Any JSON at all.
    pub(crate) fn anything(&mut self) -> Value {
        let text = TEXTS[self.rng.usize(..TEXTS.len())];
        let choices = [
            json!(null),
            json!(true),
            json!(-3),
            json!(0.5),
            json!(text),
            json!([]),
            json!([null, text]),
            json!({}),
            json!({text: {"type": null, "n": [1.25]}}),
        ];
        self.rng.choice(choices).unwrap()
    }

    fn value(&mut self, schema: &Value) -> Value {
        if let Some(constant) = schema.get("const") {
            return constant.clone();
        }
        let mut parts: Vec<_> = items(&schema["allOf"]).iter().collect();
        parts.extend(reference(schema).map(|name| &OFFICIAL.definitions[name]));
        for keyword in ["anyOf", "oneOf"] {
            parts.extend(self.rng.choice(items(&schema[keyword])));
        }
        let mut value = self.own_value(schema);
        for part in parts {
            match (&mut value, self.value(part)) {
                (Some(Value::Object(fields)), Value::Object(more)) => fields.extend(more),
                (_, other) => value = Some(other),
            }
        }
        value.unwrap_or_else(|| self.anything())
    }

    fn own_value(&mut self, schema: &Value) -> Option<Value> {
        let kind = self
            .rng
            .choice(items(&schema["type"]))
            .unwrap_or(&schema["type"]);
        Some(match kind.as_str()? {
            "null" => Value::Null,
            "boolean" => self.rng.bool().into(),
            "string" => TEXTS[self.rng.usize(..TEXTS.len())].into(),
            "number" => (f64::from(self.rng.i8(..)) + 0.25).into(),
            "integer" => self.integer(schema["format"].as_str()),
            "array" => (0..self.rng.usize(..3))
                .map(|_| self.value(&schema["items"]))
                .collect(),
            "object" => self.object(schema).into(),
            other => panic!("no generator for the type {other}"),
        })
    }

    fn integer(&mut self, format: Option<&str>) -> Value {
        match format {
            Some("uint16") => self.rng.u16(..).into(),
            Some("uint32") => self.rng.u32(..).into(),
            Some("uint64") => self.rng.u64(..).into(),
            Some("int32") => self.rng.i32(..).into(),
            Some("int64") => self.rng.i64(..).into(),
            other => panic!("no generator for the integer format {other:?}"),
        }
    }

    fn object(&mut self, schema: &Value) -> Map<String, Value> {
        let mut object = Map::new();
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            if strings(&schema["required"]).any(|required| required == key) || self.rng.bool() {
                object.insert(key.clone(), self.value(property));
            }
        }
        match schema.get("additionalProperties") {
            Some(values) => object.insert("_key".into(), self.value(values)),
            None if self.extra_fields => object.insert("extra".into(), json!([self.anything()])),
            None => None,
        };
        object
    }
}
