//! Replays fixtures: valid ones have to be understood, and invalid ones refused with the
//! connection intact. The monitor judges the refusals.

mod adapt;
mod narrow;

use std::collections::HashSet;

use serde_json::Value;

use self::adapt::Adapter;
use super::{Needs, Probe, errors::GATED};
use crate::{
    agent_suite::{
        client::Offer,
        halt::{Blame, Step},
        judge::Exchange,
        run::Run,
        session::text_block,
    },
    fixtures::{Expect, Fixture},
};

pub(super) static NEW: Probe = Probe {
    name: "fixtures of session/new",
    needs: Needs::Everything,
    rules: &[
        "session.new",
        "error.invalid-params",
        "ext.meta-opaque",
        "mcp.stdio",
        "mcp.remote-accepted",
        "sysprompt.append",
        "sysprompt.override",
    ],
    prompts: |_| 0,
    run: |run| Box::pin(replay(run, "session/new")),
};

pub(super) static LOAD: Probe = Probe {
    name: "fixtures of session/load",
    rules: &[
        "load.works",
        "dirs.accepted",
        "error.invalid-params",
        "ext.meta-opaque",
        "mcp.stdio",
        "mcp.remote-accepted",
        "sysprompt.append",
    ],
    run: |run| match run.version().is_v2() {
        true => Box::pin(async { Ok(()) }),
        false => Box::pin(replay(run, "session/load")),
    },
    ..NEW
};

pub(super) static RESUME: Probe = Probe {
    name: "fixtures of session/resume",
    rules: &[
        "resume.works",
        "dirs.accepted",
        "error.invalid-params",
        "ext.meta-opaque",
        "mcp.stdio",
        "mcp.remote-accepted",
        "sysprompt.append",
    ],
    run: |run| Box::pin(replay(run, "session/resume")),
    ..NEW
};

pub(super) static PROMPT: Probe = Probe {
    name: "fixtures of session/prompt",
    rules: &[
        "prompt.text",
        "error.invalid-params",
        "ext.meta-opaque",
        "prompt.resource-link",
        "prompt.embedded",
        "prompt.image",
        "prompt.audio",
    ],
    prompts: |run| {
        let is_valid =
            |fixture: &&Fixture| fixture.expectation(&run.criteria.schema) != Expect::Refused;
        1 + run
            .own_fixtures
            .iter()
            .filter(|fixture| fixture.method == "session/prompt")
            .filter(is_valid)
            .count()
    },
    run: |run| Box::pin(replay(run, "session/prompt")),
    ..NEW
};

pub(super) static OTHERS: Probe = Probe {
    name: "fixtures of the other methods",
    rules: &[
        "error.invalid-params",
        "rpc.notification-silent",
        "mode.set-works",
        "config.set-works",
        "list.works",
        "close.works",
        "delete.works",
        "ext.meta-opaque",
    ],
    run: |run| Box::pin(others(run)),
    ..NEW
};

pub(super) static INITIALIZE: Probe = Probe {
    name: "fixtures of initialize",
    needs: Needs::OwnAgent,
    rules: &[
        "init.respond",
        "init.any-capabilities",
        "error.invalid-params",
    ],
    run: |run| Box::pin(initialize(run)),
    ..NEW
};

/// Each method, with the rule that it breaks by refusing a valid call.
const METHODS: &[(&str, &str)] = &[
    ("session/new", "session.new"),
    ("session/load", "load.works"),
    ("session/resume", "resume.works"),
    ("session/prompt", "prompt.text"),
    ("session/set_mode", "mode.set-works"),
    ("session/set_config_option", "config.set-works"),
    ("session/list", "list.works"),
    ("session/close", "close.works"),
    ("session/delete", "delete.works"),
    ("logout", "auth.logout-works"),
];

/// An agent that takes this many invalid calls of one method checks none, and each costs time.
const MAX_ACCEPTED: usize = 3;

async fn others(run: &mut Run) -> Step {
    let elsewhere = [
        "initialize",
        "logout",
        "session/new",
        "session/load",
        "session/resume",
        "session/prompt",
    ]
    .map(|name| run.version().method(name));
    let mut methods: Vec<_> = run
        .derived_fixtures
        .iter()
        .chain(&run.own_fixtures)
        .map(|fixture| fixture.method.clone())
        .collect();
    methods.sort();
    methods.dedup();
    for method in methods
        .iter()
        .filter(|method| !elsewhere.contains(&method.as_str()))
    {
        // A method of a draft could do anything, such as sign in or change a provider.
        if method.starts_with('_') || run.criteria.schema.method(method).is_some() {
            replay(run, method).await?;
        } else {
            run.ledger.note(format!(
                "fixtures of `{method}` were left out: it is neither stable nor an extension"
            ));
        }
    }
    Ok(())
}

pub(super) async fn replay(run: &mut Run, method: &str) -> Step {
    let rule = METHODS
        .iter()
        .find(|(name, _)| *name == method)
        .map(|(_, rule)| *rule);
    let gate = GATED.iter().find(|(name, _)| *name == method);
    let (method, sign_in) = (
        run.version().method(method),
        run.version().method("authenticate"),
    );
    if gate.is_some_and(|(_, capability)| !run.offers(capability))
        || rule.is_some_and(|rule| run.has_failed(rule)) || run.has_failed("session.baseline")
        // A replay that comes late would land in whatever is tried next.
        || method == "session/load" && run.has_failed("load.replay-first")
        || method == sign_in && run.settings.auth_method.is_none()
    {
        return Ok(());
    }
    let mut adapter = Adapter::new(run, method).await?;
    let (mut sent, mut accepted) = (HashSet::new(), 0);
    let allowed = if method == "session/prompt" {
        1
    } else {
        MAX_ACCEPTED
    };
    for fixture in fixtures(run, method) {
        let Some((message, expect)) = adapter.adapt(run, &fixture) else {
            continue;
        };
        if !sent.insert(message["params"].to_string())
            || expect == Expect::Refused && accepted == allowed
        {
            continue;
        }
        if message.get("id").is_none() {
            let notification = run.link().send(&message);
            let fence = run.sync().await.after(&notification);
            match expect {
                Expect::Understood if method == "$/cancel_request" => {
                    fence.blame("cancelreq.harmless")?
                }
                _ => fence.blame_nobody()?,
            };
            continue;
        }

        let answer = call(run, method, message["params"].clone(), expect).await?;
        match (expect, rule) {
            (Expect::Refused, _) if answer.succeeded() => accepted += 1,
            (Expect::Refused, _) => drop(
                run.sync()
                    .await
                    .blame("rpc.survives-error")
                    .after(&answer.request)?,
            ),
            (Expect::Understood, Some(rule)) => {
                narrow::judge(run, &mut adapter, &fixture, &answer, rule).await?
            }
            _ => {}
        }
        adapter.reset(run, &answer).await?;
    }
    Ok(())
}

async fn call(run: &mut Run, method: &str, params: Value, expect: Expect) -> Step<Exchange> {
    match (method, expect) {
        ("session/prompt", Expect::Understood) => {
            let prompt = run.submit(params)?;
            run.answer(&prompt).await
        }
        ("session/prompt", _) => run.stray_prompt(params).await,
        _ => run.call(method, params).await,
    }
}

/// The derived fixtures of `method`, then the user's. Prompts cost money, so the valid derived
/// ones become a single prompt that holds all their blocks.
fn fixtures(run: &Run, method: &str) -> Vec<Fixture> {
    let of_method = |fixtures: &[Fixture]| -> Vec<_> {
        fixtures
            .iter()
            .filter(|fixture| fixture.method == method)
            .cloned()
            .collect()
    };
    let mut fixtures = of_method(&run.derived_fixtures);
    // A setup can take seconds, and `session/new` has already shown each form of system prompt.
    if matches!(method, "session/load" | "session/resume") {
        let is_repeat = |fixture: &Fixture| fixture.name.contains("variant $.systemPrompt");
        fixtures.retain(|fixture| !is_repeat(fixture));
    }
    if method == "session/prompt" {
        let valid: Vec<_> = fixtures
            .extract_if(.., |fixture| fixture.schema_valid)
            .collect();
        let blocks = valid
            .iter()
            .map(|fixture| fixture.params()["prompt"][0].clone());
        let blocks: Value = [text_block(&run.settings.plain_prompt)]
            .into_iter()
            .chain(blocks)
            .collect();
        if let Some(mut merged) = valid
            .into_iter()
            .find(|fixture| fixture.params().get("_meta").is_some())
        {
            merged.name = "params: every variant".into();
            merged.message["params"]["prompt"] = blocks;
            fixtures.push(merged);
        }
    }
    fixtures.extend(of_method(&run.own_fixtures));
    fixtures
}

/// An agent is initialized once, so each fixture that it takes costs a new one.
async fn initialize(run: &mut Run) -> Step {
    let mut fixtures = fixtures(run, "initialize");
    let mut sent = HashSet::from([Offer::Nothing.params(run.version()).to_string()]);
    fixtures.retain(|fixture| sent.insert(fixture.params().to_string()));
    let (valid, invalid): (Vec<_>, Vec<_>) = fixtures
        .into_iter()
        .partition(|fixture| fixture.expectation(&run.criteria.schema) == Expect::Understood);

    for fixture in valid {
        run.launch(Offer::Everything).await?;
        let answer = run.call("initialize", fixture.params().clone()).await?;
        let what = format!("the valid fixture `{}`", fixture.name);
        run.expect_success("init.any-capabilities", &answer, &what);
    }
    let mut is_initialized = true;
    for fixture in invalid {
        if is_initialized {
            run.launch(Offer::Everything).await?;
        }
        // Nothing says that a connection outlives a bad `initialize`.
        let answer = run.call("initialize", fixture.params().clone()).await;
        is_initialized = answer.blame_nobody()?.succeeded();
    }
    Ok(())
}
