//! The official JSON Schema, applied per method.
//!
//! The schema's top-level union accepts anything through its extension branch, so a message is
//! held to the definition that carries its `x-method`. Two readers share the work. Our [`walk`]
//! follows a union by its tag, which yields a precise path and expectation, and sees the extra
//! keys that the schema never forbids. The `jsonschema` crate then has the last word on a value
//! in which the walk found nothing wrong.

mod meaning;
mod node;
mod walk;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::version::Version;
use crate::{Error, Result, Side};
use node::Nodes;
pub(crate) use walk::{Event, JsonPath, quote};

/// The release of the makers' crate that the build script reads.
const RELEASE: &str = "agent-client-protocol-schema 1.20.0";

/// The methods that only the draft schema has. The makers' crate yields either the stable schema or
/// the draft one in a build, never both, so these cannot be derived.
pub(crate) const DRAFT_METHODS: &[&str] = &[
    "auth/status",
    "auth/status_update",
    "mcp/message",
    "providers/disable",
    "providers/list",
    "providers/set",
    "proxy/initialize",
    "proxy/successor",
    "session/archive",
    "session/fork",
    "session/options",
    "session/set_title",
    "session/status",
    "session/unarchive",
];

/// The methods that the draft schema once had, and that programs still serve.
pub(crate) const REMOVED_DRAFTS: &[&str] = &[
    "document/didChange",
    "document/didClose",
    "document/didFocus",
    "document/didOpen",
    "document/didSave",
    "mcp/connect",
    "mcp/disconnect",
    "nes/accept",
    "nes/close",
    "nes/reject",
    "nes/start",
    "nes/suggest",
    "session/set_model",
];

/// One method of the schema.
#[derive(Clone, Debug)]
pub(crate) struct Method {
    pub(crate) name: String,
    /// `None` where either side may be called.
    pub(crate) served_by: Option<Side>,
    /// The name of the definition of its params.
    pub(crate) params: String,
    /// The name of the definition of its result. A notification has none.
    pub(crate) result: Option<String>,
}

/// One way in which a value departs from its definition.
#[derive(Clone, Debug)]
pub(crate) struct Mismatch {
    /// From the checked value down, such as `.prompt[0].text`.
    pub(crate) path: String,
    pub(crate) expected: String,
    pub(crate) found: String,
    /// Whether a receiver may take the value all the same: the schema tells it to recover, or the
    /// meaning is plain.
    pub(crate) lenient: bool,
}

impl Mismatch {
    /// What is `found` in place of a required key.
    pub(crate) const MISSING: &str = "missing";
}

#[derive(Debug)]
pub(crate) struct Schema {
    /// Where it comes from, as a report names it.
    origin: String,
    document: Value,
    methods: BTreeMap<String, Method>,
    nodes: Nodes,
    /// Compiled on first use: most connections need a handful of the definitions.
    validators: BTreeMap<String, OnceLock<Option<Validator>>>,
}

impl Schema {
    pub(crate) fn official(version: Version) -> Arc<Self> {
        fn built_in(text: &str) -> Arc<Schema> {
            let document = serde_json::from_str(text).expect("the build script writes JSON");
            Arc::new(Schema::new(document, RELEASE.to_owned()))
        }
        static V1: LazyLock<Arc<Schema>> =
            LazyLock::new(|| built_in(include_str!(concat!(env!("OUT_DIR"), "/schema.json"))));
        static V2: LazyLock<Arc<Schema>> =
            LazyLock::new(|| built_in(include_str!(concat!(env!("OUT_DIR"), "/schema-v2.json"))));
        Arc::clone(version.pick(&V1, &V2))
    }

    /// Reads another release of the schema.
    pub(crate) fn load(path: &Path) -> Result<Arc<Self>> {
        let name = path.display();
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::io(format_args!("cannot read the schema {name}"), error))?;
        let document: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::input(format!("the schema {name} is not JSON: {error}")))?;
        let schema = Self::new(document, name.to_string());
        if schema.method("initialize").is_none() {
            return Err(Error::input(format!(
                "{name} is no ACP schema: nothing in its `$defs` has the `x-method` `initialize`; use a release's schema/v1/schema.json"
            )));
        }
        let all: Vec<_> = schema
            .validators
            .keys()
            .map(|name| reference(name))
            .collect();
        jsonschema::validator_for(&json!({"$defs": schema.document["$defs"], "anyOf": all}))
            .map_err(|error| Error::input(format!("{name} is no valid JSON Schema: {error}")))?;
        Ok(Arc::new(schema))
    }

    fn new(document: Value, origin: String) -> Self {
        let definitions = || document["$defs"].as_object().into_iter().flatten();
        let of_methods = |responses: bool| {
            definitions()
                .filter(move |(name, _)| name.ends_with("Response") == responses)
                .filter_map(|(name, body)| Some((body["x-method"].as_str()?, name, body)))
        };
        let mut methods = BTreeMap::new();
        for (method, name, body) in of_methods(false) {
            let served_by = serde_json::from_value(body["x-side"].clone()).ok();
            methods
                .entry(method.to_owned())
                .and_modify(|twin: &mut Method| {
                    twin.served_by = twin.served_by.filter(|side| served_by == Some(*side))
                })
                .or_insert(Method {
                    name: method.to_owned(),
                    served_by,
                    params: name.clone(),
                    result: None,
                });
        }
        for (method, name, _) in of_methods(true) {
            if let Some(method) = methods.get_mut(method) {
                method.result = Some(name.clone());
            }
        }
        Self {
            origin,
            methods,
            nodes: Nodes::new(definitions()),
            validators: definitions()
                .map(|(name, _)| (name.clone(), OnceLock::new()))
                .collect(),
            document,
        }
    }

    pub(crate) fn version(&self) -> Version {
        match self.method(Version::V2.method("authenticate")) {
            Some(_) => Version::V2,
            None => Version::V1,
        }
    }

    pub(crate) fn is_official(&self) -> bool {
        self.origin == RELEASE
    }

    pub(crate) fn origin(&self) -> &str {
        &self.origin
    }

    pub(crate) fn document(&self) -> &Value {
        &self.document
    }

    pub(crate) fn methods(&self) -> impl Iterator<Item = &Method> {
        self.methods.values()
    }

    pub(crate) fn method(&self, name: &str) -> Option<&Method> {
        self.methods.get(name)
    }

    /// How `value` departs from the named definition. Empty if it is valid.
    pub(crate) fn mismatches(&self, definition: &str, value: &Value) -> Vec<Mismatch> {
        self.inspect(definition, value, &mut |_, _| {})
    }

    /// Like [`Self::mismatches`], and tells `observer` what the value holds along the way.
    pub(crate) fn inspect(
        &self,
        definition: &str,
        value: &Value,
        observer: &mut dyn FnMut(Event<'_>, &JsonPath<'_>),
    ) -> Vec<Mismatch> {
        let mut mismatches = walk::walk(&self.nodes, definition, value, observer);
        if mismatches.is_empty()
            && let Some(validator) = self.validator(definition)
            && !validator.is_valid(value)
            && let Err(error) = validator.validate(value)
        {
            mismatches.push(Mismatch {
                path: error.instance_path().as_str().replace('/', "."),
                expected: format!("a value that passes {}", error.schema_path()),
                found: quote(error.instance()),
                lenient: false,
            });
        }
        mismatches
    }

    fn validator(&self, definition: &str) -> Option<&Validator> {
        let compile = || {
            let mut root = reference(definition);
            root["$defs"] = self
                .nodes
                .reachable(definition)
                .map(|name| (name, self.document["$defs"][name].clone()))
                .collect();
            jsonschema::validator_for(&root).ok()
        };
        self.validators
            .get(definition)?
            .get_or_init(compile)
            .as_ref()
    }
}

fn reference(definition: &str) -> Value {
    json!({"$ref": format!("#/$defs/{definition}")})
}
