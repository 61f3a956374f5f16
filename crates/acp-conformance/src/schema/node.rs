//! The schema as a graph that is quick to walk.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub(super) type NodeId = usize;

/// One subschema, reduced to the keywords that the ACP schema uses.
#[derive(Debug, Default)]
pub(super) struct Node {
    /// The name of the definition that this node is written in.
    pub(super) definition: String,
    /// Empty where any type will do.
    pub(super) types: Vec<String>,
    /// From `const` or `enum`. Empty where any value will do.
    pub(super) values: Vec<Value>,
    pub(super) minimum: Option<f64>,
    pub(super) maximum: Option<f64>,
    pub(super) min_length: Option<u64>,
    pub(super) min_items: Option<u64>,
    pub(super) properties: Vec<(String, NodeId)>,
    pub(super) required: Vec<String>,
    /// The schema of keys that are not listed, where the definition expects such keys.
    pub(super) other_keys: Option<NodeId>,
    pub(super) items: Option<NodeId>,
    /// From `$ref` and `allOf`.
    pub(super) all_of: Vec<NodeId>,
    /// From `anyOf` or `oneOf`.
    pub(super) branches: Vec<NodeId>,
    /// The key and value that select this node among the branches of a union.
    pub(super) tag: Option<(String, Value)>,
    pub(super) default_on_error: bool,
    pub(super) default_on_null: bool,
    pub(super) skips_invalid_items: bool,
}

#[derive(Debug)]
pub(super) struct Nodes {
    nodes: Vec<Node>,
    definitions: BTreeMap<String, NodeId>,
    /// The definitions that each definition refers to.
    references: BTreeMap<String, BTreeSet<String>>,
}

impl Nodes {
    pub(super) fn new<'a>(definitions: impl Iterator<Item = (&'a String, &'a Value)>) -> Self {
        let definitions: Vec<_> = definitions.collect();
        // Each definition gets its place first, so that a `$ref` may point ahead.
        let mut graph = Self {
            nodes: definitions.iter().map(|_| Node::default()).collect(),
            definitions: definitions
                .iter()
                .enumerate()
                .map(|(id, (name, _))| ((*name).clone(), id))
                .collect(),
            references: BTreeMap::new(),
        };
        for (id, (name, body)) in definitions.into_iter().enumerate() {
            graph.nodes[id] = graph.read(name, body);
            collect_references(body, graph.references.entry(name.clone()).or_default());
        }
        graph
    }

    pub(super) fn get(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    pub(super) fn definition(&self, name: &str) -> Option<&Node> {
        self.definitions.get(name).map(|id| self.get(*id))
    }

    /// `name` and every definition that it leads to.
    pub(super) fn reachable<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let mut found = BTreeSet::new();
        let mut queue = vec![name];
        while let Some(name) = queue.pop() {
            if found.insert(name) {
                queue.extend(
                    self.references
                        .get(name)
                        .into_iter()
                        .flatten()
                        .map(String::as_str),
                );
            }
        }
        found.into_iter()
    }

    fn add(&mut self, definition: &str, schema: &Value) -> NodeId {
        let node = self.read(definition, schema);
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn read(&mut self, definition: &str, schema: &Value) -> Node {
        let list = |keyword: &str| match schema.get(keyword) {
            Some(Value::Array(items)) => items.as_slice(),
            Some(single) => std::slice::from_ref(single),
            None => &[],
        };
        let strings = |keyword| {
            list(keyword)
                .iter()
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect()
        };
        let properties = || schema["properties"].as_object().into_iter().flatten();
        let other_keys = ["additionalProperties", "unevaluatedProperties"]
            .into_iter()
            .find_map(|keyword| schema.get(keyword).filter(|other| **other != false));
        let referred = referred(schema)
            .and_then(|name| self.definitions.get(name))
            .copied();
        let union = if schema.get("oneOf").is_some() {
            "oneOf"
        } else {
            "anyOf"
        };
        Node {
            definition: definition.to_owned(),
            types: strings("type"),
            values: schema
                .get("const")
                .into_iter()
                .chain(list("enum"))
                .cloned()
                .collect(),
            minimum: schema["minimum"].as_f64(),
            maximum: schema["maximum"].as_f64(),
            min_length: schema["minLength"].as_u64(),
            min_items: schema["minItems"].as_u64(),
            properties: properties()
                .map(|(key, body)| (key.clone(), self.add(definition, body)))
                .collect(),
            required: strings("required"),
            other_keys: other_keys.map(|body| self.add(definition, body)),
            items: schema.get("items").map(|body| self.add(definition, body)),
            all_of: list("allOf")
                .iter()
                .map(|body| self.add(definition, body))
                .chain(referred)
                .collect(),
            branches: list(union)
                .iter()
                .map(|body| self.add(definition, body))
                .collect(),
            tag: properties()
                .find_map(|(key, body)| Some((key.clone(), body.get("const")?.clone()))),
            default_on_error: schema["x-deserialize-default-on-error"] == true,
            default_on_null: schema["x-deserialize-default-on-null"] == true,
            skips_invalid_items: schema["x-deserialize-skip-invalid-items"] == true,
        }
    }
}

fn referred(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn collect_references(schema: &Value, found: &mut BTreeSet<String>) {
    found.extend(
        referred(schema)
            .and_then(|pointer| pointer.split('/').next())
            .map(str::to_owned),
    );
    match schema {
        Value::Object(object) => object
            .values()
            .for_each(|inner| collect_references(inner, found)),
        Value::Array(items) => items
            .iter()
            .for_each(|inner| collect_references(inner, found)),
        _ => {}
    }
}
