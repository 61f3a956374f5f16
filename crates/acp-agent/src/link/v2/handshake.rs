//! `initialize` in version 2. No I/O.

use acp_peer::IncomingRequest;
use acp_types::{ErrorCode, RpcError, v1};
use serde::Deserialize;
use serde_json::{Value, json};

use super::json::{rename, without_nulls};

const UNSUPPORTED_VERSION: ErrorCode = ErrorCode::new(-32022);

pub(super) fn offer(
    request: &IncomingRequest<'_>,
) -> Result<Option<v1::InitializeRequest>, RpcError> {
    let params: Value = request.params()?;
    let version = match u16::deserialize(&params["protocolVersion"]) {
        Ok(0) => {
            let error = RpcError::new(UNSUPPORTED_VERSION, "This agent speaks versions 1 and 2");
            return Err(error.with_data(json!({ "requested": 0, "supported": [1, 2] })));
        }
        Ok(version @ 2..) => version,
        _ => return Ok(None),
    };
    // A later version may have other params, which are not ours to refuse.
    let info = v1::Implementation::deserialize(&params["info"]).ok();
    if version == 2 && info.is_none() {
        return Err(RpcError::invalid_params(
            "Version 2 needs `info`, with a `name` and a `version`",
        ));
    }
    let offered = &params["capabilities"];
    // What version 1 gates, every client of version 2 has. It has no files and no terminals.
    let capabilities = json!({
        "session": { "compaction": {}, "notices": {}, "configOptions": { "boolean": {} } },
        "subagents": {},
        "plan": {},
        "auth": { "terminal": offered["auth"]["terminal"].is_object() },
        "elicitation": offered["elicitation"],
        "_meta": offered["_meta"],
    });
    let mut offer = v1::InitializeRequest::new(v1::ProtocolVersion::new(version));
    offer.client_capabilities = Deserialize::deserialize(capabilities).unwrap_or_default();
    offer.client_info = info;
    offer.meta = params["_meta"].as_object().cloned();
    Ok(Some(offer))
}

pub(super) fn welcome(mut v1: Value) -> Value {
    let mut all = v1["agentCapabilities"].take();
    let mut take = |key| {
        all.as_object_mut()
            .and_then(|all| all.remove(key))
            .unwrap_or_default()
    };
    let (mut session, mut auth) = (take("sessionCapabilities"), take("auth"));
    let (prompt, mut mcp) = (take("promptCapabilities"), take("mcpCapabilities"));
    take("loadSession");
    for baseline in ["list", "resume", "close"] {
        session[baseline] = Value::Null;
    }
    (mcp["stdio"], mcp["sse"], auth["logout"]) = (true.into(), Value::Null, Value::Null);
    (session["prompt"], session["mcp"]) = (markers(prompt), markers(mcp));
    all["session"] = without_nulls(session);
    all["auth"] = json!(Some(without_nulls(auth)).filter(|auth| *auth != json!({})));

    let methods = v1["authMethods"].as_array_mut().map(std::mem::take);
    let methods = methods.into_iter().flatten().map(sign_in_method);
    without_nulls(json!({
        "protocolVersion": 2,
        "info": v1["agentInfo"],
        "capabilities": without_nulls(all),
        "authMethods": Vec::from_iter(methods),
        "_meta": v1["_meta"],
    }))
}

/// In version 2 a capability that is on is an object, and one that is off is absent.
fn markers(mut switches: Value) -> Value {
    for switch in switches
        .as_object_mut()
        .into_iter()
        .flat_map(|it| it.values_mut())
    {
        if let Some(is_on) = switch.as_bool() {
            *switch = if is_on { json!({}) } else { Value::Null };
        }
    }
    without_nulls(switches)
}

fn sign_in_method(mut method: Value) -> Value {
    rename(&mut method, "id", "methodId");
    if method["type"].is_null() {
        method["type"] = "agent".into();
    }
    if let Some(env) = method["env"].as_object() {
        let pairs = env
            .iter()
            .map(|(name, value)| json!({ "name": name, "value": value }));
        method["env"] = pairs.collect();
    }
    method
}
