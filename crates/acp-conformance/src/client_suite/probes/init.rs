//! Initialization and the transport.

use serde_json::json;

use crate::Side;
use crate::client_suite::persona::Persona;
use crate::client_suite::run::{Event, Run};
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::Trial;
use crate::live::Stop;

/// No client speaks this version.
const FUTURE_VERSION: u16 = 9_999;

/// Many times what any pipe or stream buffers.
const FLOOD_BYTES: usize = 4 << 20;

pub(super) async fn no_capabilities(suite: &mut Suite) -> Attempt {
    let trial = Trial::new("the agent advertised no capability").persona(Persona::bare());
    works_without(suite, trial).await
}

/// Catches a client that goes by whether a key is present, or by the object around it.
pub(super) async fn turned_off(suite: &mut Suite) -> Attempt {
    let mut persona = Persona::bare();
    persona.result("initialize")["agentCapabilities"] = json!({
        "loadSession": false,
        "promptCapabilities": {"image": false, "audio": false, "embeddedContext": false},
        "mcpCapabilities": {"http": false, "sse": false},
        "sessionCapabilities": {
            "list": null, "delete": null, "resume": null, "close": null, "additionalDirectories": null,
            "systemPrompt": {},
        },
        "auth": {"logout": null},
    });
    let trial = Trial::new("the agent turned its capabilities off by name").persona(persona);
    works_without(suite, trial).await
}

/// The monitor sees any call that should have waited for an answer.
pub(super) async fn slow_agent(suite: &mut Suite) -> Attempt {
    let mut persona = Persona::default();
    persona.slow = true;
    suite.start(persona).await?.persona.slow = false;
    Ok(())
}

/// The monitor sees any call that should have waited for a capability.
async fn works_without(suite: &mut Suite, trial: Trial) -> Attempt {
    match trial.run(suite).await? {
        None => suite.ledger.pass("init.any-capabilities"),
        Some(_) if suite.habits.has_needs => {
            return Err("the client's command asks for something that needs a capability".into());
        }
        Some(finding) => {
            // A client that tripped over its own ungated call has been blamed for that call.
            if !suite
                .current()
                .lines
                .iter()
                .any(|line| line.frame.is_blamed())
            {
                suite.ledger.fail("init.any-capabilities", finding);
            }
        }
    }
    Ok(())
}

pub(super) async fn future_version(suite: &mut Suite) -> Attempt {
    let mut persona = Persona::default();
    persona.result("initialize")["protocolVersion"] = FUTURE_VERSION.into();
    // A call that did not wait for the answer is another rule's fault.
    persona.slow = true;
    let run = suite.launch(persona).await?;
    let event = run.advance(run.settings.startup_timeout).await;
    let answer = run
        .lines
        .iter()
        .position(|line| line.frame.side() == Side::Agent)
        .ok_or("the client did not initialize")?;
    let (answer, later) = (&run.lines[answer], &run.lines[answer..]);
    let went_on = later.iter().find(|line| {
        line.frame.line() > answer.frame.line()
            && line
                .method()
                .is_some_and(|method| method.starts_with("session/"))
    });
    let told = format!("told that the agent speaks version {FUTURE_VERSION}, the client");
    match (went_on, event) {
        (Some(call), _) => run.ledger.fail(
            "init.version-disconnect",
            Run::finding(format!("{told} went on"), [call, answer]),
        ),
        (None, Event::Stopped(Stop::Timeout)) if run.live.is_some() => {
            run.ledger.fail(
                "init.version-disconnect",
                Run::finding(format!("{told} did not hang up"), [answer]),
            );
        }
        (None, _) => run.ledger.pass("init.version-disconnect"),
    }
    Ok(())
}

pub(super) async fn stderr_flood(suite: &mut Suite) -> Attempt {
    let mut persona = Persona::default();
    persona.stderr_flood = FLOOD_BYTES;
    Trial::new("4 MiB on the agent's stderr")
        .persona(persona)
        .decides(suite, "stdio.stderr-harmless")
        .await
}
