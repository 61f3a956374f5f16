//! Requests that an agent has to refuse, and the codes that it refuses them with.

use serde_json::json;

use super::{Needs, Probe, config};
use crate::agent_suite::{
    halt::{Blame, Step},
    run::{PING, Run},
    session::{text_block, unknown_id},
};

pub(super) static UNKNOWN_METHOD: Probe = Probe {
    name: "unknown methods",
    needs: Needs::Everything,
    rules: &["error.unknown-method"],
    prompts: |_| 0,
    run: |run| Box::pin(unknown_method(run)),
};

pub(super) static INVALID_PARAMS: Probe = Probe {
    name: "invalid params",
    needs: Needs::Everything,
    rules: &["error.invalid-params", "rpc.survives-error"],
    prompts: |_| 0,
    run: |run| Box::pin(invalid_params(run)),
};

pub(super) static UNADVERTISED: Probe = Probe {
    name: "methods that are not advertised",
    needs: Needs::Everything,
    rules: &["error.unadvertised-method"],
    prompts: |_| 0,
    run: |run| Box::pin(unadvertised(run)),
};

pub(super) static UNKNOWN_SESSION: Probe = Probe {
    name: "a session that does not exist",
    needs: Needs::Everything,
    rules: &["error.unknown-session", "error.unknown-session-data"],
    prompts: |_| 0,
    run: |run| Box::pin(unknown_session(run)),
};

/// The optional methods, each with the capability that advertises it.
pub(super) const GATED: &[(&str, &str)] = &[
    ("session/load", "loadSession"),
    ("session/resume", "sessionCapabilities.resume"),
    ("session/list", "sessionCapabilities.list"),
    ("session/close", "sessionCapabilities.close"),
    ("session/delete", "sessionCapabilities.delete"),
    ("logout", "auth.logout"),
];

async fn unknown_method(run: &mut Run) -> Step {
    for method in [PING, "session/no_such_method"] {
        let answer = run.call(method, json!({})).await?;
        run.answers_ping = true;
        run.expect_code(
            "error.unknown-method",
            &answer,
            -32601,
            &format!("the unknown method `{method}`"),
        );
    }
    Ok(())
}

async fn invalid_params(run: &mut Run) -> Step {
    const RULE: &str = "rpc.survives-error";
    let refused = run
        .call("session/new", json!({"cwd": 42, "mcpServers": []}))
        .await?;
    if refused.succeeded() {
        return Ok(());
    }
    let next = run
        .set_up(json!({}))
        .await
        .blame(RULE)
        .after(&refused.request)?;
    run.expect_success(RULE, &next, "a valid request behind a refused one");
    run.dismiss_made(&next).await
}

async fn unadvertised(run: &mut Run) -> Step {
    let absent = |(method, capability): &&(&str, &str)| {
        !run.offers(capability) && (*method != "logout" || run.settings.logout)
    };
    let absent: Vec<_> = GATED
        .iter()
        .filter(absent)
        .map(|(method, _)| *method)
        .collect();
    if absent.is_empty() {
        let reason = "the agent advertises every optional method";
        run.ledger
            .not_applicable("error.unadvertised-method", reason);
        return Ok(());
    }
    // A session of our own, in case the agent serves the method after all.
    let session = run.new_session().await?;
    for method in absent {
        let params = match method {
            "session/load" | "session/resume" => run.setup(session.params()),
            "session/close" | "session/delete" => session.params(),
            _ => json!({}),
        };
        if run.call(method, params).await?.succeeded() && method == "logout" {
            run.sign_in().await?;
        }
    }
    Ok(())
}

async fn unknown_session(run: &mut Run) -> Step {
    let known = run.session().await?;
    let (modes, option) = (
        &known.setup.result()["modes"],
        &known.setup.result()["configOptions"][0],
    );
    if let Some(mode) = modes["currentModeId"].as_str() {
        run.call(
            "session/set_mode",
            json!({"sessionId": unknown_id(), "modeId": mode}),
        )
        .await?;
    }
    if option["currentValue"].is_string() {
        let mut params = config::set_params(&known, option, &option["currentValue"]);
        params["sessionId"] = unknown_id().into();
        run.call("session/set_config_option", params).await?;
    }
    for (method, capability) in &GATED[..2] {
        if run.offers(capability) {
            let answer = run
                .call(method, run.setup(json!({"sessionId": unknown_id()})))
                .await?;
            let method = run.version().method(method);
            let what = format!("`{method}` of a session that never existed");
            run.expect_code("error.unknown-session", &answer, -32002, &what);
        }
    }
    let prompt = [text_block(&run.settings.plain_prompt)];
    run.stray_prompt(json!({"sessionId": unknown_id(), "prompt": prompt}))
        .await
        .map(drop)
}
