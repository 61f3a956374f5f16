//! Background work in version 2, and cancelling one tool call or terminal.

use serde_json::{Value, json};

use super::{
    Needs, Probe,
    ending::expect_end,
    stage::{self, Stage},
};
use crate::{
    agent_suite::{
        halt::{Blame, Step, skip},
        judge::finding,
        link::settles,
        run::Run,
        session::{Session, unknown_id, update},
    },
    live::Line,
};

const CONFIRMED: &str = "item.cancel-confirmed";
/// The method that cancels each kind of item, and the key of its id.
const KINDS: [(&str, &str); 2] = [
    ("tool_call/cancel", "toolCallId"),
    ("terminal/cancel", "terminalId"),
];

pub(super) static SPARED: Probe = Probe {
    name: "a cancel beside background work",
    needs: Needs::Everything,
    rules: &["cancel.spares-background"],
    prompts: |_| 2,
    run: |run| Box::pin(spared(run)),
};

pub(super) static ONE_ITEM: Probe = Probe {
    name: "cancelling one tool call or terminal",
    needs: Needs::Everything,
    rules: &[CONFIRMED, "item.cancel-refused"],
    prompts: |_| 1,
    run: |run| Box::pin(one_item(run)),
};

pub(super) fn lists_work(line: &Line) -> bool {
    line.params()["update"]["background"].get(0).is_some()
}

/// The method that cancels the item of `line`, and the key of its id, if it offers that.
pub(super) fn offered_cancel(line: &Line) -> Option<(&'static str, &'static str)> {
    let update = &line.params()["update"];
    let offers = update["capabilities"]["cancel"].is_object();
    KINDS
        .into_iter()
        .find(|(_, key)| offers && update[*key].is_string())
}

/// The monitor judges what becomes of the listed work.
async fn spared(run: &mut Run) -> Step {
    let Some(text) = run.memory.background_prompt.clone() else {
        return skip(
            "the agent listed no background work: give a --feature-prompt that leaves some running",
        );
    };
    let session = run.new_session().await?;
    run.link().client.conduct.agrees = true;
    run.turn(&session, &text).await?;
    let running = stage::reach(run, &session, Stage::Streaming).await?;
    let cancel = run.cancel(&session.id);
    expect_end(run, &running, &cancel, "cancel.stop-reason").await?;
    run.dismiss(&session).await?;
    skip("the background work was over before the cancel")
}

/// The monitor judges the refusals.
async fn one_item(run: &mut Run) -> Step {
    let session = run.session().await?;
    for (method, key) in KINDS {
        for id in [session.id.clone(), unknown_id()] {
            run.call(method, json!({"sessionId": id, key: "no-such-item"}))
                .await?;
        }
    }
    let Some(text) = run.memory.cancellable_prompt.clone() else {
        return skip("no item offered `cancel`: give a --feature-prompt that starts one");
    };
    let session = run.new_session().await?;
    run.link().client.conduct.agrees = true;
    let (prompt, limit) = (run.prompt(&session, &text)?, run.settings.turn_timeout);
    let is_wanted = |line: &Line| offered_cancel(line).is_some() || settles(line, &prompt);
    let offer = run.link().find(&prompt, limit, is_wanted).await.ok();
    if let Some((offer, kind)) = offer.and_then(|line| Some((line.clone(), offered_cancel(&line)?)))
    {
        cancel_item(run, &offer, kind).await?;
    }
    end_turn(run, &session, &prompt).await?;
    skip("the item had finished before it could be cancelled")
}

async fn cancel_item(run: &mut Run, offer: &Line, (method, key): (&str, &str)) -> Step {
    let (session, id) = (
        offer.params()["sessionId"].as_str().unwrap_or_default(),
        &offer.params()["update"][key],
    );
    let is_over = |update: &Value| {
        let status = update["status"].as_str().unwrap_or_default();
        update[key] == *id
            && (update["exitStatus"].is_object()
                || ["completed", "failed", "cancelled"].contains(&status))
    };
    let finishes = |line: &Line| update(line, session).is_some_and(is_over);
    let params = json!({"sessionId": session, key: id});
    let answer = run.call(method, params.clone()).await.blame(CONFIRMED)?;
    let limit = run.settings.timeout / 3;
    match run.link().find(offer, limit, finishes).await {
        Ok(end) if answer.succeeded() => run.pass(CONFIRMED, &end),
        // It finished first.
        Ok(_) if answer.code() == Some(-32602) => {}
        _ if !answer.succeeded() => run
            .ledger
            .fail(CONFIRMED, answer.refusal("the cancel of a running item")),
        _ => {
            let finding = finding(
                "a cancelled item gets no final status",
                [&answer.response, &answer.request],
            );
            run.ledger.fail(CONFIRMED, finding);
            return Ok(());
        }
    }
    run.call(method, params).await.map(drop)
}

async fn end_turn(run: &mut Run, session: &Session, prompt: &Line) -> Step {
    let turn = run.answer(prompt).await?;
    // The user chose to stop a part of the work, which may end all of it.
    run.link().explain_stop(&turn.response);
    run.dismiss(session).await.map(drop)
}
