//! Modes and config options.
//!
//! A mode is changed only in a session that is never prompted, since another one may skip
//! permissions. Each change is undone, since some agents keep it as the user's setting.

use serde_json::{Value, json};

use super::{Needs, Probe};
use crate::agent_suite::{
    halt::{Blame, Step},
    judge::Exchange,
    run::Run,
    session::{Session, is_update},
};
use crate::live::Line;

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

const MID_TURN: &str = "during a turn";
const NO_TURN: &str = "that takes a --busy-prompt, and an agent that serves requests meanwhile";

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
    run.ledger.untried("mode.set-works", MID_TURN, NO_TURN);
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

    // One option of each type.
    let mut candidates: Vec<_> = listed
        .iter()
        .filter(|option| other_value(option).is_some())
        .collect();
    candidates.sort_by_key(|option| is_model(option));
    for kind in ["select", "boolean"] {
        if let Some(option) = candidates.iter().find(|option| option["type"] == kind) {
            change_and_undo(run, &session, option, "setting a listed value").await?;
        }
    }

    let unknown_option = json!({"id": "no-such-option"});
    let select = listed.iter().find(|option| option["type"] == "select");
    for option in select.into_iter().chain([&unknown_option]) {
        let params = set_params(&session, option, &json!("no-such-value"));
        run.call("session/set_config_option", params).await?;
    }
    if let Some(option) = select.filter(|_| run.version().is_v2()) {
        let mut params = set_params(&session, option, &option["currentValue"]);
        params["type"] = "_unheard_of".into();
        run.call("session/set_config_option", params).await?;
    }
    run.ledger.untried("config.set-works", MID_TURN, NO_TURN);
    run.dismiss(&session).await.map(drop)
}

/// While the turn of `prompt` runs: changes an option and changes it back, and sets the mode to what it is.
/// Returns whether the session is as it was.
pub(super) async fn set_mid_turn(run: &mut Run, session: &Session, prompt: &Line) -> Step<bool> {
    const UNSAFE: &str =
        "another mode might let the running turn act unasked, so only the present one was set";
    if run.memory.is_serial {
        return Ok(true);
    }
    let (modes, options) = (
        &session.setup.result()["modes"],
        items(&session.setup.result()["configOptions"]),
    );
    let current = &modes["currentModeId"];
    let (mut tried, mut is_unchanged) = (Vec::new(), true);
    if items(&modes["availableModes"])
        .iter()
        .any(|mode| mode["id"] == *current)
        && !run.has_failed("mode.set-works")
    {
        set_mode(run, session, current, "setting a listed mode during a turn").await?;
        run.ledger
            .partly("mode.set-works", "another mode during a turn", UNSAFE);
        tried.push("mode.set-works");
    }
    let settable = || {
        options
            .iter()
            .filter(|option| is_settable(option, &option["currentValue"]))
    };
    let changeable = settable().filter(|option| !is_mode(option) && other_value(option).is_some());
    if !run.has_failed("config.set-works") {
        let what = "setting a listed value during a turn";
        if let Some(option) = changeable.min_by_key(|option| is_model(option)) {
            is_unchanged = change_and_undo(run, session, option, what).await?;
        } else if let Some(option) = settable().next() {
            set_option(run, session, option, &option["currentValue"], what).await?;
            run.ledger
                .partly("config.set-works", "another value during a turn", UNSAFE);
        }
        tried.push("config.set-works");
    }
    if run.link().response(prompt).is_none() {
        tried
            .into_iter()
            .for_each(|rule| run.ledger.tried(rule, MID_TURN));
    }
    Ok(is_unchanged)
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
            id(option)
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
        let finding = answer.finding(format!("the result leaves out the option {}", id(option)));
        finding
            .path("$.result.configOptions")
            .expected("every option")
    });
    run.judge("config.set-full-list", &answer.response, fault);
    Ok(())
}

/// Returns false if the agent no longer lists the original value.
async fn change_and_undo(
    run: &mut Run,
    session: &Session,
    option: &Value,
    what: &str,
) -> Step<bool> {
    let value = other_value(option).unwrap_or_default();
    let answer = set_option(run, session, option, &value, what).await?;
    let original = &option["currentValue"];
    if find(&answer, option).is_some_and(|changed| is_settable(changed, original)) {
        set_option(run, session, option, original, what).await?;
        return Ok(true);
    }
    Ok(!answer.succeeded())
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
                id(option)
            ));
            finding
                .path("$.result.configOptions")
                .expected(value.to_string())
        });
        run.judge(RULE, &answer.response, fault);
    }
    Ok(answer)
}

pub(super) fn set_params(session: &Session, option: &Value, value: &Value) -> Value {
    let mut params = json!({"sessionId": session.id, "configId": id(option), "value": value});
    if value.is_boolean() {
        params["type"] = "boolean".into();
    } else if session.setup.request.version.is_v2() {
        params["type"] = "id".into();
    }
    params
}

fn find<'a>(answer: &'a Exchange, option: &Value) -> Option<&'a Value> {
    items(&answer.result()["configOptions"])
        .iter()
        .find(|listed| id(listed) == id(option))
}

/// An option's id, in either version.
pub(super) fn id(option: &Value) -> &Value {
    option.get("configId").unwrap_or(&option["id"])
}

/// Whether an option may decide what the agent does unasked.
fn is_mode(option: &Value) -> bool {
    let words = [&option["category"], id(option), &option["name"]];
    let words = words
        .into_iter()
        .filter_map(Value::as_str)
        .map(str::to_lowercase);
    words.into_iter().any(|word| {
        word.replace("model", "").contains("mode")
            || ["permission", "approv", "sandbox"]
                .iter()
                .any(|sign| word.contains(sign))
    })
}

/// An account may lack a model that is listed, so those are changed last.
fn is_model(option: &Value) -> bool {
    option["category"]
        .as_str()
        .is_some_and(|name| name.starts_with("model"))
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
