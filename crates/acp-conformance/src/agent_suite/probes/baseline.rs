//! What every agent must get through for any verdict: `initialize`, a session and one turn.

use serde_json::{Value, json};

use super::{Needs, Probe, config};
use crate::{
    Error, Side,
    agent_suite::{
        client::Offer,
        halt::{Blame, Halt, Step},
        judge::{Exchange, SIGN_IN_NEEDED},
        run::Run,
        session::Session,
    },
};

pub(super) static FIRST_TURN: Probe = Probe {
    name: "initialize, a session and a turn",
    needs: Needs::OwnAgent,
    rules: &[
        "init.respond",
        "init.version-echo",
        "auth.required-code",
        "auth.unlocks",
        "session.new",
        "prompt.text",
        "config.default",
    ],
    prompts: |_| 1,
    run: |run| Box::pin(first_turn(run)),
};

async fn first_turn(run: &mut Run) -> Step {
    let initialized = initialize(run).await?;
    let methods = sign_in_methods(run, initialized.result())?;

    let mut setup = run.set_up(json!({})).await.blame("session.new")?;
    let signed_in = run.sign_in().await?.is_some();
    if signed_in && !setup.succeeded() {
        let refused = setup;
        setup = run.set_up(json!({})).await.blame("session.new")?;
        if setup.succeeded() {
            run.memory.sign_in_guards_sessions = true;
            judge_refusal(run, &refused);
        }
    }
    let Some(session) = Session::of(&setup) else {
        // An agent that has a sign-in may only be refusing for lack of it, with the wrong code.
        if signed_in || methods.is_empty() || setup.faults_the_request() {
            run.require_success("session.new", &setup, "`session/new`");
        }
        return Err(stuck(run, &setup, &methods));
    };

    let turn = run.plain_turn(&session).await.blame("prompt.text")?;
    if !turn.succeeded() {
        if !turn.needs_sign_in() && config::lacks_default(run, &session, &turn).await? {
            return Err(stuck(run, &turn, &methods));
        }
        // Any other error may be the model's or the network's.
        if turn.faults_the_request() {
            run.ledger
                .fail("prompt.text", turn.refusal("a prompt of one text block"));
        }
        return Err(stuck(run, &turn, &methods));
    }
    if config::items(&setup.result()["configOptions"]).is_empty() {
        run.ledger
            .not_applicable("config.default", "the agent returns no `configOptions`");
    } else {
        run.pass("config.default", &turn.response);
    }
    run.memory.conversation = Some(run.past(&session, &turn));
    Ok(())
}

async fn initialize(run: &mut Run) -> Step<Exchange> {
    run.launch(Offer::Everything).await?;
    let params = Offer::Everything.params(run.version());
    let answer = run.call("initialize", params).await.blame("init.respond")?;
    if !run.require_success("init.respond", &answer, "`initialize`") {
        return Err(Halt::Abort(format!(
            "`initialize` got {}",
            answer.outcome()
        )));
    }
    let version = &answer.result()["protocolVersion"];
    if version != run.version().number() {
        return Err(other_version(run, &answer).await);
    }
    run.pass("init.version-echo", &answer.response);

    if run.version().is_v2() && !run.offers("session") && !answer.response.frame.is_blamed() {
        return Err(Halt::Abort(
            "the agent does not advertise `capabilities.session`, so it has no sessions to test"
                .to_owned(),
        ));
    }

    let info = &answer.result()[run.version().info_key(Side::Agent)];
    if let (Some(name), Some(version)) = (info["name"].as_str(), info["version"].as_str()) {
        run.ledger.note(format!("agent: {name:.100} {version:.40}"));
    }
    Ok(answer)
}

/// An agent may lack our version. It breaks a rule only if another offer shows that it has it.
async fn other_version(run: &mut Run, answer: &Exchange) -> Halt {
    let (version, ours) = (
        answer.result()["protocolVersion"].to_string(),
        run.version().number(),
    );
    match super::initialize::offer_future_version(run).await {
        Ok(other) if other.result()["protocolVersion"] == ours => {
            let message = format!(
                "the agent speaks version {ours}, but answered an offer of it with {version:.20}"
            );
            let finding = answer.finding(message).frame(&other.response.frame);
            run.ledger.fail(
                "init.version-echo",
                finding
                    .path("$.result.protocolVersion")
                    .expected(ours.to_string()),
            );
        }
        Ok(_) => {}
        Err(halt) => return halt,
    }
    let advice = match &*version {
        "1" => ": it does not speak version 2, so run without `--protocol 2`",
        "2" => ": add `--protocol 2`",
        _ => "",
    };
    Halt::Abort(format!(
        "the agent chose protocol version {version:.20}, and this run tests version {ours}{advice}"
    ))
}

/// The ids that `authenticate` takes, among which the user's choice has to be.
fn sign_in_methods(run: &Run, result: &Value) -> Step<Vec<String>> {
    let methods = result["authMethods"].as_array().into_iter().flatten();
    let methods = methods.filter(|method| method["type"] != "terminal");
    let ids: Vec<_> = methods
        .filter_map(|method| method[run.version().sign_in_key()].as_str())
        .map(str::to_owned)
        .collect();
    match &run.settings.auth_method {
        Some(chosen) if !ids.contains(chosen) => Err(Halt::Fatal(Error::usage(format!(
            "the agent has no sign-in method `{chosen}` for `authenticate`; it lists {ids:?}"
        )))),
        _ => Ok(ids),
    }
}

/// Signing in cured the refusal, so that was its cause.
fn judge_refusal(run: &mut Run, refused: &Exchange) {
    let fault = (!refused.needs_sign_in()).then(|| {
        let message = format!(
            "`session/new` got {} until the client signed in",
            refused.outcome()
        );
        refused
            .finding(message)
            .path("$.error.code")
            .expected(SIGN_IN_NEEDED.to_string())
    });
    run.judge("auth.required-code", &refused.response, fault);
}

fn stuck(run: &mut Run, exchange: &Exchange, methods: &[String]) -> Halt {
    let reason = match exchange.request.method().unwrap_or_default() {
        "session/new" => exchange.why_no_session(),
        method => format!("`{method}` got {}", exchange.outcome()),
    };
    if !exchange.needs_sign_in() {
        return Halt::Abort(reason);
    }
    run.pass("auth.required-code", &exchange.response);
    Halt::Abort(match methods {
        _ if run.settings.auth_method.is_some() => format!("{reason}, even after signing in"),
        [] => format!("{reason}: sign in to the agent first, or pass its key with --env"),
        _ => format!(
            "{reason}: sign in to the agent first, pass its key with --env, or give --auth-method one of {methods:?}"
        ),
    })
}
