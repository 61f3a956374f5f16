//! Finds the part of a valid fixture for which an agent refuses it, and fails that part's rule.

use serde_json::{Value, json};

use super::{adapt::Adapter, call};
use crate::{
    agent_suite::{
        halt::Step,
        judge::Exchange,
        probes::{config::items, content::BLOCKS},
        run::Run,
    },
    fixtures::{Expect, Fixture},
};

const META: &str = "ext.meta-opaque";

/// A refusal is the fixture's doing only if a plainer call of its method then succeeds.
pub(super) async fn judge(
    run: &mut Run,
    adapter: &mut Adapter,
    fixture: &Fixture,
    answer: &Exchange,
    rule: &'static str,
) -> Step {
    let params = answer.request.params();
    let (plain, mut bare) = (Adapter::plainest(run, params), params.clone());
    remove_meta(&mut bare);
    let parts = parts(&bare, &plain);
    // A part that is known to be refused may be why this call is.
    let is_explained = (bare != *params && run.has_failed(META))
        || parts.iter().any(|(rule, _)| run.has_failed(rule));
    if answer.succeeded() || answer.needs_sign_in() || is_explained {
        return Ok(());
    }
    let mut works = async |run: &mut Run, params: Value| -> Step<bool> {
        let answer = call(run, &fixture.method, params, Expect::Understood).await?;
        adapter.reset(run, &answer).await?;
        Ok(answer.succeeded())
    };
    // A model may fail now and then, or refuse what the agent understood, such as a picture.
    let may_be_the_model = fixture.method == "session/prompt" && !answer.faults_the_request();
    let mut culprit = None;
    if bare != *params && works(run, bare).await? {
        let mut again = params.clone();
        again
            .as_object_mut()
            .map(|fields| fields.remove("idempotencyKey"));
        if !may_be_the_model || !works(run, again).await? {
            culprit = Some(META);
        }
    } else if !may_be_the_model && works(run, plain).await? {
        culprit = Some(rule);
        for (rule, with_part) in parts {
            if !works(run, with_part).await? {
                culprit = Some(rule);
                break;
            }
        }
    }
    if let Some(rule) = culprit {
        run.ledger.fail(
            rule,
            answer.refusal(&format!("the valid fixture `{}`", fixture.name)),
        );
    }
    Ok(())
}

/// The parts of `params` that have a rule of their own, each put into the `plain` call.
fn parts(params: &Value, plain: &Value) -> Vec<(&'static str, Value)> {
    let with = |key: &str, part: Value| {
        let mut params = plain.clone();
        params[key] = part;
        params
    };
    let mut parts = Vec::new();
    let prompt_rule = match params["systemPrompt"]["mode"] == "override" {
        true => "sysprompt.override",
        false => "sysprompt.append",
    };
    for (key, rule) in [
        ("additionalDirectories", "dirs.accepted"),
        ("systemPrompt", prompt_rule),
    ] {
        parts.extend(params.get(key).map(|part| (rule, with(key, part.clone()))));
    }
    for server in items(&params["mcpServers"]) {
        let rule = if server.get("url").is_some() {
            "mcp.remote-accepted"
        } else {
            "mcp.stdio"
        };
        parts.push((rule, with("mcpServers", json!([server]))));
    }
    for (kind, rule, _) in BLOCKS {
        let blocks = items(&params["prompt"])
            .iter()
            .filter(|block| block["type"] == *kind);
        let blocks: Vec<_> = items(&plain["prompt"]).iter().chain(blocks).collect();
        parts.extend((blocks.len() > 1).then(|| (*rule, with("prompt", json!(blocks)))));
    }
    parts
}

fn remove_meta(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("_meta");
            fields.values_mut().for_each(remove_meta);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_meta),
        _ => {}
    }
}
