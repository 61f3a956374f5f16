//! Our declarations against the schema's, in both directions.

use std::collections::BTreeSet;

use acp_types::ErrorCode;
use acp_types::v1::*;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::catalog::{by_method, types};
use crate::generate::Generator;
use crate::same_json::difference;
use crate::schemas::{OFFICIAL, OURS, branches};

#[test]
fn every_definition_has_a_type_and_every_type_a_definition() {
    let mut ours: BTreeSet<_> = types().into_keys().collect();
    let mut official = BTreeSet::new();
    for name in OFFICIAL.definitions.keys() {
        // An extension has no shape: its type is the by-method enums' last variant.
        if let Some(kind) = name.strip_prefix("Ext") {
            let decoded = by_method(&format!("Agent{kind}"), "_x", &json!({})).unwrap();
            ours.extend(decoded.debug.contains(name).then_some(name.as_str()));
        }
        official.insert(name.as_str());
    }
    let apart: Vec<_> = official.symmetric_difference(&ours).collect();
    assert!(apart.is_empty(), "on one side only: {apart:?}");
}

#[test]
fn fields_tags_and_values_are_the_same_on_both_sides() {
    for name in types().into_keys() {
        let (mut ours, official) = (OURS.shape(name), OFFICIAL.shape(name));
        // These have no tag today. We would keep a later kind that comes with a `type`.
        if ["AvailableCommandInput", "EmbeddedResourceResource"].contains(&name) {
            assert_eq!(ours.keys.remove("type"), Some(BTreeSet::new()));
            ours.required.remove("type");
        }
        assert_eq!(ours, official, "{name}");
    }
}

#[test]
fn every_method_is_decoded_as_its_definition_in_its_direction() {
    let mut methods = BTreeSet::new();
    let mut generator = Generator::new(1);
    for (name, schema) in &OFFICIAL.definitions {
        let Some(method) = schema["x-method"].as_str() else {
            continue;
        };
        let mut kinds = ["Request", "Response", "Notification"].into_iter();
        let kind = kinds.find(|kind| name.ends_with(kind)).unwrap();
        let sent = generator.valid(name);
        for (sender, side) in [("Agent", "agent"), ("Client", "client")] {
            // `x-side` is who serves the method, and so who sends only its result.
            let serves = schema["x-side"] == side;
            let typed = match serves == (kind == "Response") {
                true => name.clone(),
                false => format!("Ext{kind}"),
            };
            let decoded = by_method(&format!("{sender}{kind}"), method, &sent).unwrap();
            let payload = decoded.debug.lines().nth(1).unwrap().trim();
            assert_eq!(payload, format!("{typed} {{"), "{method} from the {side}");
            assert_eq!(difference(&sent, &decoded.json()), None);
        }
        methods.insert(method);
    }
    assert_eq!(methods.len(), 25);
}

#[test]
fn we_have_no_method_that_the_schema_lacks() {
    fn check<T: JsonSchema>() {
        let schema = T::json_schema(&mut SchemaGenerator::default()).to_value();
        for name in OURS.references(&schema) {
            assert!(OFFICIAL.definitions[name]["x-method"].is_string(), "{name}");
        }
    }
    check::<AgentRequest>();
    check::<AgentResponse>();
    check::<AgentNotification>();
    check::<ClientRequest>();
    check::<ClientResponse>();
    check::<ClientNotification>();
}

#[test]
fn every_error_code_has_a_constant() {
    let ours = [
        ErrorCode::PARSE_ERROR,
        ErrorCode::INVALID_REQUEST,
        ErrorCode::METHOD_NOT_FOUND,
        ErrorCode::INVALID_PARAMS,
        ErrorCode::INTERNAL_ERROR,
        ErrorCode::REQUEST_CANCELLED,
        ErrorCode::AUTH_REQUIRED,
        ErrorCode::RESOURCE_NOT_FOUND,
    ];
    let official = branches(&OFFICIAL.definitions["ErrorCode"]);
    let official = official.filter_map(|code| code.get("const").and_then(Value::as_i64));
    let ours = ours.map(|code| i64::from(code.get()));
    assert_eq!(BTreeSet::from(ours), official.collect());
}
