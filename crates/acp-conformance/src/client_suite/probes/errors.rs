//! What a client does with requests that it cannot serve, and with errors that it gets.

use acp_client::ProcessExit;
use serde_json::json;

use super::permission;
use crate::client_suite::persona::{self, Persona};
use crate::client_suite::run::Run;
use crate::client_suite::suite::{Attempt, Suite};
use crate::live::Line;

pub(super) async fn unknown_method(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let reply = run
        .call(
            "error.unknown-method",
            "_acp-conformance/unknown",
            json!({}),
        )
        .await?;
    let fault = match reply.answer.error_code() {
        Some(-32601) => None,
        Some(code) => Some(reply.finding(format!("a method that nobody has got error {code}"))),
        None => Some(reply.finding("a method that nobody has was answered with a result")),
    };
    run.judge(
        "error.unknown-method",
        &reply,
        fault.map(|finding| finding.expected("error -32601")),
    );
    if !reply.is_error() {
        return Err("the client refused nothing".into());
    }

    let fault = match run.fence().await? {
        Ok(_) => None,
        Err(stop) => Some(format!(
            "after it refused one request, the client {}",
            run.fate(stop).await
        )),
    };
    run.settle(
        "rpc.survives-error",
        fault.map(|fault| Run::finding(fault, [&reply.request, &reply.answer])),
    );
    Ok(())
}

/// The monitor judges the answers. Served or not, these requests touch only the scratch folder.
pub(super) async fn unadvertised(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let path = run.scratch_file("notes.txt", "text\n")?;
    let form = json!({"mode": "form", "message": "A test.", "requestedSchema": {"type": "object", "properties": {}}});
    let requests = [
        (
            "fs.readTextFile",
            "fs/read_text_file",
            json!({"path": path}),
        ),
        (
            "fs.writeTextFile",
            "fs/write_text_file",
            json!({"path": path, "content": "text\n"}),
        ),
        ("terminal", "terminal/output", json!({"terminalId": "none"})),
        ("elicitation", "elicitation/create", form),
    ];
    let missing: Vec<_> = requests
        .into_iter()
        .filter(|(capability, ..)| !run.offers(capability))
        .collect();
    if missing.is_empty() {
        run.ledger.not_applicable(
            "error.unadvertised-method",
            "the client advertises every method",
        );
    }
    for (_, method, params) in missing {
        run.call("error.unadvertised-method", method, params)
            .await?;
    }
    Ok(())
}

/// The monitor judges the answer.
pub(super) async fn invalid_params(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    // Silence counts only from a client that answers a valid one.
    permission::granted(run, "read").await?;
    let mut params = permission::announce(run, &run.session.clone(), "read")?;
    params["options"] = 42.into();
    let request = run.ask(permission::METHOD, params)?;
    let heard = run.answer(&request).await;
    if let Some(stop) = heard.err().filter(|_| !run.has_just_said_no()) {
        let message = format!(
            "given a number for `options`, the client {}",
            run.fate(stop).await
        );
        run.ledger.fail(
            "error.invalid-params",
            Run::finding(message, [&request]).expected("error -32602"),
        );
    }
    Ok(())
}

/// A client need not answer such a line, nor survive it. If it answers, the monitor checks the id.
pub(super) async fn unreadable_line(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    run.live
        .as_mut()
        .map(|live| live.send_raw(b"this line is not JSON"));
    let _ = run.fence().await?;
    Err("the client does not answer a line that is not JSON, and need not".into())
}

pub(super) async fn unknown_code(suite: &mut Suite) -> Attempt {
    let (_, Some(usual)) = fail_turn(suite, -32603).await? else {
        return Err(
            "the client does not exit after a failed turn, so there is nothing to compare".into(),
        );
    };
    let (error, exit) = fail_turn(suite, 4_242).await?;
    let outcome = match exit {
        None => Some("did not exit".into()),
        Some(exit)
            if exit.success() && !usual.success()
                || exit.signal().is_some() && usual.signal().is_none() =>
        {
            Some(format!("ended with {exit}"))
        }
        Some(_) => None,
    };
    let message = |outcome| {
        format!(
            "after error 4242 the client {outcome}, and after error -32603 it ends with {usual}"
        )
    };
    suite.current().settle(
        "error.unknown-code",
        outcome.map(|outcome: String| Run::finding(message(outcome), [&error])),
    );
    Ok(())
}

async fn fail_turn(suite: &mut Suite, code: i64) -> Attempt<(Line, Option<ProcessExit>)> {
    let run = suite.start(Persona::default()).await?;
    let prompt = run.prompt.take().ok_or("the client sent no prompt")?;
    // A client that tries again gets the same.
    run.persona.prompt_error = Some(code);
    let error = run.send(&persona::error(&prompt, code, persona::TURN_FAILED))?;
    Ok((error, run.finish().await.exit))
}
