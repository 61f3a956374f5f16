//! Brings a turn to the point at which a probe will stop it, and sees on the way whether the agent
//! serves requests meanwhile.

use std::time::Duration;

use tokio::time::Instant;

use super::permission;
use crate::{
    Outcome,
    agent_suite::{
        client,
        halt::{Blame, Halt, Step, skip},
        judge::finding,
        link::{MAX_LISTENED, settles},
        prompts::Purpose,
        run::Run,
        session::{Session, is_output, update},
    },
    live::Line,
};

const DUPLEX: &str = "rpc.duplex";
const UNSTOPPABLE: &str = "a turn, once started, could not be ended";
pub(super) const SERIAL: &str = "the agent serves no request during a turn";

/// A request that waits this long while a turn streams is not just behind a few of its lines.
const BLOCKED: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Streaming,
    /// The turn waits for a permission, so it cannot end by itself.
    Held,
    /// The permission has just been granted.
    Answered,
}

/// A turn that has not ended.
pub(super) struct Running {
    pub(super) session: Session,
    pub(super) prompt: Line,
    /// The agent's request that it is known to wait for. The client still holds it.
    pub(super) awaited: Option<Line>,
}

pub(super) async fn reach(run: &mut Run, session: &Session, stage: Stage) -> Step<Running> {
    check_stoppable(run)?;
    if stage == Stage::Streaming {
        return keep_busy(run, session).await;
    }
    // A model would not run the tool again if it saw that the work is done.
    run.workspace.reset();
    let asking = permission::ask(run, session).await?;
    if stage == Stage::Held {
        let turn = hold(run, session, asking.prompt, asking.request).await?;
        judge_blocked(run, &turn).await;
        return Ok(turn);
    }
    let approval = client::choose(&asking.request, "allow_once");
    let link = run.link();
    link.client.conduct.agrees = true;
    let reply = approval
        .clone()
        .map_or_else(|| link.client.reply(&asking.request), Ok);
    link.respond(&asking.request, reply);
    link.release();
    if approval.is_none() {
        run.answer(&asking.prompt).await?;
        return skip("the agent offered no option of kind `allow_once`");
    }
    Ok(Running {
        session: asking.session,
        prompt: asking.prompt,
        awaited: None,
    })
}

pub(super) fn check_stoppable(run: &Run) -> Step {
    match run.has_failed("cancel.stop-reason") || run.ledger.outcome(DUPLEX) == Outcome::Fail {
        true => skip(UNSTOPPABLE),
        false => Ok(()),
    }
}

/// Leaves `request` unanswered, and shows by a round trip that the turn waits for it.
pub(super) async fn hold(
    run: &mut Run,
    session: &Session,
    prompt: Line,
    request: Line,
) -> Step<Running> {
    run.link().client.conduct.held.push_front(request.clone());
    let turn = Running {
        session: session.clone(),
        prompt,
        awaited: Some(request.clone()),
    };
    let mut served = None;
    if !run.memory.is_serial {
        let ping = run.ping();
        served = run
            .await_in_turn(&ping)
            .await
            .blame(DUPLEX)
            .after(&request)?;
        if served.is_none() {
            return Err(judge_serial(run, &turn, &ping).await);
        }
    }
    if run.link().response(&turn.prompt).is_some() {
        run.link().release();
        return skip("the turn ended without waiting for the answer to its request");
    }
    if let Some(served) = served {
        run.pass(DUPLEX, &served);
    }
    Ok(turn)
}

async fn judge_blocked(run: &mut Run, turn: &Running) {
    let Some(request) = turn.awaited.as_ref().filter(|_| run.version().is_v2()) else {
        return;
    };
    let (asker, quiet) = (
        request.params()["sessionId"].as_str().unwrap_or_default(),
        run.settings.quiet_period,
    );
    let says_so = |line: &Line| {
        update(line, asker).is_some_and(|update| update["state"] == "requires_action")
    };
    if let Ok(state) = run.link().find(&turn.prompt, quiet, says_so).await {
        run.pass("state.blocked", &state);
    } else if !run
        .link()
        .since(request)
        .iter()
        .any(|line| is_output(line, asker))
    {
        let finding = finding(
            "the work waits for a permission, and does not say so",
            [request],
        );
        run.ledger.fail(
            "state.blocked",
            finding.expected("the state `requires_action`"),
        );
    }
}

/// Starts the busy prompt, and gives it time to show that it is at work. It need not say anything.
async fn start_busy(run: &mut Run, session: &Session) -> Step<Running> {
    let prompt = run.prompt(session, &run.settings.busy_prompt.clone())?;
    let patience = run.settings.patience();
    let is_sign_of_life = |line: &Line| is_output(line, &session.id) || settles(line, &prompt);
    if !run.memory.is_quiet_when_busy {
        let sign = run.link().find(&prompt, patience, is_sign_of_life).await;
        run.memory.is_quiet_when_busy = sign.is_err();
    }
    Ok(Running {
        session: session.clone(),
        prompt,
        awaited: None,
    })
}

/// Starts a turn, and returns once it has shown that it goes on.
async fn keep_busy(run: &mut Run, session: &Session) -> Step<Running> {
    let turn = start_busy(run, session).await?;
    let served = if run.memory.is_serial {
        let quiet = run.settings.quiet_period;
        run.link().listen(quiet).await;
        None
    } else {
        Some(settle_during(run, &turn).await?)
    };
    check_busy(run, &turn.prompt)?;
    run.provoked(Purpose::Busy);
    if let Some(served) = served {
        run.pass(DUPLEX, &served);
    }
    judge_inserted(run, &turn).await;
    Ok(turn)
}

/// Ends the probe if the busy prompt's turn is over already.
pub(super) fn check_busy(run: &mut Run, prompt: &Line) -> Step {
    match run.ended(prompt) {
        None => Ok(()),
        Some(turn) => run.provoked_nothing(Purpose::Busy, &turn),
    }
}

/// In version 2 the result of a prompt does not wait for its work.
async fn judge_inserted(run: &mut Run, turn: &Running) {
    const RULE: &str = "prompt.inserted";
    if !run.version().is_v2() || run.has_failed(RULE) {
        return;
    }
    let (prompt, limit) = (&turn.prompt, run.settings.timeout / 2);
    let link = run.link();
    match link
        .find(prompt, limit, |line| {
            line.answers(prompt) || settles(line, prompt)
        })
        .await
    {
        Ok(result) if result.result().is_some() => run.pass(RULE, &result),
        Ok(_) => {}
        Err(_) => {
            let output = link
                .since(prompt)
                .iter()
                .find(|line| is_output(line, &turn.session.id));
            if let Some(output) = output.cloned() {
                let finding = finding(
                    "the agent works on a prompt that has no result yet",
                    [&output, prompt],
                );
                run.ledger.fail(
                    RULE,
                    finding.expected("the `messageId` as soon as the message is inserted"),
                );
            }
        }
    }
}

/// As [`Run::settle`], during a turn. Returns the last response.
async fn settle_during(run: &mut Run, turn: &Running) -> Step<Line> {
    let (quiet, ping) = (run.settings.quiet_period, run.ping());
    let (link, prompt) = (run.link(), &turn.prompt);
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
    let Some(first) = run.await_in_turn(&ping).await? else {
        return Err(judge_serial(run, turn, &ping).await);
    };
    run.link().listen(quiet).await;
    let (asked, again) = (Instant::now(), run.ping());
    let Some(second) = run.await_in_turn(&again).await? else {
        return Err(judge_serial(run, turn, &again).await);
    };

    // The request waited while the turn streamed to its end, and the next was answered at once.
    // A great many lines may be a backlog that was written before the request arrived.
    let link = run.link();
    let waited = link.between(&ping, &first);
    let end = waited.iter().find(|line| settles(line, prompt));
    let streams = |lines: &[Line]| lines.iter().any(|line| is_output(line, &turn.session.id));
    if let (Some(mark), Some(end)) = (mark, end)
        && streams(link.between(&mark, end))
        && waited.len() < MAX_LISTENED
        && asked.elapsed() < BLOCKED / 2
    {
        let turn = start_busy(run, &turn.session).await?;
        let ping = run.ping();
        return Err(judge_serial(run, &turn, &ping).await);
    }
    Ok(second)
}

/// `ping` waits for the turn. That is harmless if the agent reads on and so sees a cancel.
async fn judge_serial(run: &mut Run, turn: &Running, ping: &Line) -> Halt {
    run.link().excuse_turn(&turn.prompt);
    let cancel = run.cancel(&turn.session.id);
    run.link().release();
    let limit = run.settings.timeout;
    let both = async {
        let end = run.answer_within(&turn.prompt, limit).await?;
        Ok((end, run.answer(ping).await?))
    };
    let (end, served) = match both.await.blame(DUPLEX).after(ping) {
        Ok(both) => both,
        Err(halt) => return halt,
    };
    if served.response.frame.line() < end.response.frame.line() && end.was_cancelled() {
        return Halt::Retry("the agent was too slow to answer during a turn");
    }
    let lines = [&served.response, ping, &cancel, &turn.prompt];
    if end.was_cancelled() {
        let message =
            "a request sent during a turn waits for the turn to end, although a cancel does not";
        run.ledger.warn(DUPLEX, finding(message, lines));
        run.memory.is_serial = true;
        return Halt::Retry(SERIAL);
    }
    let finding = finding(
        "neither a request nor a cancel took effect until the turn had ended by itself",
        lines,
    );
    run.ledger.fail(
        DUPLEX,
        finding.expected("an agent that goes on reading during a turn"),
    );
    Halt::Skip(UNSTOPPABLE.to_owned())
}
