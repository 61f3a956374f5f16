//! Modes and config options.
//!
//! Changes are made in a session that is never prompted, since another mode may skip permissions,
//! and are undone, since some agents keep them as the user's settings.

use serde_json::{Value, json};

use super::{Needs, Probe};
use crate::agent_suite::{
    halt::{Blame, Step},
    judge::Exchange,
    run::Run,
    session::{Session, is_update},
};

pub(super) static MODES: Probe = Probe {
    name: "modes",
    needs: Needs::Everything,
    rules: &["mode.set-works", "mode.set-unknown"],
    prompts: |_| 0,
    run: |run| Box::pin(modes(run)),
};

pub(super) static OPTIONS: Probe = Probe {
    name: "config options",
    needs: Needs::Everything,
    rules: &[
        "config.set-works",
        "config.set-full-list",
        "config.set-unknown",
    ],
    prompts: |_| 0,
    run: |run| Box::pin(options(run)),
};

async fn modes(run: &mut Run) -> Step {
    let session = run.new_session().await?;
    let state = &session.setup.result()["modes"];
    let listed: Vec<_> = items(&state["availableModes"])
        .iter()
        .map(|mode| &mode["id"])
        .collect();
    if listed.is_empty() {
        for rule in MODES.rules {
            run.ledger
                .not_applicable(rule, "the agent returns no `modes`");
        }
        return run.dismiss(&session).await.map(drop);
    }
    let current = &state["currentModeId"];
    let other = listed.iter().find(|mode| **mode != current);
    let back = listed.iter().find(|mode| **mode == current);
    for mode in other.into_iter().chain(back) {
        set_mode(run, &session, mode, "switching to a listed mode").await?;
    }
    run.call(
        "session/set_mode",
        json!({"sessionId": session.id, "modeId": "no-such-mode"}),
    )
    .await?;
    run.dismiss(&session).await.map(drop)
}

async fn options(run: &mut Run) -> Step {
    let session = run.new_session().await?;
    let listed = items(&session.setup.result()["configOptions"]);
    if listed.is_empty() {
        for rule in OPTIONS.rules {
            run.ledger
                .not_applicable(rule, "the agent returns no `configOptions`");
        }
        return run.dismiss(&session).await.map(drop);
    }
    if let Some(option) = listed
        .iter()
        .find(|option| is_settable(option, &option["currentValue"]))
    {
        keeps_the_list(run, &session, option).await?;
    }

    // One option of each type. A model comes last, as an account may lack one that is listed.
    let mut candidates: Vec<_> = listed
        .iter()
        .filter(|option| other_value(option).is_some())
        .collect();
    candidates.sort_by_key(|option| {
        option["category"]
            .as_str()
            .is_some_and(|name| name.starts_with("model"))
    });
    for kind in ["select", "boolean"] {
        if let Some(option) = candidates.iter().find(|option| option["type"] == kind) {
            change_and_undo(run, &session, option).await?;
        }
    }

    let unknown_option = json!({"id": "no-such-option"});
    let select = listed.iter().find(|option| option["type"] == "select");
    for option in select.into_iter().chain([&unknown_option]) {
        let params = set_params(&session, option, &json!("no-such-value"));
        run.call("session/set_config_option", params).await?;
    }
    run.dismiss(&session).await.map(drop)
}

/// Sets the mode and an option to what they are already, which is safe while a turn runs.
pub(super) async fn set_mid_turn(run: &mut Run, session: &Session) -> Step {
    let (modes, options) = (
        &session.setup.result()["modes"],
        &session.setup.result()["configOptions"],
    );
    let current = &modes["currentModeId"];
    if items(&modes["availableModes"])
        .iter()
        .any(|mode| mode["id"] == *current)
        && !run.has_failed("mode.set-works")
    {
        set_mode(run, session, current, "setting a listed mode during a turn").await?;
    }
    let option = items(options)
        .iter()
        .find(|option| is_settable(option, &option["currentValue"]));
    if let Some(option) = option.filter(|_| !run.has_failed("config.set-works")) {
        set_option(
            run,
            session,
            option,
            &option["currentValue"],
            "setting a listed value during a turn",
        )
        .await?;
    }
    Ok(())
}

/// Finds out whether `turn` failed for want of a default: it did if it works once an option that
/// has no listed value is given one.
pub(super) async fn lacks_default(run: &mut Run, session: &Session, turn: &Exchange) -> Step<bool> {
    let mut options = items(&session.setup.result()["configOptions"]).iter();
    let unset = options.find(|option| !is_settable(option, &option["currentValue"]));
    let Some((option, value)) = unset.and_then(|option| Some((option, other_value(option)?)))
    else {
        return Ok(false);
    };
    run.call(
        "session/set_config_option",
        set_params(session, option, &value),
    )
    .await?;
    let cured = run.plain_turn(session).await?.succeeded();
    if cured {
        let finding = turn.finding(format!(
            "a prompt failed until the option {} was set",
            option["id"]
        ));
        run.ledger.fail(
            "config.default",
            finding.expected("a turn that runs on the defaults"),
        );
    }
    Ok(cured)
}

/// A change may add or remove options. Setting a value to itself changes nothing, so may not.
async fn keeps_the_list(run: &mut Run, session: &Session, option: &Value) -> Step {
    let answer = set_option(
        run,
        session,
        option,
        &option["currentValue"],
        "setting a listed value",
    )
    .await?;
    if !answer.succeeded() {
        return Ok(());
    }
    let mut earlier = run
        .link()
        .between(&session.setup.request, &answer.response)
        .iter();
    let update = earlier.rfind(|line| is_update(line, &session.id, "config_option_update"));
    let in_force = update.map_or(session.setup.result(), |line| &line.params()["update"]);
    let missing = items(&in_force["configOptions"])
        .iter()
        .find(|option| find(&answer, option).is_none());
    let fault = missing.map(|option| {
        let finding = answer.finding(format!("the result leaves out the option {}", option["id"]));
        finding
            .path("$.result.configOptions")
            .expected("every option")
    });
    run.judge("config.set-full-list", &answer.response, fault);
    Ok(())
}

async fn change_and_undo(run: &mut Run, session: &Session, option: &Value) -> Step {
    let value = other_value(option).unwrap_or_default();
    let answer = set_option(run, session, option, &value, "setting a listed value").await?;
    let original = &option["currentValue"];
    if find(&answer, option).is_some_and(|changed| is_settable(changed, original)) {
        set_option(run, session, option, original, "setting a listed value").await?;
    }
    Ok(())
}

async fn set_mode(run: &mut Run, session: &Session, mode: &Value, what: &str) -> Step {
    let params = json!({"sessionId": session.id, "modeId": mode});
    let answer = run
        .call("session/set_mode", params)
        .await
        .blame("mode.set-works")?;
    run.expect_success("mode.set-works", &answer, what);
    Ok(())
}

async fn set_option(
    run: &mut Run,
    session: &Session,
    option: &Value,
    value: &Value,
    what: &str,
) -> Step<Exchange> {
    const RULE: &str = "config.set-works";
    let params = set_params(session, option, value);
    let answer = run
        .call("session/set_config_option", params)
        .await
        .blame(RULE)?;
    // An option that is missing from the result is for `config.set-full-list`.
    if run.require_success(RULE, &answer, what)
        && let Some(shown) = find(&answer, option).map(|option| &option["currentValue"])
    {
        let fault = (shown != value).then(|| {
            let finding = answer.finding(format!(
                "the option {} was set to {value} but shows {shown}",
                option["id"]
            ));
            finding
                .path("$.result.configOptions")
                .expected(value.to_string())
        });
        run.judge(RULE, &answer.response, fault);
    }
    Ok(answer)
}

fn set_params(session: &Session, option: &Value, value: &Value) -> Value {
    let mut params = json!({"sessionId": session.id, "configId": option["id"], "value": value});
    if value.is_boolean() {
        params["type"] = "boolean".into();
    }
    params
}

fn find<'a>(answer: &'a Exchange, option: &Value) -> Option<&'a Value> {
    items(&answer.result()["configOptions"])
        .iter()
        .find(|listed| listed["id"] == option["id"])
}

pub(super) fn is_settable(option: &Value, value: &Value) -> bool {
    values(option).contains(value)
}

fn other_value(option: &Value) -> Option<Value> {
    values(option)
        .into_iter()
        .find(|value| *value != option["currentValue"])
}

/// What an option can be set to, whether its values are flat or in groups.
fn values(option: &Value) -> Vec<Value> {
    if option["type"] == "boolean" {
        return vec![false.into(), true.into()];
    }
    let entries = items(&option["options"]).iter();
    let entries = entries.flat_map(|entry| items(&entry["options"]).iter().chain([entry]));
    entries
        .filter_map(|entry| entry.get("value").cloned())
        .collect()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
