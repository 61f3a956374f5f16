//! What a newer or sloppier agent adds to its messages.

use serde_json::{Value, json};

use crate::client_suite::persona::{Persona, chunk};
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::{CARRIED, Trial};

/// The monitor sees any response to it.
pub(super) async fn notification(suite: &mut Suite) -> Attempt {
    let trial = Trial::new("an unfamiliar notification")
        .notify("_acp-conformance/news", json!({"sessionId": null}));
    trial.decides(suite, "ext.ignore-notifications").await
}

pub(super) async fn meta(suite: &mut Suite) -> Attempt {
    let meta = json!({"example.com/any": {"list": [1, null, {"deep": true}], "type": 7}, "": 1.5, "sessionId": false});
    with_member("`_meta` in the agent's messages", "_meta", &meta)
        .decides(suite, "ext.meta-opaque")
        .await
}

pub(super) async fn unknown_fields(suite: &mut Suite) -> Attempt {
    let trial = with_member(
        "unfamiliar keys in the agent's messages",
        "notYetDefined",
        &json!({"enabled": true}),
    );
    trial.decides(suite, "shape.unknown-fields").await
}

/// Adds a member to each result, to the capabilities, and to each level of an update.
fn with_member(what: &'static str, key: &str, value: &Value) -> Trial {
    let mut persona = Persona::default();
    persona
        .results
        .values_mut()
        .for_each(|result| result[key] = value.clone());
    persona.result("initialize")["agentCapabilities"][key] = value.clone();
    let mut params = json!({"sessionId": null, "update": chunk(CARRIED), key: value});
    params["update"][key] = value.clone();
    params["update"]["content"][key] = value.clone();
    Trial::new(what)
        .persona(persona)
        .notify("session/update", params)
}

/// Each bad value sits in a field that the schema tells a receiver to recover from.
pub(super) async fn lenient_values(suite: &mut Suite) -> Attempt {
    let mut persona = Persona::default();
    persona.result("initialize")["agentCapabilities"]["auth"] = "yes".into();
    persona.result("initialize")["authMethods"] = json!([42]);
    let mut text = chunk(CARRIED);
    text["content"]["annotations"] = 42.into();
    text["messageId"] = json!({"not": "a string"});
    let tool = json!({"sessionUpdate": "tool_call", "toolCallId": "lenient", "title": "A test", "kind": "juggle", "locations": [42]});
    let trial = Trial::new("bad values in fields that are read leniently")
        .persona(persona)
        .update(tool)
        .update(text);
    trial.decides(suite, "shape.lenient-read").await
}
