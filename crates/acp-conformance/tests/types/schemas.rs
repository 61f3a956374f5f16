//! The official schema and the one that our types give of themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jsonschema::Validator;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use crate::catalog::types;

pub(crate) static OFFICIAL: LazyLock<Schemas> = LazyLock::new(|| {
    let text = include_str!(concat!(env!("OUT_DIR"), "/schema.json"));
    let schema: Value = serde_json::from_str(text).unwrap();
    Schemas::new(schema["$defs"].as_object().unwrap().clone())
});

pub(crate) static OURS: LazyLock<Schemas> = LazyLock::new(|| {
    let mut generator = SchemaGenerator::default();
    let schemas = types().into_iter();
    let mut definitions: Map<_, _> = schemas
        .map(|(name, ours)| (name.into(), (ours.schema)(&mut generator).to_value()))
        .collect();
    definitions.extend(generator.take_definitions(true));
    Schemas::new(definitions)
});

pub(crate) struct Schemas {
    pub(crate) definitions: Map<String, Value>,
    /// Takes `{"NAME": value}`, so that one validator serves every definition.
    validator: Validator,
}

/// What a definition declares at its own level, through all its branches.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Shape {
    /// Each key, with the strings that it may hold as a tag.
    pub(crate) keys: BTreeMap<String, BTreeSet<String>>,
    pub(crate) required: BTreeSet<String>,
    /// The strings that the value itself may be.
    values: BTreeSet<String>,
}

impl Schemas {
    fn new(definitions: Map<String, Value>) -> Self {
        let reference = |name: &String| (name.clone(), json!({"$ref": format!("#/$defs/{name}")}));
        let properties: Map<_, _> = definitions.keys().map(reference).collect();
        let root = json!({"properties": properties, "$defs": definitions});
        Self {
            validator: jsonschema::draft202012::new(&root).unwrap(),
            definitions,
        }
    }

    pub(crate) fn accepts(&self, name: &str, value: &Value) -> bool {
        assert!(self.definitions.contains_key(name), "no definition {name}");
        self.validator.is_valid(&json!({name: value}))
    }

    /// The definition that `schema` refers to, and those of its branches.
    pub(crate) fn references<'a>(&self, schema: &'a Value) -> Vec<&'a str> {
        let nested = branches(schema).flat_map(|branch| self.references(branch));
        reference(schema).into_iter().chain(nested).collect()
    }

    pub(crate) fn shape(&self, name: &str) -> Shape {
        let mut shape = Shape::default();
        self.gather(&self.definitions[name], &mut shape);
        shape
    }

    fn gather(&self, schema: &Value, shape: &mut Shape) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let tags = shape.keys.entry(key.clone()).or_default();
            tags.extend(property["const"].as_str().map(Into::into));
        }
        shape
            .required
            .extend(strings(&schema["required"]).map(Into::into));
        let values = strings(&schema["enum"]).chain(schema["const"].as_str());
        shape.values.extend(values.map(Into::into));
        let target = reference(schema).map(|name| &self.definitions[name]);
        for part in target.into_iter().chain(branches(schema)) {
            self.gather(part, shape);
        }
    }
}

pub(crate) fn reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

pub(crate) fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(|keyword| items(&schema[keyword]))
}
