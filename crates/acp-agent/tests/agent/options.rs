//! Modes and options, by both routes and from both ends.

use std::time::Duration;

use acp_agent::v1::{self, SessionConfigOption};
use acp_agent::{Error, Result, Setup};
use serde_json::{Value, json};

use crate::scripted::{Scripted, on_prompt, tell};
use crate::wire::*;

pub(crate) fn select(id: &str, current: &str, values: &[&str]) -> SessionConfigOption {
    let values = values
        .iter()
        .map(|&it| v1::SessionConfigSelectOption::new(it, it));
    SessionConfigOption::select(id, id, current, Vec::from_iter(values))
}

pub(crate) async fn offer(setup: Setup) -> Result<()> {
    let modes = ["write", "read"].map(|id| v1::SessionMode::new(id, id));
    let session = setup.session();
    session
        .set_modes(v1::SessionModeState::new("write", modes))
        .await?;
    let fast = SessionConfigOption::boolean("fast", "Fast", false);
    session
        .set_config_options([select("model", "a", &["a", "b"]), fast])
        .await
}

fn agent() -> Scripted {
    on_prompt(|turn, text| async move {
        let session = turn.session();
        match text.as_str() {
            "switch" => session.set_mode("read").await,
            "raw" => turn.update(v1::CurrentModeUpdate::new("read")).await,
            "replace" => {
                session
                    .set_config_options([select("model", "c", &["c"])])
                    .await
            }
            "wait" => turn.until_cancelled(std::future::pending()).await,
            _ => turn.say(session.mode().unwrap().as_str()).await,
        }
    })
    .on_setup(offer)
}

pub(crate) fn values(holder: &Value) -> String {
    let options = holder["configOptions"].as_array().unwrap().iter();
    let values: Vec<_> = options.map(|it| it["currentValue"].to_string()).collect();
    values.join(" ").replace('"', "")
}

pub(crate) fn set(session: &Value, id: &str, value: &str) -> Value {
    json!({"sessionId": session, "configId": id, "value": value})
}

pub(crate) fn mode(session: &Value, id: &str) -> Value {
    json!({"sessionId": session, "modeId": id})
}

#[tokio::test(start_paused = true)]
async fn the_response_has_both_routes_and_booleans_only_if_offered() {
    for (offer, expected) in [(everything(), "write a false"), (json!({}), "write a")] {
        let mut wire = Wire::initialized(agent().server(), offer).await;
        let result = wire.ok("session/new", setup()).await;
        assert_eq!(values(&result), expected);
        assert_eq!(result["modes"]["currentModeId"], "write");
        assert_eq!(result["configOptions"][0]["category"], "mode");
        assert!(wire.rest().await.is_empty());

        let params = json!({"sessionId": result["sessionId"], "configId": "fast", "type": "boolean", "value": true});
        let code = wire.code("session/set_config_option", params).await;
        assert_eq!(code.is_null(), expected.ends_with("false"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_by_one_route_shows_in_the_other_even_in_mid_turn() {
    let (mut wire, session) = Wire::open(agent().server()).await;
    wire.start(&session, "wait").await;
    let (response, before) = wire.call("session/set_mode", mode(&session, "read")).await;
    assert_eq!(
        (&response["result"], kinds(&before)),
        (&json!({}), vec!["config_option_update"])
    );
    assert_eq!(values(updates(&before)[0]), "read a false");

    let (response, before) = wire
        .call("session/set_config_option", set(&session, "mode", "write"))
        .await;
    assert_eq!(values(&response["result"]), "write a false");
    assert_eq!(
        (each(&before, "/currentModeId"), before.len()),
        (vec!["write"], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn the_agents_own_change_goes_out_by_both_routes() {
    for text in ["switch", "raw"] {
        let (mut wire, session) = Wire::open(agent().server()).await;
        let (_, before) = wire.turn(&session, text).await;
        assert_eq!(values(updates(&before)[0]), "read a false");
        assert_eq!(each(&before, "/currentModeId"), ["read"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replaced_list_keeps_the_modes_and_is_what_counts() {
    let (mut wire, session) = Wire::open(agent().server()).await;
    let (_, before) = wire.turn(&session, "replace").await;
    assert_eq!(values(updates(&before)[0]), "write c");
    for (method, params) in [
        ("session/set_config_option", set(&session, "model", "b")),
        ("session/set_config_option", set(&session, "nope", "c")),
        ("session/set_mode", mode(&session, "nope")),
    ] {
        assert_eq!(wire.code(method, params).await, -32602);
    }
}

#[tokio::test(start_paused = true)]
async fn the_agent_can_refuse_a_change_or_alter_the_list() {
    let agent = agent().on_change(|change| {
        let refused = change.mode() == Some("read");
        change.options_mut().push(select("effort", "low", &["low"]));
        async move {
            if refused {
                Err(Error::failed("Not now"))
            } else {
                Ok(())
            }
        }
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    let (response, before) = wire.call("session/set_mode", mode(&session, "read")).await;
    assert_eq!(
        (&response["error"]["message"], before.len()),
        (&json!("Not now"), 0)
    );
    let result = wire
        .ok("session/set_config_option", set(&session, "model", "b"))
        .await;
    assert_eq!(values(&result), "write b false low");
}

#[tokio::test(start_paused = true)]
async fn a_prompt_waits_for_the_change_before_it_unless_cancelled() {
    let agent = agent().on_change(|_| async {
        tokio::time::sleep(Duration::from_secs(9)).await;
        Ok(())
    });
    let (mut wire, session) = Wire::open(agent.server()).await;
    wire.send("session/set_mode", mode(&session, "read")).await;
    let cancelled = wire.start(&session, "").await;
    wire.cancel(&session).await;
    assert!(wire.until(cancelled).await.1.is_empty());
    assert_eq!(said(&wire.turn(&session, "").await.1), "read");
}

#[tokio::test(start_paused = true)]
async fn a_list_that_breaks_the_rules_is_refused_and_changes_nothing() {
    let agent = on_prompt(|turn, _| async move {
        let session = turn.session();
        for list in [
            vec![select("x", "a", &["a"]), select("x", "a", &["a"])],
            vec![select("x", "a", &["a", "a"])],
            vec![select("x", "b", &["a"])],
        ] {
            tell(&turn, session.set_config_options(list).await).await?;
        }
        tell(&turn, session.set_mode("nope").await).await?;
        turn.say(session.selected("model").unwrap().as_str()).await
    });
    let (mut wire, session) = Wire::open(agent.on_setup(offer).server()).await;
    let (_, before) = wire.turn(&session, "").await;
    assert_eq!(
        (said(&before), before.len()),
        ("Misuse ".repeat(4) + "a", 5)
    );
}
