//! The runs that come first: a plain turn, without which there is no verdict, and the control.

use serde_json::Value;

use crate::client_suite::persona::{Persona, chunk};
use crate::client_suite::run::{Event, Run};
use crate::client_suite::suite::{Attempt, Habits, Suite};
use crate::client_suite::trial::{Control, Fence};
use crate::live::{Line, Stop};
use crate::{Error, Result, Side};

/// Returns whether the client got as far as a prompt, and learns its habits on the way.
pub(crate) async fn plain_turn(suite: &mut Suite) -> Result<bool> {
    let launched = suite.launch(Persona::default()).await;
    let run =
        launched.map_err(|error| Error::start(format!("cannot start the client: {error}")))?;
    let stop = match run.advance(run.settings.startup_timeout).await {
        Event::Prompt => None,
        Event::Stopped(stop) => Some(stop),
        Event::Exit | Event::Login(_) => Some(Stop::Closed),
    };
    if let Some(stop) = stop {
        give_up(run, stop).await;
        return Ok(false);
    }
    run.ledger.pass("stdio.offered");
    let _ = run.update(chunk("Hello from the harness."));
    let exit = run.finish().await.exit;
    run.settings.lingers.set(exit.is_none());
    match exit {
        None => run
            .ledger
            .note("The client did not exit after its turn, so the harness ended it each time"),
        Some(exit) if exit.success() => {}
        Some(_) => {
            let fate = run.fate(Stop::Closed).await;
            run.ledger
                .inconclusive(format!("after a plain turn the client {fate}"));
        }
    }

    let offer = run
        .calls("initialize")
        .next()
        .map_or(Value::Null, |line| line.params().clone());
    if let (Some(name), Some(version)) = (
        offer["clientInfo"]["name"].as_str(),
        offer["clientInfo"]["version"].as_str(),
    ) {
        run.ledger.note(format!("Client: {name} {version}"));
    }
    let calls = || {
        run.lines
            .iter()
            .filter(|line| line.frame.side() == Side::Client)
    };
    suite.habits = Habits {
        capabilities: offer["clientCapabilities"].clone(),
        methods: calls()
            .filter_map(|line| line.method().map(String::from))
            .collect(),
        has_needs: calls().any(uses_an_option),
    };
    Ok(true)
}

async fn give_up(run: &mut Run, stop: Stop) {
    let fate = match stop {
        Stop::Timeout => format!(
            "was still running after {:?} (see --startup-timeout)",
            run.settings.startup_timeout
        ),
        _ => run.fate(stop).await,
    };
    if run.connections == 0 {
        let advice = "Check where {agent} stands in its command, and see --start-in if it needs a certain folder";
        return run.ledger.inconclusive(format!(
            "the client never started its agent: it {fate}. {advice}"
        ));
    }
    if run.lines.is_empty() {
        run.ledger.fail(
            "stdio.offered",
            Run::finding(
                "the client started its agent and wrote nothing to its stdin",
                [],
            ),
        );
    }
    run.ledger
        .inconclusive(format!("the client sent no prompt: it {fate}"));
}

/// Whether a call uses something that an agent need not offer and that the user may have asked for.
fn uses_an_option(line: &Line) -> bool {
    let params = line.params();
    let any = |key: &str, wanted: fn(&Value) -> bool| {
        params[key]
            .as_array()
            .is_some_and(|items| items.iter().any(wanted))
    };
    matches!(
        line.method(),
        Some("session/load" | "session/resume" | "session/set_mode" | "session/set_config_option")
    ) || !params["systemPrompt"].is_null()
        || any("additionalDirectories", |_| true)
        || any("mcpServers", |server| server.get("url").is_some())
        || any("prompt", |block| {
            block["type"] != "text" && block["type"] != "resource_link"
        })
}

pub(crate) async fn control(suite: &mut Suite) -> Attempt {
    for fence in [Fence::UnknownMethod, Fence::Permission] {
        if let Some(control) = Control::run(suite, fence).await? {
            suite.settings.control.set(Some(control));
            // An answer came while the client's own prompt was open. Terminals put it to a harder test.
            if !suite.habits.offers("terminal") {
                suite.ledger.pass("rpc.duplex");
            }
            return Ok(());
        }
    }
    Err("the client does not answer two requests in a row".into())
}
