//! JSON Schema from the same tables that drive reading and writing.
//!
//! It describes what the types write, so every enum and union is open.

use schemars::{Schema, json_schema};
use serde_json::{Map, Value, json};

use super::{Field, Variant};

/// Adds the first paragraph of a doc comment, which leaves its examples out.
pub(crate) fn described(mut schema: Schema, doc: &[&str]) -> Schema {
    let lines = doc.iter().map(|line| line.trim());
    let paragraph: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    schema.insert("description".into(), paragraph.join(" ").into());
    schema
}

pub(crate) fn object(fields: &[Field], schemas: Vec<Schema>) -> Schema {
    let (mut properties, mut required, mut parts) = (Map::new(), Vec::new(), Vec::new());
    for (field, schema) in fields.iter().zip(schemas) {
        match (field.inline, field.required) {
            (true, true) => parts.push(schema.to_value()),
            (true, false) => {
                let absent = json!({"properties": {field.key: {"type": "null"}}});
                parts.push(json!({"anyOf": [schema, absent]}));
            }
            (false, _) => {
                properties.insert(field.key.into(), schema.to_value());
                required.extend(field.required.then_some(field.key));
            }
        }
    }
    let mut schema = json_schema!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    if !parts.is_empty() {
        schema.insert("allOf".into(), parts.into());
    }
    schema
}

pub(crate) fn string_enum(values: &[&str]) -> Schema {
    json_schema!({"anyOf": [{"type": "string", "enum": values}, {"type": "string"}]})
}

pub(crate) fn union(key: &str, variants: &[Variant], payloads: Vec<Schema>) -> Schema {
    let tagged =
        |tag: Value| json!({"type": "object", "properties": {key: tag}, "required": [key]});
    let (mut branches, mut tags) = (Vec::new(), Vec::new());
    for (variant, payload) in variants.iter().zip(payloads) {
        if variant.implied.is_some() {
            branches.push(payload.to_value());
        } else {
            let mut branch = tagged(json!({"type": "string", "const": variant.tag}));
            branch["allOf"] = json!([payload]);
            branches.push(branch);
            tags.push(variant.tag);
        }
    }
    let mut other = json!({"type": "string"});
    if !tags.is_empty() {
        other["not"] = json!({"enum": tags});
    }
    branches.push(tagged(other));
    json_schema!({"anyOf": branches})
}
