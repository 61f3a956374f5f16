//! The parts of updates and results whose shape differs in version 2. No I/O.

use acp_types::v1::{self, SessionUpdate, ToolCallContent};
use serde_json::{Value, json};

use super::diff;
use super::json::{items, rename, without_nulls};
use crate::Result;

/// An update that needs no memory of earlier ones. `None` if version 2 has no such thing.
pub(super) fn update(update: &SessionUpdate) -> Result<Option<Value>> {
    let tagged = |mut fields: Value, tag: &str| {
        fields["sessionUpdate"] = tag.into();
        Some(fields)
    };
    Ok(match update {
        SessionUpdate::ToolCall(call) => tagged(tool(&call.clone().into())?, "tool_call_update"),
        SessionUpdate::ToolCallUpdate(patch) => tagged(tool(patch)?, "tool_call_update"),
        SessionUpdate::CurrentModeUpdate(_) => None,
        SessionUpdate::ConfigOptionUpdate(list) => {
            let mut update = serde_json::to_value(update)?;
            update["configOptions"] = options(&list.config_options);
            Some(update)
        }
        SessionUpdate::AvailableCommandsUpdate(_) => {
            let mut update = serde_json::to_value(update)?;
            for command in items(&mut update, "availableCommands") {
                command["type"] = "command".into();
                if let Some(input) = command.get_mut("input").and_then(Value::as_object_mut) {
                    input.entry("type").or_insert("text".into());
                }
            }
            Some(update)
        }
        _ => Some(serde_json::to_value(update)?),
    })
}

/// A `null` would erase here, where in version 1 it changes nothing.
pub(super) fn tool(patch: &v1::ToolCallUpdate) -> Result<Value> {
    let mut fields = without_nulls(serde_json::to_value(patch)?);
    let content = patch.content.iter().flatten();
    for (item, written) in content.zip(items(&mut fields, "content")) {
        if let ToolCallContent::Diff(change) = item {
            *written = diff::content(change);
        }
    }
    Ok(fields)
}

pub(super) fn options(list: &[v1::SessionConfigOption]) -> Value {
    let list = list.iter().map(|option| {
        let mut option = json!(option);
        rename(&mut option, "id", "configId");
        if let Some(groups) = option.get_mut("options").and_then(Value::as_array_mut) {
            groups.retain(|group| group["options"] != json!([]));
            groups
                .iter_mut()
                .for_each(|group| rename(group, "group", "groupId"));
        }
        option
    });
    list.filter(|option| option["options"] != json!([]))
        .collect()
}
