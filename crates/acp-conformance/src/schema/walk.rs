//! Walks a value along its definition, choosing the branch of each union as a receiver would.

use std::fmt;

use serde_json::{Map, Value};

use super::node::{Node, Nodes};
use super::{Mismatch, meaning};

/// A message with more mismatches than this tells a reader nothing new.
const MAX_MISMATCHES: usize = 32;
/// Ends a chain of references that leads back to itself, which another schema might hold.
const MAX_REFERENCES: usize = 32;
const QUOTED_CHARS: usize = 80;

/// Something that the walk came across.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    /// A key that `definition` lists.
    Field {
        definition: &'a str,
        key: &'a str,
        value: &'a Value,
    },
    /// A key that no definition of its object lists.
    ExtraKey,
    /// A value of an open set, and whether the schema names it.
    OpenSet { value: &'a str, named: bool },
}

/// Where the walk is. It lives on the stack and becomes text only for a finding.
#[derive(Clone, Copy, Debug)]
pub(crate) enum JsonPath<'a> {
    Root,
    Key(&'a JsonPath<'a>, &'a str),
    Index(&'a JsonPath<'a>, usize),
}

impl JsonPath<'_> {
    /// The key that holds the value, or its list.
    pub(super) fn key(&self) -> &str {
        match *self {
            Self::Root => "",
            Self::Key(_, key) => key,
            Self::Index(list, _) => list.key(),
        }
    }
}

impl fmt::Display for JsonPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |key: &str| {
            (1..=QUOTED_CHARS).contains(&key.len())
                && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match *self {
            Self::Root => Ok(()),
            Self::Key(parent, key) if plain(key) => write!(f, "{parent}.{key}"),
            Self::Key(parent, key) => write!(f, "{parent}[{}]", quote(&key.into())),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// A peer's value, short enough for a sentence.
pub(crate) fn quote(value: &Value) -> String {
    match value {
        Value::Object(_) => "an object".to_owned(),
        Value::Array(_) => "an array".to_owned(),
        Value::String(text) => match text.char_indices().nth(QUOTED_CHARS) {
            Some((end, _)) => Value::from(format!("{}…", &text[..end])).to_string(),
            None => value.to_string(),
        },
        _ => value.to_string(),
    }
}

pub(super) fn walk(
    nodes: &Nodes,
    definition: &str,
    value: &Value,
    observer: &mut dyn FnMut(Event<'_>, &JsonPath<'_>),
) -> Vec<Mismatch> {
    let mut walk = Walk {
        nodes,
        observer,
        parts: Vec::new(),
        mismatches: Vec::new(),
    };
    if let Some(node) = nodes.definition(definition) {
        walk.value(
            node,
            Place {
                value,
                path: &JsonPath::Root,
                lenient: false,
                references: 0,
            },
        );
    }
    walk.mismatches
}

#[derive(Clone, Copy)]
struct Place<'a> {
    value: &'a Value,
    path: &'a JsonPath<'a>,
    lenient: bool,
    /// How many references and branches were followed without moving on in the value.
    references: usize,
}

impl<'a> Place<'a> {
    fn inner(self, value: &'a Value, path: &'a JsonPath<'a>) -> Self {
        Self {
            value,
            path,
            lenient: self.lenient,
            references: 0,
        }
    }
}

struct Walk<'s, 'o> {
    nodes: &'s Nodes,
    observer: &'o mut dyn FnMut(Event<'_>, &JsonPath<'_>),
    /// A stack of the nodes that apply to each value on the current path.
    parts: Vec<&'s Node>,
    mismatches: Vec<Mismatch>,
}

impl<'s> Walk<'s, '_> {
    fn value(&mut self, node: &'s Node, mut place: Place<'_>) {
        place.lenient |= node.default_on_error || (node.default_on_null && place.value.is_null());
        let first = self.parts.len();
        if self.gather(node, place) {
            match place.value {
                Value::Object(object) => self.object(first, object, place),
                Value::Array(items) => {
                    place.lenient |= node.skips_invalid_items;
                    self.array(first, items, place);
                }
                _ => {}
            }
        }
        self.parts.truncate(first);
    }

    /// Stacks `node` and all that applies with it. Returns false if the value is of another kind altogether.
    fn gather(&mut self, node: &'s Node, mut place: Place<'_>) -> bool {
        place.references += 1;
        if place.references > MAX_REFERENCES {
            return false;
        }
        if let Some(expected) = self.unmet(node, place.value) {
            self.mismatch(place.path, expected, Some(place.value), place.lenient);
            return false;
        }
        self.parts.push(node);
        let nodes = self.nodes;
        node.all_of
            .iter()
            .all(|id| self.gather(nodes.get(*id), place))
            && (node.branches.is_empty()
                || self
                    .choose(node, place)
                    .is_some_and(|branch| self.gather(branch, place)))
    }

    fn unmet(&self, node: &Node, value: &Value) -> Option<String> {
        if !admits(node, value) {
            return Some(self.describe(node));
        }
        let number = value.as_f64();
        if let Some(minimum) = node
            .minimum
            .filter(|minimum| number.is_some_and(|number| number < *minimum))
        {
            return Some(format!("at least {minimum}"));
        }
        if let Some(maximum) = node
            .maximum
            .filter(|maximum| number.is_some_and(|number| number > *maximum))
        {
            return Some(format!("at most {maximum}"));
        }
        if node.min_items > Some(0) && value.as_array().is_some_and(Vec::is_empty) {
            return Some("an array that is not empty".to_owned());
        }
        let length = node.min_length?;
        ((value.as_str()?.chars().count() as u64) < length)
            .then(|| format!("a string of length {length} or more"))
    }

    /// A tag decides first, so that a bad tagged form cannot slip through an untagged branch.
    fn choose(&mut self, union: &'s Node, place: Place<'_>) -> Option<&'s Node> {
        let nodes = self.nodes;
        let branches = || union.branches.iter().map(|id| nodes.get(*id));
        let tags = || branches().filter_map(|branch| branch.tag.as_ref());
        let tag_key = tags().next().map(|(key, _)| key.as_str());
        let tag = tag_key.and_then(|key| place.value.get(key));

        let by_tag = branches().find(|branch| {
            branch
                .tag
                .as_ref()
                .is_some_and(|(_, known)| Some(known) == tag)
        });
        let mut fitting =
            branches().filter(|branch| branch.tag.is_none() && self.fits(branch, place.value, 0));
        let chosen = by_tag.or_else(|| match (fitting.next(), fitting.next()) {
            (Some(first), Some(second)) => [first, second]
                .into_iter()
                .chain(fitting)
                .min_by_key(|branch| self.trial(branch, place)),
            (only, _) => only,
        });

        let tag_path = tag_key.map(|key| JsonPath::Key(place.path, key));
        let Some(chosen) = chosen else {
            match tag_path.filter(|_| place.value.is_object()) {
                Some(path) => self.mismatch(
                    &path,
                    alternatives(tags().map(|(_, tag)| tag.to_string())),
                    tag,
                    place.lenient || meaning::can_be_inferred(path.key(), tag),
                ),
                None => self.mismatch(
                    place.path,
                    self.describe(union),
                    Some(place.value),
                    place.lenient,
                ),
            }
            return None;
        };

        let catch_all = |branch: &Node| match tag_key {
            Some(key) => {
                branch.tag.is_none() && branch.required.iter().any(|required| required == key)
            }
            None => branch.values.is_empty() && branch.types == ["string"],
        };
        let names_values = tag_key.is_some() || branches().any(|branch| !branch.values.is_empty());
        if let Some(value) = tag.unwrap_or(place.value).as_str()
            && names_values
            && branches().any(catch_all)
        {
            (self.observer)(
                Event::OpenSet {
                    value,
                    named: !catch_all(chosen),
                },
                tag_path.as_ref().unwrap_or(place.path),
            );
        }
        Some(chosen)
    }

    /// Whether the value is of the node's kind, whatever it holds.
    fn fits(&self, node: &Node, value: &Value, depth: usize) -> bool {
        let fits = |id: &usize| self.fits(self.nodes.get(*id), value, depth + 1);
        depth < MAX_REFERENCES
            && admits(node, value)
            && node.all_of.iter().all(fits)
            && (node.branches.is_empty() || node.branches.iter().any(fits))
    }

    fn trial(&self, node: &'s Node, place: Place<'_>) -> usize {
        let mut trial = Walk {
            nodes: self.nodes,
            observer: &mut |_, _| {},
            parts: Vec::new(),
            mismatches: Vec::new(),
        };
        trial.value(node, place);
        trial.mismatches.len()
    }

    fn object(&mut self, first: usize, object: &Map<String, Value>, place: Place<'_>) {
        let (nodes, parts) = (self.nodes, first..self.parts.len());
        // A key that is missing may be there in another spelling, or at another depth.
        let is_listed = |walk: &Self, key: &str| {
            let mut applying = walk.parts[parts.clone()].iter();
            applying.any(|part| walk.property(part, key).is_some())
        };
        for index in parts.clone() {
            let part = self.parts[index];
            for key in part
                .required
                .iter()
                .filter(|key| !object.contains_key(*key))
            {
                let expected = self
                    .property(part, key)
                    .map_or_else(|| "a value".to_owned(), |node| self.describe(node));
                let is_plain = meaning::can_be_supplied(&part.definition, key)
                    || object.keys().any(|other| !is_listed(self, other));
                self.mismatch(
                    &JsonPath::Key(place.path, key),
                    expected,
                    None,
                    place.lenient || is_plain,
                );
            }
        }
        for (key, value) in object {
            let path = JsonPath::Key(place.path, key);
            let applying = &self.parts[parts.clone()];
            if let Some((part, node)) = applying
                .iter()
                .find_map(|part| Some((*part, self.property(part, key)?)))
            {
                (self.observer)(
                    Event::Field {
                        definition: &part.definition,
                        key,
                        value,
                    },
                    &path,
                );
                self.value(node, place.inner(value, &path));
            } else if let Some(id) = applying.iter().find_map(|part| part.other_keys) {
                self.value(nodes.get(id), place.inner(value, &path));
            } else if key != "_meta" && applying.iter().any(|part| !part.types.is_empty()) {
                (self.observer)(Event::ExtraKey, &path);
            }
        }
    }

    fn array(&mut self, first: usize, items: &[Value], place: Place<'_>) {
        let Some(id) = self.parts[first..].iter().find_map(|part| part.items) else {
            return;
        };
        for (index, item) in items.iter().enumerate() {
            self.value(
                self.nodes.get(id),
                place.inner(item, &JsonPath::Index(place.path, index)),
            );
        }
    }

    fn property(&self, node: &Node, key: &str) -> Option<&'s Node> {
        node.properties
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, id)| self.nodes.get(*id))
    }

    fn mismatch(
        &mut self,
        path: &JsonPath<'_>,
        expected: String,
        found: Option<&Value>,
        lenient: bool,
    ) {
        let lenient =
            lenient || found.is_some_and(|found| meaning::can_be_read(path, &expected, found));
        // Past the limit a strict mismatch still counts: it decides how a receiver has to answer.
        if self.mismatches.len() < MAX_MISMATCHES
            || (!lenient && self.mismatches.iter().all(|earlier| earlier.lenient))
        {
            let found = found.map_or_else(|| Mismatch::MISSING.to_owned(), quote);
            self.mismatches.push(Mismatch {
                path: path.to_string(),
                expected,
                found,
                lenient,
            });
        }
    }

    fn describe(&self, node: &Node) -> String {
        let mut kinds = Vec::new();
        self.kinds(node, &mut kinds, 0);
        alternatives(kinds.into_iter())
    }

    fn kinds(&self, node: &Node, kinds: &mut Vec<String>, depth: usize) {
        let own: Vec<_> = if node.values.is_empty() {
            node.types.iter().map(|name| with_article(name)).collect()
        } else {
            node.values.iter().map(Value::to_string).collect()
        };
        if own.is_empty() && depth < MAX_REFERENCES {
            for id in node.all_of.iter().chain(&node.branches) {
                self.kinds(self.nodes.get(*id), kinds, depth + 1);
            }
        }
        for kind in own {
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
    }
}

fn admits(node: &Node, value: &Value) -> bool {
    let has_type = |name: &String| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || (name == "integer" && number.as_f64().is_some_and(|n| n.fract() == 0.0))
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    (node.types.is_empty() || node.types.iter().any(has_type))
        && (node.values.is_empty() || node.values.contains(value))
}

fn with_article(json_type: &str) -> String {
    match json_type {
        "null" => "null".to_owned(),
        "array" | "integer" | "object" => format!("an {json_type}"),
        _ => format!("a {json_type}"),
    }
}

fn alternatives(choices: impl Iterator<Item = String>) -> String {
    match choices.collect::<Vec<_>>().as_slice() {
        [] => "a value".to_owned(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} or {last}", others.join(", ")),
    }
}
