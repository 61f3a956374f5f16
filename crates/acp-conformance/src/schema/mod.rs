//! The official JSON Schema, applied per method.
//!
//! The schema's top-level union accepts anything through its extension branch, so a message is
//! held to the definition that carries its `x-method`. Two readers share the work. Our [`walk`]
//! follows a union by its tag, which yields a precise path and expectation, and sees the extra
//! keys that the schema never forbids. The `jsonschema` crate then has the last word on a value
//! in which the walk found nothing wrong.

mod node;
mod walk;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::{Error, Result, Side};
use node::Nodes;
pub(crate) use walk::{Event, JsonPath, quote};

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
    /// Whether the schema tells a receiver to recover from it.
    pub(crate) lenient: bool,
}

impl Mismatch {
    /// What is `found` in place of a required key.
    pub(crate) const MISSING: &str = "missing";
}

#[derive(Debug)]
pub(crate) struct Schema {
    document: Value,
    methods: BTreeMap<String, Method>,
    nodes: Nodes,
    /// Compiled on first use: most connections need a handful of the definitions.
    validators: BTreeMap<String, OnceLock<Option<Validator>>>,
}

impl Schema {
    pub(crate) fn official() -> Arc<Self> {
        static OFFICIAL: LazyLock<Arc<Schema>> = LazyLock::new(|| {
            let text = include_str!(concat!(env!("OUT_DIR"), "/schema.json"));
            Arc::new(Schema::new(
                serde_json::from_str(text).expect("the build script writes JSON"),
            ))
        });
        Arc::clone(&OFFICIAL)
    }

    /// Reads another release of the schema.
    pub(crate) fn load(path: &Path) -> Result<Arc<Self>> {
        let name = path.display();
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::io(format_args!("cannot read the schema {name}"), error))?;
        let document: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::input(format!("the schema {name} is not JSON: {error}")))?;
        let schema = Self::new(document);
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

    fn new(document: Value) -> Self {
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
            methods,
            nodes: Nodes::new(definitions()),
            validators: definitions()
                .map(|(name, _)| (name.clone(), OnceLock::new()))
                .collect(),
            document,
        }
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
