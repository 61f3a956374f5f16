//! Puts the model's tool calls together from the pieces in which they are streamed.
//!
//! Servers differ in which pieces carry the index, the id and the name, so any may.

use acp_agent::unique_id;
use serde_json::{Map, Value, json};

#[derive(Default)]
pub(crate) struct Call {
    index: Option<u64>,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
    /// What else the server attached, such as a signature that it wants back.
    extra: Map<String, Value>,
}

impl Call {
    /// The call as it is sent back in the history.
    pub(crate) fn to_json(&self) -> Value {
        // Some servers parse earlier arguments, and would fail every later request.
        let arguments = if self.is_whole() {
            &self.arguments
        } else {
            "{}"
        };
        let mut call = Value::from(self.extra.clone());
        call["id"] = json!(self.id);
        call["type"] = json!("function");
        call["function"] = json!({"name": self.name, "arguments": arguments});
        call
    }

    fn is_whole(&self) -> bool {
        serde_json::from_str::<Map<_, _>>(&self.arguments).is_ok()
    }
}

#[derive(Default)]
pub(crate) struct Calls(Vec<Call>);

impl Calls {
    pub(crate) fn add(&mut self, piece: &Value) {
        let Some(fields) = piece.as_object() else {
            return;
        };
        let (index, id) = (
            piece["index"].as_u64(),
            piece["id"].as_str().unwrap_or_default(),
        );
        let name = piece["function"]["name"].as_str().unwrap_or_default();
        let arguments = match &piece["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            parsed => parsed.to_string(),
        };
        // With no id to tell them apart, a name and an opening brace follow a call that is whole.
        let begins = id.is_empty() && !name.is_empty() && arguments.starts_with('{');
        let continued = self.0.iter().rposition(|call| {
            (index.is_none() || call.index.is_none() || index == call.index)
                && (id.is_empty() || call.id.is_empty() || id == call.id)
        });
        let continued = continued.filter(|&at| !(begins && self.0[at].is_whole()));
        let at = continued.unwrap_or_else(|| {
            self.0.push(Call::default());
            self.0.len() - 1
        });

        let call = &mut self.0[at];
        call.index = call.index.or(index);
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        call.arguments.push_str(&arguments);
        for (key, value) in fields {
            if !value.is_null() && !["index", "id", "type", "function"].contains(&key.as_str()) {
                call.extra.insert(key.clone(), value.clone());
            }
        }
    }

    /// Gives each call an id of its own, by which its result names it.
    pub(crate) fn finish(mut self) -> Vec<Call> {
        let mut ids = std::collections::HashSet::from([String::new()]);
        for call in &mut self.0 {
            if !ids.insert(call.id.clone()) {
                // Mistral takes exactly nine letters and digits.
                call.id = unique_id().replace('-', "")[..9].to_owned();
            }
        }
        self.0
    }
}
