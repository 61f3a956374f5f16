//! Prints the JSON Schema of all that crosses to a web view, in the form from which a generator
//! makes TypeScript types that narrow. `docs/ui.md` has the command.

use acp_client::{Conversation, ConversationChange, Event, Model, ModelChange};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The types that cross to a web view.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Acp {
    event: Event,
    model: Model,
    model_change: ModelChange,
    conversation: Conversation,
    conversation_change: ConversationChange,
}

/// The protocol's unions and enums are open. A branch for any other tag would match every `case`,
/// and keep TypeScript from narrowing, so it is left out. Such values reach a `default`.
fn close(schema: &mut Schema) {
    let Some(Value::Array(branches)) = schema.get_mut("anyOf") else {
        return;
    };
    if let [listed, other] = &branches[..]
        && listed["enum"].is_array()
        && *other == json!({ "type": "string" })
    {
        branches.pop();
    }
    branches.retain(|branch| {
        let mut tags = branch["properties"].as_object().into_iter().flatten();
        !tags.any(|(_, tag)| tag["not"]["enum"].is_array())
    });
}

/// Makes an object's own properties one more part of its `allOf`, as generators would drop them.
fn intersect(schema: &mut Schema) {
    if schema.get("allOf").is_none() || schema.get("properties").is_none() {
        return;
    }
    let own = ["type", "properties", "required"].into_iter();
    let own = own
        .filter_map(|key| Some((key.to_owned(), schema.remove(key)?)))
        .collect();
    if let Some(Value::Array(parts)) = schema.get_mut("allOf") {
        parts.insert(0, Value::Object(own));
    }
}

fn main() {
    let settings = SchemaSettings::draft07()
        .for_serialize()
        .with_transform(RecursiveTransform(close))
        .with_transform(RecursiveTransform(intersect));
    let schema = settings.into_generator().into_root_schema_for::<Acp>();
    println!("{:#}", schema.as_value());
}
