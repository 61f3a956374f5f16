//! Stored values of options that the agent lists only after the session has opened.

use std::sync::Arc;

use acp_agent::Error;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use tokio::sync::Mutex;

use super::{connect, store};
use crate::options::{select, set, values};
use crate::scripted::{Scripted, echo, on_prompt};
use crate::wire::*;

/// A session that was left with the model "b".
async fn left_on_b() -> (TempDir, Value) {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    let session = wire.new_session().await;
    wire.ok("session/set_config_option", set(&session, "model", "b"))
        .await;
    wire.hang_up().await;
    (folder, session)
}

/// Lists the models that its prompt names, and says which is selected.
fn lister() -> Scripted {
    on_prompt(|turn, text| async move {
        let (session, models) = (turn.session(), Vec::from_iter(text.split(' ')));
        session
            .set_config_options([select("model", models[0], &models)])
            .await?;
        turn.say(session.selected("model").unwrap().as_str()).await
    })
}

async fn resume(agent: Scripted, folder: &TempDir, session: &Value) -> Wire {
    let mut wire = Wire::initialized(agent.server().store(store(folder)), everything()).await;
    wire.ok("session/resume", reopen(session)).await;
    wire
}

async fn stored_values(folder: &TempDir, session: &Value) -> String {
    values(
        &connect(folder)
            .await
            .ok("session/resume", reopen(session))
            .await,
    )
}

#[tokio::test]
async fn a_stored_value_is_set_when_it_is_first_listed() {
    let (folder, session) = left_on_b().await;
    let mut wire = resume(lister(), &folder, &session).await;
    assert_eq!(said(&wire.turn(&session, "a").await.1), "a");
    let (_, before) = wire.turn(&session, "a b").await;
    assert_eq!(said(&before), "b");
    assert_eq!(
        each(&before, "/configOptions/0/currentValue").last(),
        Some(&"b")
    );
    // From then on the agent's list counts, as in any session.
    assert_eq!(said(&wire.turn(&session, "a b").await.1), "a");
}

#[tokio::test]
async fn a_value_that_is_never_listed_stays_stored() {
    let (folder, session) = left_on_b().await;
    for agent in [echo(), lister()] {
        let mut wire = resume(agent, &folder, &session).await;
        wire.turn(&session, "a").await;
        wire.hang_up().await;
    }
    assert_eq!(stored_values(&folder, &session).await, "write b false");
}

#[tokio::test]
async fn a_switch_stays_stored_through_a_client_that_has_none() {
    let folder = tempdir().unwrap();
    let mut wire = connect(&folder).await;
    let session = wire.new_session().await;
    let on = json!({"sessionId": session, "configId": "fast", "type": "boolean", "value": true});
    wire.ok("session/set_config_option", on).await;
    wire.hang_up().await;

    let server = echo().on_setup(crate::options::offer).server();
    let mut wire = Wire::initialized(server.store(store(&folder)), json!({})).await;
    wire.ok("session/resume", reopen(&session)).await;
    wire.hang_up().await;
    assert_eq!(stored_values(&folder, &session).await, "write a true");
}

#[tokio::test]
async fn a_newer_pick_outdates_the_stored_value() {
    let (folder, session) = left_on_b().await;
    let mut wire = resume(lister(), &folder, &session).await;
    wire.turn(&session, "a").await;
    wire.ok("session/set_config_option", set(&session, "model", "a"))
        .await;
    assert_eq!(said(&wire.turn(&session, "a b").await.1), "a");
    wire.hang_up().await;
    assert_eq!(stored_values(&folder, &session).await, "write a false");
}

#[tokio::test]
async fn the_agent_can_refuse_a_value_that_is_listed_late() {
    let (folder, session) = left_on_b().await;
    let agent = lister().on_change(|_| async { Err(Error::failed("No")) });
    let mut wire = resume(agent, &folder, &session).await;
    assert_eq!(said(&wire.turn(&session, "a b").await.1), "a");
}

#[tokio::test]
async fn a_hook_that_needs_the_listers_lock_runs_before_the_next_prompt() {
    let (folder, session) = left_on_b().await;
    let model = Arc::new(Mutex::new(String::from("a")));
    let in_hook = model.clone();
    let agent = on_prompt(move |turn, text| {
        let model = model.clone();
        async move {
            let model = model.lock().await;
            if text == "list" {
                let options = [select("model", "a", &["a", "b"])];
                turn.session().set_config_options(options).await?;
            }
            turn.say(&*model).await
        }
    });
    let agent = agent.on_change(move |change| {
        let (model, picked) = (
            in_hook.clone(),
            change.value().as_value_id().unwrap().to_string(),
        );
        async move {
            *model.lock().await = picked;
            Ok(())
        }
    });
    let mut wire = resume(agent, &folder, &session).await;
    assert_eq!(said(&wire.turn(&session, "list").await.1), "a");
    assert_eq!(said(&wire.turn(&session, "say").await.1), "b");
}
