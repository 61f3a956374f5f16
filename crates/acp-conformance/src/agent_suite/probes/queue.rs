//! Prompts that arrive while a session of version 2 is at work.

use serde_json::{Value, json};

use super::{
    Needs, Probe,
    stage::{self, Stage},
};
use crate::{
    agent_suite::{
        halt::{Blame, Step, skip},
        judge::{Exchange, finding},
        prompts::Purpose,
        run::Run,
        session::{Session, echoes, text_block, token},
    },
    live::Line,
};

const WHILE_BUSY: &str = "prompt.while-busy";
const HELD: &str = "cancel.held";
const CANCELLED: i64 = -32800;

pub(super) static IN_ORDER: Probe = Probe {
    name: "two prompts during a turn",
    needs: Needs::Nothing,
    rules: &[WHILE_BUSY],
    prompts: |_| 3,
    run: |run| Box::pin(in_order(run)),
};

pub(super) static CANCELLED_WHILE_HELD: Probe = Probe {
    name: "a cancel between two prompts that wait",
    needs: Needs::Nothing,
    rules: &[WHILE_BUSY, HELD, "key.pending"],
    prompts: |_| 4,
    run: |run| Box::pin(cancelled_while_held(run)),
};

/// The params of a plain prompt that no other is like.
pub(super) fn distinct_prompt(run: &Run, session: &Session) -> Value {
    let text = format!("{} (Reference {}.)", run.settings.plain_prompt, token());
    json!({"sessionId": session.id, "prompt": [text_block(&text)]})
}

/// The work waits for a permission, so it ends when the suite chooses and with no cancel.
async fn in_order(run: &mut Run) -> Step {
    if run.memory.is_serial {
        return skip(stage::SERIAL);
    }
    let session = run.new_session().await?;
    let running = stage::reach(run, &session, Stage::Held).await?;
    let first = run.submit(distinct_prompt(run, &session))?;
    let second = run.submit(distinct_prompt(run, &session))?;
    run.settle().await.blame(WHILE_BUSY).after(&first)?;
    run.link().client.conduct.agrees = true;
    run.link().release();

    let mut places = Vec::new();
    for prompt in [&first, &second] {
        let reply = run.reply(prompt).await.blame(WHILE_BUSY)?;
        places.extend(is_taken(run, &reply).then_some(reply));
    }
    run.await_idle(&session, &running.prompt).await?;
    run.workspace.reset();
    let echo = |reply: &Exchange| echo_of(run, &session, reply);
    let places: Vec<_> = places.iter().filter_map(echo).collect();
    run.dismiss(&session).await?;
    let [earlier, later] = &places[..] else {
        return skip("the agent did not insert both prompts");
    };
    let fault = (earlier.frame.line() > later.frame.line()).then(|| {
        finding(
            "a prompt is inserted ahead of an earlier one",
            [later, earlier, &first, &second],
        )
    });
    run.judge(WHILE_BUSY, later, fault);
    Ok(())
}

fn is_taken(run: &mut Run, reply: &Exchange) -> bool {
    reply.code() != Some(CANCELLED)
        && run.require_success(WHILE_BUSY, reply, "a prompt during a turn")
}

fn echo_of(run: &mut Run, session: &Session, reply: &Exchange) -> Option<Line> {
    let mut lines = run.link().since(&reply.request).iter();
    lines
        .find(|line| echoes(line, &session.id, &reply.result()["messageId"]))
        .cloned()
}

async fn cancelled_while_held(run: &mut Run) -> Step {
    if run.memory.is_serial {
        return skip(stage::SERIAL);
    }
    let session = run.new_session().await?;
    // An agent that takes a prompt into a turn that streams may still hold it behind a question.
    let stage = if run.has_provoked(Purpose::Tool) {
        Stage::Held
    } else {
        Stage::Streaming
    };
    let running = stage::reach(run, &session, stage).await?;
    let mut params = distinct_prompt(run, &session);
    params["idempotencyKey"] = token().into();
    let held = run.submit(params.clone())?;
    run.settle().await.blame(WHILE_BUSY).after(&held)?;
    let waits = run.link().reply(&held).is_none() && !run.has_failed("prompt.inserted");
    let has_keys = !run.has_failed("key.retry") && !run.has_failed("key.pending");
    let retry = (waits && has_keys)
        .then(|| run.submit(params.clone()))
        .transpose()?;

    let cancel = run.cancel(&session.id);
    run.link().release();
    if !waits {
        let reply = run.reply(&held).await.blame(WHILE_BUSY)?;
        if is_taken(run, &reply) {
            run.pass(WHILE_BUSY, &reply.response);
        }
        run.await_idle(&session, &running.prompt).await?;
        run.dismiss(&session).await?;
        return skip("the agent inserts a prompt at once, and so holds none");
    }
    let later = run.submit(distinct_prompt(run, &session))?;
    let held = run.reply(&held).await.blame(HELD).after(&cancel)?;
    let later = run.reply(&later).await.blame(HELD).after(&cancel)?;
    let retry = match &retry {
        Some(retry) => Some(run.reply(retry).await.blame("key.pending").after(&cancel)?),
        None => None,
    };
    run.await_idle(&session, &running.prompt).await?;

    // It may have been inserted just ahead of the cancel, but not once that had ended the work.
    let idle = run
        .link()
        .response(&running.prompt)
        .map(|idle| idle.frame.line());
    let was_in_time =
        echo_of(run, &session, &held).is_some_and(|echo| Some(echo.frame.line()) < idle);
    if held.code() == Some(CANCELLED) {
        run.pass(WHILE_BUSY, &held.response);
        let fault = (later.code() == Some(CANCELLED)).then(|| {
            later
                .refusal("a prompt behind the cancel")
                .frame(&cancel.frame)
        });
        run.judge(HELD, &held.response, fault);
    } else if !was_in_time {
        let finding = held.finding(format!(
            "a prompt that a cancel found waiting got {}",
            held.outcome()
        ));
        run.ledger
            .fail(HELD, finding.frame(&cancel.frame).expected("error -32800"));
    }
    if let Some(retry) = retry.filter(|_| held.code() == Some(CANCELLED)) {
        judge_freed_key(run, &session, &retry, params).await?;
    }
    run.dismiss(&session).await.map(drop)
}

async fn judge_freed_key(
    run: &mut Run,
    session: &Session,
    retry: &Exchange,
    params: Value,
) -> Step {
    const RULE: &str = "key.pending";
    if retry.code() != Some(CANCELLED) {
        let finding = retry.finding(format!(
            "a held prompt was cancelled, but its retry got {}",
            retry.outcome()
        ));
        run.ledger.fail(RULE, finding.expected("error -32800"));
        return Ok(());
    }
    let again = run.submit(params)?;
    let reply = run.reply(&again).await.blame(RULE)?;
    run.expect_success(
        RULE,
        &reply,
        "a prompt with the key of one that was cancelled",
    );
    run.ledger.tried(RULE, "a prompt that is held");
    run.await_idle(session, &again).await
}
