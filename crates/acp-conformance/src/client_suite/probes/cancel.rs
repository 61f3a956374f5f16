//! Cancelling a request, and cancelling the turn.

use std::time::Duration;

use serde_json::json;

use super::job::{self, Job};
use super::{elicitation, permission};
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::stand_in::Order;
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::Trial;
use crate::live::{Line, Stop};

const CANCEL_REQUEST: &str = "$/cancel_request";

/// A question that is open this long after it was read is taken to wait for a person.
const HESITATION: Duration = Duration::from_secs(2);

pub(super) async fn stray_request(suite: &mut Suite) -> Attempt {
    let trial = Trial::new("`$/cancel_request` for a request that it never got")
        .notify(CANCEL_REQUEST, json!({"requestId": "never-sent"}));
    trial.decides(suite, "cancelreq.harmless").await
}

/// A wait for a running command is open for certain. Without terminals, a permission request is
/// the best there is.
pub(super) async fn open_request(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let mut job = None;
    if run.offers("terminal") {
        let params = job::params(run)?;
        job = Job::start(run, params).await.ok();
    }
    let request = match &job {
        Some(job) => run.ask("terminal/wait_for_exit", job.scope())?,
        None => {
            // A client that never answers one is not at fault over the cancel.
            permission::granted(run, "read").await?;
            permission::ask(run, "read")?
        }
    };
    let cancel = run.notify(CANCEL_REQUEST, json!({"requestId": request.id()}))?;
    // A client that cannot get past the cancel has failed another rule for it.
    run.fence()
        .await?
        .map_err(|_| "the client did not get past the cancel")?;
    if let Some(job) = &mut job {
        job.process.tell(Order::Exit(0)).await;
    }
    match run.answer(&request).await {
        Ok(reply) if job.is_none() && permission::refused(&reply).is_some() => {
            Err(reply.refusal().into())
        }
        Ok(reply) => {
            let fault = permission::refused(&reply)
                .map(|finding| finding.expected("a result, or error -32800"));
            run.judge("cancelreq.answered", &reply, fault);
            Ok(())
        }
        Err(Stop::Timeout) => {
            run.ledger.fail(
                "cancelreq.answered",
                Run::finding(
                    "the cancelled request was never answered",
                    [&request, &cancel],
                ),
            );
            Ok(())
        }
        Err(_) => Err("the client hung up".into()),
    }
}

pub(super) async fn turn(suite: &mut Suite) -> Attempt {
    can_cancel(suite)?;
    let run = suite.start(Persona::default()).await?;
    run.update(json!({"sessionUpdate": "tool_call", "toolCallId": "slow", "title": "A slow test", "status": "in_progress"}))?;
    // The answer shows that the client is well into its turn, with its signal handler in place.
    run.fence()
        .await?
        .map_err(|_| "the client did not get past a tool call")?;
    let cancel = interrupt(run).await?;
    let late = run.update(
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "slow", "status": "failed"}),
    )?;
    let fault = match run.fence().await? {
        Ok(_) => None,
        Err(stop) => Some(format!(
            "the client cancelled and {}, without waiting for the turn's last updates",
            run.fate(stop).await
        )),
    };
    run.settle(
        "cancel.late-updates",
        fault.map(|fault| Run::finding(fault, [&late, &cancel])),
    );
    Ok(())
}

/// The monitor judges how the open questions are answered.
pub(super) async fn while_asking(suite: &mut Suite) -> Attempt {
    can_cancel(suite)?;
    let run = start_with_silent_user(suite).await?;
    let request = permission::ask(run, "execute")?;
    let form = run
        .offers("elicitation.form")
        .then(|| run.ask(elicitation::METHOD, elicitation::form()))
        .transpose()?;
    is_held(run, &request).await?;
    interrupt(run).await?;
    if run.answer(&request).await.is_err() {
        let message = "the client cancelled the turn and left its permission request unanswered";
        run.ledger.fail(
            "cancel.permissions",
            Run::finding(message, [&request]).expected("outcome `cancelled`"),
        );
    }
    if let Some(form) = form {
        let _ = run.answer_within(&form, HESITATION).await;
    }
    Ok(())
}

pub(super) async fn start_with_silent_user(suite: &mut Suite) -> Attempt<&mut Run> {
    let mut persona = Persona::default();
    persona.silent_user = true;
    suite.start(persona).await
}

/// Goes on only if the client has read `request` and leaves it open.
pub(super) async fn is_held(run: &mut Run, request: &Line) -> Attempt {
    run.fence()
        .await?
        .map_err(|_| "the client reads nothing while it asks its user")?;
    match run.answer_within(request, HESITATION).await {
        Err(Stop::Timeout) => Ok(()),
        _ => Err("the client answers permission requests at once, so none is ever open".into()),
    }
}

fn can_cancel(suite: &Suite) -> Attempt {
    let reason =
        "only a person makes a client cancel; if a signal does it, name that with --cancel-signal";
    suite.settings.cancel_signal.map(drop).ok_or(reason.into())
}

/// Sends the user's signal, and returns the client's `session/cancel`.
async fn interrupt(run: &mut Run) -> Attempt<Line> {
    let since = run.lines.len();
    run.settings
        .cancel_signal
        .map(|signal| run.process.signal(signal))
        .transpose()?;
    match run
        .hear(since, run.settings.timeout, |line| {
            line.method() == Some("session/cancel")
        })
        .await
    {
        Ok(cancel) => Ok(cancel),
        Err(stop) => Err(format!(
            "the signal drew no `session/cancel`: the client {}",
            run.fate(stop).await
        )
        .into()),
    }
}
