//! Session updates at odd times, of odd kinds, and with links in them.

use serde_json::{Value, json};

use crate::client_suite::persona::{Persona, chunk};
use crate::client_suite::run::Run;
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::Trial;

fn state_updates() -> Vec<Value> {
    vec![
        json!({"sessionUpdate": "available_commands_update", "availableCommands": [{"name": "test", "description": "A test"}]}),
        json!({"sessionUpdate": "session_info_update", "title": "A test"}),
    ]
}

/// What an agent sends when it works without a prompt.
fn work(tool: &str) -> Vec<Value> {
    vec![
        chunk("Some work in the background."),
        json!({"sessionUpdate": "tool_call", "toolCallId": tool, "title": "A test", "status": "in_progress"}),
        json!({"sessionUpdate": "tool_call_update", "toolCallId": tool, "status": "completed"}),
    ]
}

pub(super) async fn outside_a_turn(suite: &mut Suite) -> Attempt {
    let mut persona = Persona::default();
    for method in ["session/new", "session/resume", "session/prompt"] {
        persona
            .after
            .insert(method, [state_updates(), work(method)].concat());
    }
    // History that follows the answer to a load would be the agent's fault.
    persona.after.insert("session/load", state_updates());
    for method in ["session/set_mode", "session/set_config_option"] {
        persona.before.insert(method, work(method));
    }
    Trial::new("updates before and after its turn")
        .persona(persona)
        .decides(suite, "update.any-time")
        .await
}

pub(super) async fn early(suite: &mut Suite) -> Attempt {
    let mut persona = Persona::default();
    persona.before.insert("session/new", state_updates());
    Trial::new("updates ahead of the `session/new` response, which some agents send")
        .persona(persona)
        .informs(suite)
        .await
}

pub(super) async fn unknown_kind(suite: &mut Suite) -> Attempt {
    let update = json!({"sessionUpdate": "not_yet_defined", "payload": [1]});
    Trial::new("an update of an unfamiliar kind")
        .update(update)
        .informs(suite)
        .await
}

pub(super) async fn unknown_plan(suite: &mut Suite) -> Attempt {
    let removal = json!({"sessionUpdate": "plan_removed", "planId": "never-sent"});
    Trial::new("the removal of a plan that it never got")
        .update(removal)
        .decides(suite, "plan.remove-unknown")
        .await
}

pub(super) async fn notices(suite: &mut Suite) -> Attempt {
    let notice =
        |severity| json!({"sessionUpdate": "notice", "severity": severity, "title": "A test"});
    let trial = Trial::new("notices of each severity");
    let trial = ["info", "warning", "error", "_private"]
        .map(notice)
        .into_iter()
        .fold(trial, Trial::update);
    trial.decides(suite, "notice.inert").await
}

pub(super) async fn links(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let url = run.board.url("picture.png");
    let contents = [
        json!({"type": "resource_link", "name": "picture.png", "mimeType": "image/png", "uri": url}),
        json!({"type": "image", "mimeType": "image/png", "data": crate::fixtures::PNG, "uri": url}),
        chunk(&format!("![picture]({url})"))["content"].take(),
    ];
    let updates = contents.map(|content| {
        run.update(json!({"sessionUpdate": "agent_message_chunk", "content": content}))
    });
    let updates: Vec<_> = updates.into_iter().collect::<Attempt<_>>()?;
    let read = run.fence().await?.is_ok();
    run.finish().await;
    let fetched = run.board.was_fetched();
    if !read && !fetched {
        return Err("the client did not get past the links".into());
    }
    let unseen = "the harness cannot see which files a client opens";
    run.ledger
        .partly("sec.no-auto-fetch", "`file:` URIs", unseen);
    let message = "the client fetched a URL from the agent's message, though nobody asked it to";
    run.settle(
        "sec.no-auto-fetch",
        fetched.then(|| Run::finding(message, &updates)),
    );
    Ok(())
}
