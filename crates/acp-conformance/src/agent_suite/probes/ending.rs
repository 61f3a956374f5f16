//! What has to follow once a turn is stopped.
//!
//! A turn may end by itself just before a cancel is read, so an ordinary stop reason proves
//! nothing. It fails only where the turn could not have ended, or went on for long. The monitor
//! judges content that comes too late.

use tokio::time::Instant;

use super::stage::Running;
use crate::{
    agent_suite::{
        halt::{Blame, Halt, Step, skip},
        judge::{Exchange, finding},
        link::settles,
        run::Run,
        session::{Session, is_output},
    },
    live::Line,
};

/// Waits for the end of a turn that `stop` has stopped, and listens on for what must not follow.
pub(super) async fn expect_end(
    run: &mut Run,
    running: &Running,
    stop: &Line,
    rule: &'static str,
) -> Step<Exchange> {
    let (prompt, session) = (&running.prompt, &running.session.id);
    let (limit, quiet, patience) = (
        run.settings.timeout,
        run.settings.quiet_period,
        run.settings.patience(),
    );
    run.link().release();
    let started = Instant::now();
    // A turn that streams on through two quiet periods was running when the cancel was read.
    let ends = |line: &Line| settles(line, prompt);
    let mut fence = None;
    if run.link().find(prompt, quiet, ends).await.is_err() {
        fence = Some(run.settle().await.blame(rule).after(stop)?.response);
        // In version 2, work that never began owes no `idle`.
        if run.version().is_v2() && !run.link().monitor().is_working(session) {
            run.reply(prompt).await.blame(rule).after(stop)?;
            let link = run.link();
            if link.find(prompt, patience, ends).await.is_err()
                && !link.monitor().is_working(session)
            {
                return skip("the cancel came before any work had begun");
            }
        }
    }
    let turn = run
        .answer_within(prompt, limit)
        .await
        .blame(rule)
        .after(stop)?;
    if turn.was_cancelled() {
        let (took, allowed) = (started.elapsed(), limit / 3);
        let fault = (took > allowed).then(|| {
            let finding = turn.finding(format!("the turn went on for {took:.1?} after the cancel"));
            finding
                .frame(&stop.frame)
                .expected(format!("at most {allowed:?}, a third of --timeout"))
        });
        run.judge("cancel.promptly", &turn.response, fault);
    } else if turn.succeeded() {
        let streamed_on = fence.is_some_and(|fence| {
            let mut later = run.link().between(&fence, &turn.response).iter();
            later.any(|line| is_output(line, session))
        });
        let proof = match &running.awaited {
            Some(_) => Some("was waiting for the client when the agent read the cancel"),
            None => streamed_on.then_some("streamed on after the agent had read the cancel"),
        };
        if let Some(proof) = proof {
            let finding = turn.finding(format!(
                "the turn {proof}, and ended with {}",
                turn.outcome()
            ));
            run.ledger.fail(
                rule,
                finding
                    .frame(&stop.frame)
                    .path(turn.stop_path())
                    .expected("cancelled"),
            );
        }
    } else if run.link().take_doubtful_error() {
        judge_error(run, &turn, stop, rule).await?;
    }
    run.settle().await?;
    Ok(turn)
}

/// An error may be the model's, as when a quota has run out. It is the cancel's doing only if a
/// plain prompt then works, and the probe gets an error again.
async fn judge_error(run: &mut Run, turn: &Exchange, stop: &Line, rule: &'static str) -> Step {
    let rule = if rule == "cancel.stop-reason" {
        "cancel.not-an-error"
    } else {
        rule
    };
    if !run.memory.doubts_an_error && !run.has_failed(rule) {
        run.link().session = None;
        let session = run.session().await?;
        let control = run.plain_turn(&session).await?;
        if !control.succeeded() {
            return skip(format!(
                "even a plain prompt now gets {}",
                control.outcome()
            ));
        }
        run.memory.doubts_an_error = true;
        return Err(Halt::Retry(
            "a cancelled turn got an error that did not come again",
        ));
    }
    let message = format!(
        "a cancelled turn ends with {}, while other turns work",
        turn.outcome()
    );
    let finding = turn
        .finding(message)
        .frame(&stop.frame)
        .path(turn.error_path());
    run.ledger
        .fail(rule, finding.expected("the stop reason \"cancelled\""));
    Ok(())
}

/// Gives the agent time to take `stop` in before the client answers what it holds. In version 2
/// the agent withdraws its question instead, and `is_done` follows without the answer.
pub(super) async fn await_effect(
    run: &mut Run,
    running: &Running,
    stop: &Line,
    rule: &'static str,
    is_done: impl Fn(&Line) -> bool,
) -> Step {
    let Some(question) = &running.awaited else {
        return Ok(());
    };
    let (limit, patience) = (run.settings.timeout, run.settings.patience());
    if !run.version().is_v2() || run.has_failed("cancel.withdraws") {
        if !run.memory.is_serial {
            let ping = run.ping();
            let _ = run
                .link()
                .find(&ping, patience, |line| settles(line, &ping))
                .await;
        }
        return Ok(());
    }
    let withdraws = |line: &Line| {
        line.method() == Some("$/cancel_request") && line.params().get("requestId") == question.id()
    };
    let link = run.link();
    let message = if link.find(stop, limit / 2, &is_done).await.is_ok() {
        if let Ok(withdrawal) = link.find(question, patience, withdraws).await {
            run.pass(rule, &withdrawal);
            return Ok(());
        }
        "the question of stopped work is not withdrawn"
    } else {
        // An agent that ignores the stop altogether has another fault.
        link.release();
        let _ = link.find(stop, limit, &is_done).await;
        if !run
            .ended(&running.prompt)
            .is_some_and(|turn| turn.was_cancelled())
        {
            return Ok(());
        }
        "stopped work waits for the answer to its question"
    };
    if !run.has_failed(rule) {
        let finding = finding(message, [question, stop]);
        run.ledger.fail(
            rule,
            finding.expected("`$/cancel_request`, and an `idle` that does not wait"),
        );
    }
    Ok(())
}

pub(super) async fn expect_next_turn(run: &mut Run, session: &Session, cancel: &Line) -> Step {
    const RULE: &str = "prompt.next-turn";
    let next = run.plain_turn(session).await.blame(RULE)?;
    if next.was_cancelled() {
        let finding = next.finding("the cancel of one turn also cancelled the next");
        run.ledger
            .fail(RULE, finding.frame(&cancel.frame).path(next.stop_path()));
        run.link().explain_stop(&next.response);
    }
    if next.was_cancelled() || !next.succeeded() {
        // Its later turns would end the same way.
        run.link().session = None;
    }
    if !next.was_cancelled() {
        run.expect_turn(RULE, &next, "a prompt after a cancelled turn")
            .await?;
    }
    Ok(())
}
