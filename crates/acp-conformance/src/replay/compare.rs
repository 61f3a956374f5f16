//! Which differences between the live client and the recorded one matter.
//!
//! Only those that would have made a real agent go on differently. A client's name, its extra
//! capabilities, `_meta` and the output of its commands are its own business.

use serde_json::Value;

use super::mapping::Mapping;
use crate::transcript::REDACTED;

/// How much of a value a departure quotes, in characters.
const QUOTED: usize = 120;

pub(super) fn parse(line: &[u8]) -> Option<Value> {
    serde_json::from_slice(line).ok()
}

/// How a call or an answer with this method differs from the recorded one, if it does.
pub(super) fn difference(
    method: &str,
    recorded: &Value,
    live: &Value,
    mapping: &Mapping,
) -> Option<String> {
    let decisive: &[&str] = match method {
        "initialize" => &["/params/protocolVersion"],
        "authenticate" | "auth/login" => &["/params/methodId"],
        "session/prompt" => &["/params/prompt"],
        "session/resume" => &["/params/replayFrom"],
        "session/list" => &["/params/cursor"],
        "session/set_mode" => &["/params/modeId"],
        "session/set_config_option" => &["/params/configId", "/params/value"],
        "session/request_permission" => &["/result/outcome"],
        "elicitation/create" => &["/result/action", "/result/content"],
        "fs/read_text_file" => &["/result/content"],
        "terminal/wait_for_exit" => &["/result/exitCode"],
        _ => &[],
    };
    ["/error/code"].iter().chain(decisive).find_map(|pointer| {
        let [recorded, live] =
            [recorded, live].map(|message| message.pointer(pointer).unwrap_or(&Value::Null));
        let field = pointer[1..].replace('/', ".");
        (!alike(recorded, live, mapping)).then(|| {
            format!(
                "{method}: the client's {field} is {}, and the recording has {}",
                quote(live),
                quote(recorded)
            )
        })
    })
}

fn alike(recorded: &Value, live: &Value, mapping: &Mapping) -> bool {
    match (recorded, live) {
        (Value::String(recorded), _) if recorded.contains(REDACTED) => true,
        (Value::String(recorded), Value::String(live)) => {
            recorded == live || mapping.text(recorded) == live.as_str()
        }
        (Value::Array(recorded), Value::Array(live)) => {
            recorded.len() == live.len()
                && recorded
                    .iter()
                    .zip(live)
                    .all(|(recorded, live)| alike(recorded, live, mapping))
        }
        (Value::Object(left), Value::Object(right)) => {
            let mut keys = left
                .keys()
                .chain(right.keys())
                .filter(|key| *key != "_meta");
            keys.all(|key| alike(&recorded[key], &live[key], mapping))
        }
        _ => recorded == live,
    }
}

fn quote(value: &Value) -> String {
    let text = if value.is_null() {
        "none".into()
    } else {
        value.to_string()
    };
    match text.char_indices().nth(QUOTED) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
