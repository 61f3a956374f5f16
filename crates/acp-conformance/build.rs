//! Derives the official JSON Schema of each version from the protocol makers' own crate.
//!
//! The crate is only a build dependency, so the features that it forces on `serde_json`
//! stay out of our users' builds, and no copy of the schema lives in this repository.

use std::path::PathBuf;
use std::{env, fs};

use agent_client_protocol_schema::{v1, v2};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

/// The definitions of every message in one version's module.
macro_rules! definitions {
    ($version:ident) => {{
        let mut generator = SchemaSettings::draft2020_12().into_generator();
        generator.subschema_for::<$version::AgentRequest>();
        generator.subschema_for::<$version::AgentResponse>();
        generator.subschema_for::<$version::AgentNotification>();
        generator.subschema_for::<$version::ClientRequest>();
        generator.subschema_for::<$version::ClientResponse>();
        generator.subschema_for::<$version::ClientNotification>();
        generator.subschema_for::<$version::ProtocolLevelNotification>();
        generator.subschema_for::<$version::Error>();
        generator.take_definitions(true)
    }};
}

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for (file, definitions) in [
        ("schema.json", definitions!(v1)),
        ("schema-v2.json", definitions!(v2)),
    ] {
        let mut schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$defs": definitions,
        });
        drop_prose(&mut schema);
        fs::write(out.join(file), schema.to_string()).expect("OUT_DIR is writable");
    }
    println!("cargo::rerun-if-changed=build.rs");
}

/// Removes descriptions, which are most of the file. A field that is named `description`
/// has a schema as its value, not a string, and stays.
fn drop_prose(value: &mut Value) {
    match value {
        Value::Object(object) => {
            object.retain(|key, value| !(key == "description" && value.is_string()));
            object.values_mut().for_each(drop_prose);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_prose),
        _ => {}
    }
}
