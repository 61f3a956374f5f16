//! Loading and resuming a session in another process than the one that made it.

use super::{Needs, Probe};
use crate::{
    Finding,
    agent_suite::{
        client::Offer,
        halt::{Blame, Step, skip},
        judge::{Exchange, finding},
        run::Run,
        session::{Past, is_history, is_update, said},
    },
    live::Line,
};

pub(super) static LOAD: Probe = Probe {
    name: "loading a session after a restart",
    needs: Needs::Everything,
    rules: &["load.works", "load.replay", "load.replay-first"],
    prompts: |_| 1,
    run: |run| Box::pin(load(run)),
};

pub(super) static RESUME: Probe = Probe {
    name: "resuming a session after a restart",
    needs: Needs::Nothing,
    rules: &["resume.works", "resume.no-replay"],
    prompts: |_| 1,
    run: |run| Box::pin(resume(run)),
};

pub(super) static NOTICES: Probe = Probe {
    name: "notices in a replay",
    needs: Needs::Everything,
    rules: &["notice.not-replayed"],
    prompts: |_| 0,
    run: |run| Box::pin(notices(run)),
};

async fn load(run: &mut Run) -> Step {
    if !run.applies("loadSession", LOAD.rules) {
        return Ok(());
    }
    let Some((past, loaded)) = restore(run, "session/load", "load.works").await? else {
        return Ok(());
    };
    run.settle().await?;
    if missing(&past, run.link().since(&loaded.request), &loaded).is_some() {
        // A replay that is late breaks another rule than one that is incomplete.
        let patience = run.settings.patience();
        run.link().listen(patience).await;
    }
    judge_replay(run, &past, &loaded);
    prompt_again(run, past, "load.works", "a prompt in a loaded session").await
}

async fn resume(run: &mut Run) -> Step {
    if !run.applies("sessionCapabilities.resume", RESUME.rules) {
        return Ok(());
    }
    match restore(run, "session/resume", "resume.works").await? {
        Some((past, _)) => {
            prompt_again(run, past, "resume.works", "a prompt in a resumed session").await
        }
        None => Ok(()),
    }
}

async fn notices(run: &mut Run) -> Step {
    if !run.applies("loadSession", NOTICES.rules) {
        return Ok(());
    }
    let Some(past) = run.memory.with_notices.clone() else {
        return skip("the agent sent no notice: give a --feature-prompt that makes it send one");
    };
    let loaded = load_again(run, &past).await?;
    // A load may bring a notice of its own, even one that every session gets: that one is not old.
    let is_notice = |line: &&Line| is_update(line, &past.session.id, "notice");
    let is_old = |line: &&Line| past.heard.iter().any(|old| old.params() == line.params());
    let replay = run.link().between(&loaded.request, &loaded.response);
    let amid_history = replay
        .iter()
        .skip_while(|line| !is_history(line, &past.session.id));
    let fault = amid_history.filter(is_notice).find(is_old);
    let fault = fault.map(|line| {
        finding(
            "the replay repeats a notice of an earlier turn",
            [line, &loaded.request],
        )
    });
    run.judge("notice.not-replayed", &loaded.response, fault);
    run.dismiss(&past.session).await.map(drop)
}

/// Loads `past` in another process than its own, for a probe that looks at the replay.
pub(super) async fn load_again(run: &mut Run, past: &Past) -> Step<Exchange> {
    if run.has_failed("load.replay-first") {
        return skip("the replay does not end with the response to `session/load`");
    }
    if past.active_on == Some(run.connections) {
        run.restart(Offer::Everything).await?;
    }
    let loaded = run
        .call("session/load", run.setup(past.session.params()))
        .await?;
    match loaded.succeeded() {
        true => Ok(loaded),
        false => skip(format!("`session/load` got {}", loaded.outcome())),
    }
}

/// Restarts the agent and brings the conversation back with `method`, if that works.
async fn restore(
    run: &mut Run,
    method: &str,
    rule: &'static str,
) -> Step<Option<(Past, Exchange)>> {
    let past = run.conversation().await?;
    if past.active_on == Some(run.connections) {
        let offer = run.link().client.offer();
        run.restart(offer).await?;
    }
    let restored = run
        .call(method, run.setup(past.session.params()))
        .await
        .blame(rule)?;
    if restored.succeeded() {
        return Ok(Some((past, restored)));
    }

    // The specification expects sessions to outlive their process, but has no MUST for it.
    let what = format!("`{method}` of a session from before a restart");
    if !restored.needs_sign_in() && restored.code() != Some(-32601) {
        run.memory.conversation = None;
        let mut past = run.conversation().await?;
        run.deactivate(&mut past).await?;
        let again = run
            .call(method, run.setup(past.session.params()))
            .await
            .blame(rule)?;
        if again.succeeded() {
            run.ledger.warn(rule, restored.refusal(&what));
            return Ok(Some((past, again)));
        }
    }
    run.require_success(rule, &restored, &what);
    Ok(None)
}

async fn prompt_again(run: &mut Run, mut past: Past, rule: &'static str, what: &str) -> Step {
    past.active_on = Some(run.connections);
    run.memory.conversation = Some(past.clone());
    let turn = run.plain_turn(&past.session).await.blame(rule)?;
    run.expect_turn(rule, &turn, what).await
}

fn judge_replay(run: &mut Run, past: &Past, loaded: &Exchange) {
    let id = &past.session.id;
    let all = run.link().since(&loaded.request).to_vec();
    let fault = missing(past, &all, loaded);
    run.judge("load.replay", &loaded.response, fault);

    // New words after the response, such as a greeting, are allowed. Old ones are not.
    let (in_time, late) = all.split_at(run.link().between(&loaded.request, &loaded.response).len());
    let spoken = said(&past.heard, id, "agent_message_chunk");
    let replayed = said(in_time, id, "agent_message_chunk");
    let late_text = said(late, id, "agent_message_chunk");
    if !late_text.trim().is_empty()
        && spoken.contains(late_text.trim())
        && replayed.len() < spoken.len()
    {
        let line = late.iter().find(|line| is_history(line, id));
        let finding = finding(
            "part of the replay came after the response",
            line.into_iter().chain([&loaded.response]),
        );
        run.ledger.fail("load.replay-first", finding);
    }
}

/// What the replay lacks. Agents tidy and merge what they store, so the wording of their own
/// messages is not compared.
fn missing(past: &Past, replay: &[Line], loaded: &Exchange) -> Option<Finding> {
    let id = &past.session.id;
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let asked = squeeze(&said(replay, id, "user_message_chunk"));
    let speaks = |lines: &[Line]| {
        lines
            .iter()
            .any(|line| is_update(line, id, "agent_message_chunk"))
    };
    let message = match past
        .asked
        .iter()
        .position(|text| !asked.contains(&squeeze(text)))
    {
        Some(turn) => format!(
            "the replay lacks the user's message of turn {}: {:?}",
            turn + 1,
            past.asked[turn]
        ),
        None if speaks(&past.heard) && !speaks(replay) => {
            "the replay lacks the agent's messages".to_owned()
        }
        None => return None,
    };
    Some(
        loaded
            .finding(message)
            .expected("the whole conversation as `session/update` notifications"),
    )
}
