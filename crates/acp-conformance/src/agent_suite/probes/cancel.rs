//! Cancellation at each stage of a turn.
//!
//! A turn may end by itself just before a cancel is read, so an ordinary stop reason proves
//! nothing. The monitor fails it only where the turn could not have ended, or went on for long,
//! and it also judges error responses and content that comes after the response.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{Needs, Probe, config, permission};
use crate::{
    agent_suite::{
        halt::{Blame, Halt, Step, skip},
        judge::{Exchange, finding},
        link::{MAX_LISTENED, settles},
        run::Run,
        session::{Session, is_history},
    },
    live::{Line, Stop},
};

pub(super) static AT_PERMISSION: Probe = Probe {
    name: "a cancel while a permission request is open",
    needs: Needs::Nothing,
    rules: &[
        "rpc.duplex",
        "cancel.stop-reason",
        "cancel.not-an-error",
        "cancel.promptly",
        "cancel.updates-first",
    ],
    prompts: |_| 1,
    run: |run| Box::pin(at_permission(run)),
};

pub(super) static MID_STREAM: Probe = Probe {
    name: "setters and a cancel in the middle of a turn",
    needs: Needs::Nothing,
    rules: &[
        "rpc.duplex",
        "cancel.stop-reason",
        "cancel.not-an-error",
        "cancel.promptly",
        "cancel.updates-first",
        "prompt.next-turn",
        "mode.set-works",
        "config.set-works",
    ],
    prompts: |_| 2,
    run: |run| Box::pin(mid_stream(run)),
};

pub(super) static AT_ONCE: Probe = Probe {
    name: "a cancel right behind its prompt",
    needs: Needs::Nothing,
    rules: &[
        "cancel.stop-reason",
        "cancel.not-an-error",
        "cancel.updates-first",
    ],
    prompts: |_| 1,
    run: |run| Box::pin(at_once(run)),
};

pub(super) static ONE_OF_TWO: Probe = Probe {
    name: "a cancel while a second session runs",
    needs: Needs::Nothing,
    rules: &["cancel.own-session", "cancelreq.answered"],
    prompts: |_| 2,
    run: |run| Box::pin(one_of_two(run)),
};

pub(super) static BY_CLOSING: Probe = Probe {
    name: "closing a session in the middle of a turn",
    needs: Needs::Nothing,
    rules: &["close.cancels"],
    prompts: |_| 1,
    run: |run| Box::pin(by_closing(run)),
};

pub(super) static UNKNOWN_REQUEST: Probe = Probe {
    name: "$/cancel_request for an unknown id",
    needs: Needs::Everything,
    rules: &["cancelreq.harmless"],
    prompts: |_| 0,
    run: |run| Box::pin(unknown_request(run)),
};

const NOT_BUSY: &str =
    "the turn ended before it could be cancelled: give a --busy-prompt that keeps the agent busy";

const UNSTOPPABLE: &str = "a turn, once started, could not be ended";

/// A request that waits this long while a turn streams is not just behind a few of its lines.
const BLOCKED: Duration = Duration::from_millis(500);

/// The turn cannot end while we hold its request, so there is no race.
async fn at_permission(run: &mut Run) -> Step {
    let asking = permission::ask(run).await?;
    let served = run
        .sync()
        .await
        .blame("rpc.duplex")
        .after(&asking.request)?;
    if run.link().response(&asking.prompt).is_some() {
        return skip("the turn ended without waiting for the permission");
    }
    run.pass("rpc.duplex", &served.response);

    let cancel = run.cancel(&asking.session.id);
    run.sync()
        .await
        .blame("cancel.stop-reason")
        .after(&cancel)?;
    run.link().client.conduct.held.push_front(asking.request);
    expect_end(run, &asking.prompt, &cancel, "cancel.stop-reason")
        .await
        .map(drop)
}

async fn mid_stream(run: &mut Run) -> Step {
    let session = run.session().await?;
    let prompt = keep_busy(run, &session).await?;
    if !run.has_failed("rpc.duplex") {
        config::set_mid_turn(run, &session).await?;
    }
    if run.link().response(&prompt).is_some() {
        return skip(NOT_BUSY);
    }
    let cancel = run.cancel(&session.id);
    expect_end(run, &prompt, &cancel, "cancel.stop-reason").await?;
    run.memory.stays_busy = true;

    let next = run.plain_turn(&session).await.blame("prompt.next-turn")?;
    if next.was_cancelled() {
        let finding = next
            .finding("the cancel of one turn also cancelled the next")
            .frame(&cancel.frame);
        run.ledger
            .fail("prompt.next-turn", finding.path("$.result.stopReason"));
        let link = run.link();
        link.explain_stop(&next.response);
        // Its later turns would end the same way.
        link.session = None;
    }
    run.expect_turn("prompt.next-turn", &next, "a prompt after a cancelled turn")
        .await
}

/// An agent loses this cancel if it makes the turn known only after some work of its own. And
/// with the whole turn ahead, one that ignores cancels shows it even if its turns are short.
async fn at_once(run: &mut Run) -> Step {
    if is_unstoppable(run) {
        return skip(UNSTOPPABLE);
    }
    if !run.memory.stays_busy {
        return skip(NOT_BUSY);
    }
    let session = run.session().await?;
    let prompt = run.prompt(&session, &run.settings.busy_prompt.clone())?;
    let cancel = run.cancel(&session.id);
    expect_end(run, &prompt, &cancel, "cancel.stop-reason")
        .await
        .map(drop)
}

async fn one_of_two(run: &mut Run) -> Step {
    let (session, bystander) = run.two_sessions().await?;
    // In this order, an agent that runs one turn at a time is running the one to be cancelled.
    let prompt = keep_busy(run, &session).await?;
    let other_prompt = keep_busy(run, &bystander).await;
    let cancel = run.cancel(&session.id);
    let turn = expect_end(run, &prompt, &cancel, "cancel.stop-reason").await?;
    let other_prompt = other_prompt?;
    await_next_chunk(run, &bystander, &other_prompt, &turn.response).await?;

    if let Some(response) = run.link().response(&other_prompt) {
        if response.message["result"]["stopReason"] == "cancelled" {
            let finding = finding(
                "a cancel for another session ended this turn",
                [&response, &cancel, &other_prompt],
            );
            run.ledger
                .fail("cancel.own-session", finding.path("$.result.stopReason"));
            run.link().explain_stop(&response);
        }
        return skip(NOT_BUSY);
    }
    if !turn.was_cancelled() {
        return skip("the first of two turns did not end as cancelled");
    }
    run.pass("cancel.own-session", &turn.response);
    withdraw(run, &bystander, &other_prompt).await?;
    run.dismiss(&bystander).await.map(drop)
}

/// A turn that streams may notice a cancel only at its next chunk, so it is given until then.
async fn await_next_chunk(run: &mut Run, session: &Session, prompt: &Line, since: &Line) -> Step {
    let patience = run.settings.patience();
    let link = run.link();
    let is_chunk = |line: &Line| is_history(line, &session.id);
    let chunks = link.since(prompt).iter().filter(|line| is_chunk(line));
    if chunks.count() > 1 && link.response(prompt).is_none() {
        let moves = |line: &Line| is_chunk(line) || settles(line, prompt);
        // A turn that has gone silent is still running, which is all that is asked of it.
        let _ = link.find(since, patience, moves).await;
        run.sync().await?;
    }
    Ok(())
}

/// An agent may ignore `$/cancel_request`, so `session/cancel` follows. That has just been seen
/// to work, so a wrong answer is the withdrawal's doing.
async fn withdraw(run: &mut Run, session: &Session, prompt: &Line) -> Step {
    const RULE: &str = "cancelreq.answered";
    let withdrawal = run
        .link()
        .notify("$/cancel_request", json!({"requestId": prompt.id()}));
    run.settle()
        .await
        .blame("cancelreq.harmless")
        .after(&withdrawal)?;
    if run.link().response(prompt).is_none() {
        run.cancel(&session.id);
    }
    let limit = run.settings.timeout;
    let turn = run
        .answer_within(prompt, limit)
        .await
        .blame(RULE)
        .after(&withdrawal)?;
    if turn.succeeded() || turn.code() == Some(-32800) {
        run.pass(RULE, &turn.response);
    } else {
        let finding = turn
            .refusal("a prompt withdrawn with `$/cancel_request`")
            .frame(&withdrawal.frame);
        run.ledger.fail(
            RULE,
            finding.path("$.error.code").expected("a result, or -32800"),
        );
    }
    Ok(())
}

async fn by_closing(run: &mut Run) -> Step {
    if !run.applies("sessionCapabilities.close", BY_CLOSING.rules) {
        return Ok(());
    }
    if run.has_failed("close.works") {
        return skip("closing does not work");
    }
    let session = run.session().await?;
    let prompt = keep_busy(run, &session).await?;
    let link = run.link();
    link.session = None;
    link.client.conduct.cancelled.insert(session.id.clone());
    let close = link.request("session/close", session.params());
    let closed = run.answer(&close).await.blame("close.cancels")?;
    if run.require_success("close.cancels", &closed, "closing a session during a turn") {
        expect_end(run, &prompt, &close, "close.cancels").await?;
    }
    Ok(())
}

async fn unknown_request(run: &mut Run) -> Step {
    let sent = run
        .link()
        .notify("$/cancel_request", json!({"requestId": "never-sent"}));
    let fence = run
        .settle()
        .await
        .blame("cancelreq.harmless")
        .after(&sent)?;
    run.pass("cancelreq.harmless", &fence.response);
    Ok(())
}

fn is_unstoppable(run: &Run) -> bool {
    run.has_failed("cancel.stop-reason") || run.has_failed("rpc.duplex")
}

/// Starts a turn, and returns its prompt once it has shown that it goes on.
async fn keep_busy(run: &mut Run, session: &Session) -> Step<Line> {
    if is_unstoppable(run) {
        return skip(UNSTOPPABLE);
    }
    let prompt = run.prompt(session, &run.settings.busy_prompt.clone())?;
    // A busy agent need not say anything.
    let patience = run.settings.patience();
    let is_sign_of_life = |line: &Line| is_history(line, &session.id) || settles(line, &prompt);
    if !run.memory.is_quiet_when_busy {
        let sign = run.link().find(&prompt, patience, is_sign_of_life).await;
        run.memory.is_quiet_when_busy = sign.is_err();
    }
    let served = match settle_during(run, session, &prompt).await {
        Err(Halt::Lost(loss)) if loss.stop == Stop::Timeout => {
            Err(Halt::Lost(loss)).blame("rpc.duplex").after(&prompt)
        }
        other => other,
    }?;
    if run.link().response(&prompt).is_some() {
        return skip(NOT_BUSY);
    }
    run.pass("rpc.duplex", &served.response);
    Ok(prompt)
}

/// As [`Run::settle`], during a turn. It fails `rpc.duplex` if the turn streams to its end while the
/// first request waits, and the same request is then answered at once.
async fn settle_during(run: &mut Run, session: &Session, prompt: &Line) -> Step<Exchange> {
    let (quiet, ping) = (run.settings.quiet_period, run.ping());
    let link = run.link();
    let answers = |line: &Line| settles(line, &ping) || settles(line, prompt);
    let is_kept_waiting = link
        .find(&ping, BLOCKED.max(2 * quiet), answers)
        .await
        .is_err();
    let mark = link
        .since(&ping)
        .last()
        .filter(|_| is_kept_waiting)
        .cloned();
    let first = run.answer(&ping).await?;
    run.link().listen(quiet).await;
    let asked = Instant::now();
    let second = run.sync().await?;

    let link = run.link();
    let waited = link.between(&ping, &first.response);
    let end = waited.iter().find(|line| settles(line, prompt));
    let streams = |lines: &[Line]| lines.iter().any(|line| is_history(line, &session.id));
    // A great many lines may be a backlog that was written before the request arrived.
    if let (Some(mark), Some(end)) = (mark, end)
        && streams(link.between(&mark, end))
        && waited.len() < MAX_LISTENED
        && asked.elapsed() < BLOCKED / 2
    {
        let finding = finding(
            "a request sent during a turn was answered only after the turn had streamed to its end",
            [&first.response, &ping, prompt],
        );
        run.ledger.fail(
            "rpc.duplex",
            finding.expected("an agent that goes on reading during a turn, and so sees a cancel"),
        );
        return skip(UNSTOPPABLE);
    }
    Ok(second)
}

/// Waits for the end of a turn that `cancel` has stopped, and listens on for what must not follow.
async fn expect_end(
    run: &mut Run,
    prompt: &Line,
    cancel: &Line,
    rule: &'static str,
) -> Step<Exchange> {
    run.link().release();
    let (limit, started) = (run.settings.timeout, Instant::now());
    // A turn that streams on through two quiet periods was running when the cancel was read.
    let quiet = run.settings.quiet_period;
    let mut fence = None;
    if run
        .link()
        .find(prompt, quiet, |line| settles(line, prompt))
        .await
        .is_err()
    {
        fence = Some(run.settle().await.blame(rule).after(cancel)?.response);
    }
    let turn = run
        .answer_within(prompt, limit)
        .await
        .blame(rule)
        .after(cancel)?;
    if let Some(fence) = fence.filter(|_| turn.succeeded() && !turn.was_cancelled()) {
        let session = prompt.params()["sessionId"].as_str().unwrap_or_default();
        let mut later = run.link().between(&fence, &turn.response).iter();
        if later.any(|line| is_history(line, session)) {
            let message = format!(
                "the turn streamed on after the agent had read the cancel, and ended with {}",
                turn.outcome()
            );
            let finding = turn.finding(message).frame(&cancel.frame);
            run.ledger.fail(
                rule,
                finding.path("$.result.stopReason").expected("cancelled"),
            );
        }
    }
    if turn.was_cancelled() {
        let (took, allowed) = (started.elapsed(), limit / 3);
        let fault = (took > allowed).then(|| {
            let finding = turn.finding(format!("the turn went on for {took:.1?} after the cancel"));
            finding
                .frame(&cancel.frame)
                .expected(format!("at most {allowed:?}, a third of --timeout"))
        });
        run.judge("cancel.promptly", &turn.response, fault);
    }
    run.settle().await?;
    Ok(turn)
}
