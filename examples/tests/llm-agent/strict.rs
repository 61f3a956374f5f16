//! What hosted services refuse in a request, all in one server.

use serde_json::Value;

pub(crate) fn objection(request: &Value, context: Option<usize>) -> Option<&'static str> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let tools = items(&request["tools"]);
    if tools.len() > 128 {
        return Some("Too many tools");
    }
    if tools
        .iter()
        .any(|tool| !tool["function"]["parameters"]["properties"].is_object())
    {
        return Some("An object schema has no properties");
    }
    if context.is_some_and(|size| request["messages"].to_string().len() > size) {
        return Some("The request exceeds the available context size");
    }

    let (mut previous, mut unanswered) = (Value::Null, Vec::new());
    for message in items(&request["messages"]) {
        match (previous.as_str(), message["role"].as_str().unwrap()) {
            (Some("user" | "tool"), "user") => return Some("A prompt must follow an answer"),
            (Some("system"), "assistant" | "tool") => return Some("A prompt must come first"),
            (_, "tool") if unanswered.pop().as_ref() == Some(&message["tool_call_id"]) => {}
            (_, "tool") => return Some("A result belongs to no call"),
            _ if !unanswered.is_empty() => return Some("A call has no result"),
            _ => unanswered.extend(
                items(&message["tool_calls"])
                    .iter()
                    .rev()
                    .map(|it| it["id"].clone()),
            ),
        }
        if unanswered
            .iter()
            .any(|id| id.as_str().is_none_or(str::is_empty))
        {
            return Some("A call has no id");
        }
        previous = message["role"].clone();
    }
    None
}
