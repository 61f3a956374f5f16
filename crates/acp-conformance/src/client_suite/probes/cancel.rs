//! Cancelling a request, and cancelling the turn.

use std::time::Duration;

use serde_json::json;

use super::job::{self, Job, WAIT};
use super::{elicitation, permission, subagents};
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::stand_in::Order;
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::Trial;
use crate::live::{Line, Stop};

const CANCEL_REQUEST: &str = "$/cancel_request";

const SENT_REQUEST: &str = "a cancel for a request that the client got";
const TWO_QUESTIONS: &str = "two open requests at once";

/// A question that is open this long after it was read is taken to wait for a person.
const HESITATION: Duration = Duration::from_secs(2);

pub(super) async fn stray_request(suite: &mut Suite) -> Attempt {
    let trial = Trial::new("`$/cancel_request` for a request that it never got")
        .notify(CANCEL_REQUEST, json!({"requestId": "never-sent"}));
    trial.decides(suite, "cancelreq.harmless").await
}

/// A wait for a running command is open for certain. Without terminals, it takes a question that
/// the client leaves to its user.
pub(super) async fn open_request(suite: &mut Suite) -> Attempt {
    suite.requires("cancelreq.harmless", &[SENT_REQUEST]);
    let mut persona = Persona::default();
    persona.silent_user = !suite.habits.offers("terminal");
    let run = suite.start(persona).await?;
    let mut job = None;
    if run.offers("terminal") {
        let params = job::params(run)?;
        job = Job::start(run, params).await.ok();
    }
    let request = match &job {
        Some(job) => run.ask(WAIT, job.scope())?,
        None => permission::ask(run, "execute")?,
    };
    if run.fence().await?.is_err() {
        if let Some(job) = &mut job {
            job.process.tell(Order::Exit(0)).await;
        }
        return Err("the client reads nothing while it serves a request".into());
    }
    let was_open = !run.is_answered(&request);
    let cancel = run.notify(CANCEL_REQUEST, json!({"requestId": request.id()}))?;
    if let Err(stop) = run.fence().await? {
        let message = format!(
            "after `$/cancel_request`, the client {}",
            run.fate(stop).await
        );
        if !run.has_just_said_no() {
            run.settle(
                "cancelreq.harmless",
                Some(Run::finding(&message, [&cancel, &request])),
            );
        }
        return Err(message.into());
    }
    run.ledger.tried("cancelreq.harmless", SENT_REQUEST);
    if !was_open {
        return Err("the client answers at once, so no request is ever open".into());
    }
    let answer = match &mut job {
        Some(job) => {
            job.process.tell(Order::Exit(0)).await;
            run.answer(&request).await
        }
        None => run.answer_within(&request, HESITATION).await,
    };
    match answer {
        Ok(reply) => {
            let fault = permission::refused(&reply)
                .map(|finding| finding.expected("a result, or error -32800"));
            run.judge("cancelreq.answered", &reply, fault);
            Ok(())
        }
        Err(Stop::Timeout) if job.is_some() => {
            let finding = Run::finding(
                "the cancelled request was never answered",
                [&request, &cancel],
            );
            run.ledger.fail("cancelreq.answered", finding);
            Ok(())
        }
        Err(Stop::Timeout) => Err("the client goes on asking its user, as it may".into()),
        Err(_) => Err("the client hung up".into()),
    }
}

pub(super) async fn turn(suite: &mut Suite) -> Attempt {
    can_cancel(suite)?;
    let run = suite.start(Persona::default()).await?;
    if run.offers("subagents") {
        // It does not offer `cancel`, so the monitor sees a client that cancels it with the turn.
        subagents::report(run, subagents::running())?;
    }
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
    suite.requires("cancel.permissions", &[TWO_QUESTIONS]);
    let run = start_with_silent_user(suite).await?;
    let requests = [
        permission::ask(run, "execute")?,
        permission::ask(run, "execute")?,
    ];
    let form = run
        .offers("elicitation.form")
        .then(|| run.ask(elicitation::METHOD, elicitation::form()))
        .transpose()?;
    is_held(run, &requests).await?;
    if requests.iter().any(|request| run.is_answered(request)) {
        let reason = "the client keeps only one permission request open";
        run.ledger
            .partly("cancel.permissions", TWO_QUESTIONS, reason);
    } else {
        run.ledger.tried("cancel.permissions", TWO_QUESTIONS);
    }
    let cancel = interrupt(run).await?;
    for request in &requests {
        if run.answer(request).await.is_err() {
            let message = "the client cancelled the turn and left a permission request unanswered";
            let finding = Run::finding(message, [request, &cancel]).expected("outcome `cancelled`");
            run.ledger.fail("cancel.permissions", finding);
            return Ok(());
        }
    }
    if let Some(form) = form.filter(|_| run.offers("subagents"))
        && let Err(Stop::Timeout) = run.answer(&form).await
    {
        let message = "the client cancelled the turn and left its form open";
        let finding = Run::finding(message, [&form, &cancel]).expected("action `cancel`");
        run.ledger.fail("sub.dismiss-elicitations", finding);
    }
    Ok(())
}

pub(super) async fn start_with_silent_user(suite: &mut Suite) -> Attempt<&mut Run> {
    let mut persona = Persona::default();
    persona.silent_user = true;
    suite.start(persona).await
}

/// Goes on only if the client has read the `requests`, and leaves at least one of them open.
pub(super) async fn is_held(run: &mut Run, requests: &[Line]) -> Attempt {
    run.fence()
        .await?
        .map_err(|_| "the client reads nothing while it asks its user")?;
    for request in requests {
        if let Err(Stop::Timeout) = run.answer_within(request, HESITATION).await {
            return Ok(());
        }
    }
    Err("the client answers permission requests at once, so none is ever open".into())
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
