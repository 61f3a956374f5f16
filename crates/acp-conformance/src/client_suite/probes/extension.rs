//! What a newer or sloppier agent adds to its messages.

use serde_json::{Value, json};

use super::permission;
use crate::Outcome;
use crate::client_suite::persona::{Persona, chunk};
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::{CARRIED, Trial};

const MALFORMED: &str = "a malformed notification";
const IN_REQUESTS: &str = "in a request";

/// The monitor sees any response to it.
pub(super) async fn notification(suite: &mut Suite) -> Attempt {
    let trial = Trial::new("an unfamiliar notification")
        .notify("_acp-conformance/news", json!({"sessionId": null}));
    trial.decides(suite, "ext.ignore-notifications").await
}

/// The monitor sees any response to it. A client that does not survive it meets the fixtures.
pub(super) async fn malformed_notification(suite: &mut Suite) -> Attempt {
    suite.requires("rpc.notification-silent", &[MALFORMED]);
    let run = suite.start(Persona::default()).await?;
    run.update(42.into())?;
    run.fence()
        .await?
        .map_err(|_| "the client did not get past a malformed update")?;
    run.ledger.tried("rpc.notification-silent", MALFORMED);
    Ok(())
}

pub(super) async fn meta(suite: &mut Suite) -> Attempt {
    let meta = json!({"example.com/any": {"list": [1, null, {"deep": true}], "type": 7}, "": 1.5, "sessionId": false});
    with_member("`_meta` in the agent's messages", "_meta", &meta)
        .decides(suite, "ext.meta-opaque")
        .await?;
    in_requests(suite, "ext.meta-opaque", "_meta", &meta).await
}

pub(super) async fn unknown_fields(suite: &mut Suite) -> Attempt {
    let (key, value) = ("notYetDefined", json!({"enabled": true}));
    with_member("unfamiliar keys in the agent's messages", key, &value)
        .decides(suite, "shape.unknown-fields")
        .await?;
    in_requests(suite, "shape.unknown-fields", key, &value).await
}

/// Sends requests that the client serves once more, with a member added to each level.
async fn in_requests(suite: &mut Suite, rule: &'static str, key: &str, value: &Value) -> Attempt {
    if suite.current().ledger.outcome(rule) != Outcome::Pass {
        return Ok(());
    }
    suite.requires(rule, &[IN_REQUESTS]);
    let run = suite.start(Persona::default()).await?;
    let question = permission::announce(run, &run.session.clone(), "read")?;
    let mut requests = vec![(permission::METHOD, question)];
    if run.offers("fs.readTextFile") {
        let path = run.scratch_file("notes.txt", "text\n")?;
        requests.push(("fs/read_text_file", json!({"path": path})));
    }
    for (method, mut params) in requests {
        if !run.serves(method, params.clone()).await? {
            return Err(format!("the client does not serve a plain `{method}`").into());
        }
        for level in ["", "/toolCall", "/options/0"] {
            if let Some(object) = params.pointer_mut(level) {
                object[key] = value.clone();
            }
        }
        let reply = run.call(rule, method, params).await?;
        let fault = permission::refused(&reply)
            .map(|_| reply.finding(format!("with `{key}` in it, {}", reply.refusal())));
        run.judge_part(rule, IN_REQUESTS, &reply, fault);
    }
    Ok(())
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
