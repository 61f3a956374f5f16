//! Signing in, through the agent and in a terminal.

use serde_json::{Value, json};

use crate::Side;
use crate::client_suite::persona::Persona;
use crate::client_suite::run::{Event, LOGIN, Run};
use crate::client_suite::stand_in::{Order, VARIABLE};
use crate::client_suite::suite::{Attempt, Suite};

fn signed_out(method: Value) -> Persona {
    let mut persona = Persona::default();
    persona.result("initialize")["authMethods"] = json!([method]);
    persona.signed_out = true;
    persona
}

/// The monitor judges whatever the client does about it.
pub(super) async fn by_agent(suite: &mut Suite) -> Attempt {
    suite
        .start(signed_out(
            json!({"id": "harness", "name": "Sign in to the harness"}),
        ))
        .await
        .map(drop)
}

pub(super) async fn in_terminal(suite: &mut Suite) -> Attempt {
    let run = log_in(suite, 0).await?;
    let before = run.connections;
    let event = run.advance(run.settings.startup_timeout).await;
    if !matches!(event, Event::Prompt) {
        return Err("the client did not go on after the login".into());
    }
    if run.connections == before {
        let message = "after the login the client went on with the old connection, and did not initialize afresh";
        run.ledger
            .fail("auth.terminal-exit", Run::finding(message, &run.prompt));
        return Ok(());
    }
    run.finish().await;

    let run = log_in(suite, 1).await?;
    // A client may connect again to offer another try, which looks just like taking 1 for success.
    if matches!(
        run.advance(run.settings.startup_timeout).await,
        Event::Prompt
    ) {
        return Err("the client tried again after a failed login, so what it made of the status does not show".into());
    }
    run.ledger.pass("auth.terminal-exit");
    Ok(())
}

/// Lets the client start a login, judges how it did, and ends the login with `status`.
async fn log_in(suite: &mut Suite, status: u8) -> Attempt<&mut Run> {
    let args = [format!("--{LOGIN}"), "two words".into()];
    let method = json!({"type": "terminal", "id": "terminal", "name": "Sign in", "args": args, "env": {VARIABLE: LOGIN}});
    let run = suite.launch(signed_out(method)).await?;
    let Event::Login(mut login) = run.advance(run.settings.startup_timeout).await else {
        return Err("the client started no login by itself".into());
    };
    let hello = &login.hello;
    let fault = if hello.words != args {
        Some(format!(
            "the login got the arguments {:?} after the agent's own, and the method has {args:?}",
            hello.words
        ))
    } else if hello.variable.as_deref() != Some(LOGIN) {
        Some(format!(
            "the method's `env` did not override {VARIABLE} in the login's environment"
        ))
    } else {
        None
    };
    match fault {
        Some(fault) => {
            let offer = run
                .lines
                .iter()
                .find(|line| line.frame.side() == Side::Agent);
            run.ledger
                .fail("auth.terminal-launch", Run::finding(fault, offer));
        }
        None => run.ledger.pass("auth.terminal-launch"),
    }
    run.persona.signed_out = false;
    login.tell(Order::Exit(status)).await;
    Ok(run)
}
