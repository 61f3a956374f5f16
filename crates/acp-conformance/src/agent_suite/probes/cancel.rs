//! `session/cancel` at each stage of a turn, and `$/cancel_request`.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Needs, Probe, config,
    ending::{await_effect, expect_end, expect_next_turn},
    stage::{self, Running, Stage},
};
use crate::{
    agent_suite::{
        client::WAIT_FOR_EXIT,
        halt::{Blame, Step, skip},
        judge::{Exchange, finding},
        link::settles,
        prompts::Purpose,
        run::Run,
        session::is_output,
    },
    live::Line,
};

const STOP_REASON: &str = "cancel.stop-reason";

pub(super) static AT_PERMISSION: Probe = Probe {
    name: "a cancel while a permission request is open",
    needs: Needs::Nothing,
    rules: &[
        "rpc.duplex",
        "cancel.stop-reason",
        "cancel.not-an-error",
        "cancel.promptly",
        "cancel.updates-first",
        "cancel.withdraws",
        "prompt.next-turn",
        "state.blocked",
    ],
    prompts: |_| 2,
    run: |run| Box::pin(at_stage(run, Stage::Held)),
};

pub(super) static MID_STREAM: Probe = Probe {
    name: "setters and a cancel in the middle of a turn",
    rules: &[
        "rpc.duplex",
        "cancel.stop-reason",
        "cancel.not-an-error",
        "cancel.promptly",
        "cancel.updates-first",
        "prompt.inserted",
        "prompt.next-turn",
        "mode.set-works",
        "config.set-works",
    ],
    run: |run| Box::pin(at_stage(run, Stage::Streaming)),
    ..AT_PERMISSION
};

pub(super) static AFTER_ANSWER: Probe = Probe {
    name: "a cancel right behind a permission",
    rules: &[
        "cancel.stop-reason",
        "cancel.not-an-error",
        "cancel.updates-first",
        "prompt.next-turn",
    ],
    run: |run| Box::pin(at_stage(run, Stage::Answered)),
    ..AT_PERMISSION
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

pub(super) static SLOW_READER: Probe = Probe {
    name: "a cancel from a client that has stopped reading",
    rules: &["cancel.updates-first"],
    run: |run| Box::pin(slow_reader(run)),
    ..AT_ONCE
};

pub(super) static IN_TERMINAL: Probe = Probe {
    name: "a cancel while a command runs in a terminal",
    needs: Needs::Everything,
    prompts: |run| usize::from(!run.version().is_v2()),
    run: |run| Box::pin(in_terminal(run)),
    ..AT_ONCE
};

pub(super) static ONE_OF_TWO: Probe = Probe {
    name: "a cancel while a second session runs",
    needs: Needs::Nothing,
    rules: &["cancel.own-session", "cancelreq.answered"],
    prompts: |run| run.version().pick(2, 3),
    run: |run| Box::pin(one_of_two(run)),
};

pub(super) static UNKNOWN_REQUEST: Probe = Probe {
    name: "$/cancel_request for an unknown id",
    needs: Needs::Everything,
    rules: &["cancelreq.harmless"],
    prompts: |_| 0,
    run: |run| Box::pin(unknown_request(run)),
};

/// A pipe's usual size, and as much again for a buffer ahead of it.
const BACKLOG: usize = 128 << 10;
/// How long a turn is watched to see how fast it writes.
const SAMPLE: Duration = Duration::from_millis(100);

async fn at_stage(run: &mut Run, stage: Stage) -> Step {
    let session = run.session().await?;
    let running = stage::reach(run, &session, stage).await?;
    let mut is_unchanged = true;
    if stage == Stage::Streaming {
        is_unchanged = config::set_mid_turn(run, &session, &running.prompt).await?;
        stage::check_busy(run, &running.prompt)?;
    }
    let cancel = run.cancel(&session.id);
    let ends = |line: &Line| settles(line, &running.prompt);
    await_effect(run, &running, &cancel, "cancel.withdraws", ends).await?;
    let turn = expect_end(run, &running, &cancel, STOP_REASON).await?;
    run.workspace.reset();
    if is_unchanged {
        expect_next_turn(run, &session, &cancel).await?;
    } else {
        // It may now be on a model that the account lacks, so the next turn is tried elsewhere.
        run.link().session = None;
        run.dismiss(&session).await?;
        let session = run.session().await?;
        let running = stage::reach(run, &session, stage).await?;
        let cancel = run.cancel(&session.id);
        expect_end(run, &running, &cancel, STOP_REASON).await?;
        expect_next_turn(run, &session, &cancel).await?;
    }
    note_race(run, stage, &turn, STOP_REASON)
}

/// Says so if the turn ended first. Behind a quick tool that is the usual course.
pub(super) fn note_race(run: &mut Run, stage: Stage, turn: &Exchange, rule: &'static str) -> Step {
    match stage {
        _ if turn.was_cancelled() => Ok(()),
        Stage::Answered if turn.succeeded() => {
            let reason = "the turn ended before it could be stopped: give a --tool-prompt whose tool takes a while";
            run.ledger
                .partly(rule, "while the permitted tool runs", reason);
            Ok(())
        }
        _ => skip(format!("the turn ended with {}", turn.outcome())),
    }
}

/// An agent loses this cancel if it makes the turn known only after some work of its own. And
/// with the whole turn ahead, one that ignores cancels shows it even if its turns are short.
async fn at_once(run: &mut Run) -> Step {
    stage::check_stoppable(run)?;
    if !run.has_provoked(Purpose::Busy) {
        return skip(Purpose::Busy.advice());
    }
    let session = run.session().await?;
    let prompt = run.prompt(&session, &run.settings.busy_prompt.clone())?;
    let cancel = run.cancel(&session.id);
    let running = Running {
        session,
        prompt,
        awaited: None,
    };
    expect_end(run, &running, &cancel, STOP_REASON)
        .await
        .map(drop)
}

/// An agent, or a proxy, that queues its updates while the pipe is full may let a response pass them.
async fn slow_reader(run: &mut Run) -> Step {
    let session = run.session().await?;
    let running = stage::reach(run, &session, Stage::Streaming).await?;
    let (quiet, patience) = (run.settings.quiet_period, run.settings.patience());
    let link = run.link();
    let written = |lines: &[Line]| -> usize {
        let output = lines.iter().filter(|line| is_output(line, &session.id));
        output.map(|line| line.frame.size()).sum()
    };
    let (before, started) = (written(link.since(&running.prompt)), Instant::now());
    link.listen(SAMPLE).await;
    let sampled = written(link.since(&running.prompt)) - before;
    let time_to_fill = started
        .elapsed()
        .mul_f64(BACKLOG as f64 / sampled.max(1) as f64);
    stage::check_busy(run, &running.prompt)?;

    let fills = time_to_fill <= 2 * patience;
    sleep(if fills {
        time_to_fill.min(patience)
    } else {
        quiet
    })
    .await;
    let cancel = run.cancel(&session.id);
    sleep(quiet.max(SAMPLE).min(Duration::from_secs(1))).await;
    let turn = expect_end(run, &running, &cancel, STOP_REASON).await?;
    if !fills {
        let reason = "the turn wrote too little: give a --busy-prompt that streams fast";
        run.ledger
            .partly("cancel.updates-first", "with a full pipe", reason);
    }
    match turn.was_cancelled() {
        true => Ok(()),
        false => skip(
            "the turn ended while nothing was read: give a --busy-prompt that streams for longer",
        ),
    }
}

/// The monitor sees whether the terminal is released.
async fn in_terminal(run: &mut Run) -> Step {
    stage::check_stoppable(run)?;
    let Some(text) = run.memory.terminal_prompt.clone() else {
        return Ok(());
    };
    let session = run.new_session().await?;
    run.workspace.reset();
    let conduct = &mut run.link().client.conduct;
    (conduct.holds, conduct.agrees) = (Some(WAIT_FOR_EXIT), true);
    let prompt = run.prompt(&session, &text)?;
    let Some(wait) = run.next_held(&prompt).await? else {
        return skip("the agent did not wait for a terminal again");
    };
    let mut running = stage::hold(run, &session, prompt, wait).await?;
    // The command may be background work, and the turn free to end.
    running.awaited = None;
    let cancel = run.cancel(&session.id);
    let patience = run.settings.patience();
    let stops_waiting = |line: &Line| {
        settles(line, &running.prompt)
            || matches!(line.method(), Some("terminal/kill" | "terminal/release"))
    };
    let _ = run.link().find(&cancel, patience, stops_waiting).await;
    expect_end(run, &running, &cancel, STOP_REASON).await?;
    run.dismiss(&session).await.map(drop)
}

async fn one_of_two(run: &mut Run) -> Step {
    let (session, bystander) = run.two_sessions().await?;
    // In this order, an agent that runs one turn at a time is running the one to be cancelled.
    let running = stage::reach(run, &session, Stage::Streaming).await?;
    let other = stage::reach(run, &bystander, Stage::Streaming).await;
    let cancel = run.cancel(&session.id);
    if run.memory.is_serial {
        // The second turn would keep each round trip waiting.
        run.answer(&running.prompt).await?;
        let other = other?;
        let cancel = run.cancel(&bystander.id);
        expect_end(run, &other, &cancel, STOP_REASON).await?;
        return skip(stage::SERIAL);
    }
    let turn = expect_end(run, &running, &cancel, STOP_REASON).await?;
    let other = other?;
    await_next_chunk(run, &other, &turn.response).await?;

    if let Some(end) = run.ended(&other.prompt) {
        if end.was_cancelled() {
            let lines = [&end.response, &cancel, &other.prompt];
            let finding = finding("a cancel for another session ended this turn", lines);
            run.ledger
                .fail("cancel.own-session", finding.path(end.stop_path()));
            run.link().explain_stop(&end.response);
        }
        return skip(Purpose::Busy.advice());
    }
    if !turn.was_cancelled() {
        return skip("the first of two turns did not end as cancelled");
    }
    run.pass("cancel.own-session", &turn.response);
    let withdrawn = match run.version().is_v2() {
        // The first prompt has its result. This one is held, or else just about to get one.
        true => run.prompt(&bystander, &run.settings.plain_prompt.clone())?,
        false => other.prompt.clone(),
    };
    withdraw(run, &other, &withdrawn).await?;
    run.dismiss(&bystander).await.map(drop)
}

/// A turn that streams may notice a cancel only at its next chunk, so it is given until then.
async fn await_next_chunk(run: &mut Run, turn: &Running, since: &Line) -> Step {
    let patience = run.settings.patience();
    let (link, prompt) = (run.link(), &turn.prompt);
    let is_chunk = |line: &Line| is_output(line, &turn.session.id);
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
async fn withdraw(run: &mut Run, turn: &Running, prompt: &Line) -> Step {
    const RULE: &str = "cancelreq.answered";
    let withdrawal = run
        .link()
        .notify("$/cancel_request", json!({"requestId": prompt.id()}));
    run.settle()
        .await
        .blame("cancelreq.harmless")
        .after(&withdrawal)?;
    if run.link().response(&turn.prompt).is_none() {
        run.link().excuse_turn(&turn.prompt);
        run.cancel(&turn.session.id);
    }
    let reply = run.reply(prompt).await.blame(RULE).after(&withdrawal)?;
    run.await_idle(&turn.session, &turn.prompt).await?;
    if reply.succeeded() || reply.code() == Some(-32800) {
        run.pass(RULE, &reply.response);
    } else if !run.has_failed("prompt.while-busy") {
        let finding = reply
            .refusal("a prompt withdrawn with `$/cancel_request`")
            .frame(&withdrawal.frame);
        run.ledger.fail(
            RULE,
            finding.path("$.error.code").expected("a result, or -32800"),
        );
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
