//! Loading and listing sessions, and their options.

use serde_json::{Value, json};

use crate::client_suite::persona::{Persona, chunk, select};
use crate::client_suite::run::{Event, Run};
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::Trial;
use crate::live::Stop;

pub(super) async fn load(suite: &mut Suite) -> Attempt {
    let reason = "the client's command does not load a session";
    if !suite.habits.calls("session/load") && !suite.habits.calls("session/resume") {
        return Err(reason.into());
    }
    let mut persona = Persona::default();
    persona.result("initialize")["agentCapabilities"]["sessionCapabilities"]["resume"] =
        Value::Null;
    let history = vec![
        json!({"sessionUpdate": "user_message_chunk", "content": {"type": "text", "text": "An earlier question."}}),
        json!({"sessionUpdate": "tool_call", "toolCallId": "earlier", "title": "An earlier tool", "status": "completed"}),
        chunk("An earlier answer."),
    ];
    persona.before.insert("session/load", history);
    let fault = Trial::new("a load replayed its history")
        .persona(persona)
        .run(suite)
        .await?;
    let run = suite.current();
    run.calls("session/load").next().ok_or(reason)?;
    run.settle("load.accept-replay", fault);
    Ok(())
}

pub(super) async fn list(suite: &mut Suite) -> Attempt {
    if !suite.habits.calls("session/list") {
        return Err("the client's command does not list sessions".into());
    }
    // The second try is for a client that only ever looks at the first page.
    for pages in [3, 1] {
        let mut persona = Persona::default();
        persona.list_pages = pages;
        let run = suite.launch(persona).await?;
        let event = run.advance(run.settings.startup_timeout).await;
        if matches!(event, Event::Prompt) {
            run.finish().await;
        }
        let is_last =
            |result: &Value| result.get("sessions").is_some() && result.get("nextCursor").is_none();
        let Some(last_page) = run
            .lines
            .iter()
            .find(|line| line.result().is_some_and(is_last))
        else {
            continue;
        };
        // To list again is fine. To do nothing else is to have missed the end.
        let again: Vec<_> = run
            .calls("session/list")
            .filter(|call| call.frame.line() > last_page.frame.line())
            .collect();
        let endless = again.len() > 20
            || again.len() > 2 && matches!(event, Event::Stopped(Stop::Timeout | Stop::Flood));
        let message = "the client kept asking for pages after one without `nextCursor`";
        let fault = endless.then(|| Run::finding(message, [again[0], last_page]));
        run.settle("list.end", fault);
        return Ok(());
    }
    Err("the client never reached the last page".into())
}

pub(super) async fn unknown_category(suite: &mut Suite) -> Attempt {
    let options = [
        select("plain", None),
        select("private", Some("_private")),
        select("future", Some("not_yet_defined")),
    ];
    let trial = with_options(
        "options with no category and with unfamiliar ones",
        &options,
    );
    trial.decides(suite, "config.category-unknown").await
}

pub(super) async fn unknown_type(suite: &mut Suite) -> Attempt {
    let slider = json!({"id": "heat", "name": "Heat", "type": "_slider", "currentValue": 0.5});
    with_options("an option of an unfamiliar type", &[slider])
        .decides(suite, "config.type-unknown")
        .await
}

/// Adds options to the plain agent's, in its setup results and in an update.
fn with_options(what: &'static str, more: &[Value]) -> Trial {
    let options = json!([&[select("model", Some("model"))], more].concat());
    let persona = Persona::default().with_setup(|result| result["configOptions"] = options.clone());
    Trial::new(what)
        .persona(persona)
        .update(json!({"sessionUpdate": "config_option_update", "configOptions": options}))
}
