//! Loading and resuming a session in another process than the one that made it.

use serde_json::json;

use super::{Needs, Probe, history, permission::tool_of};
use crate::{
    agent_suite::{
        client::Offer,
        halt::{Blame, Step, skip},
        judge::{Exchange, finding},
        run::Run,
        session::{Past, echoes, is_history, is_update, said},
    },
    live::Line,
};

pub(super) static LOAD: Probe = Probe {
    name: "loading a session after a restart",
    needs: Needs::Everything,
    rules: &[
        "load.works",
        "load.replay",
        "load.replay-first",
        "replay.user-ids",
        "replay.history-only",
    ],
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

pub(super) static TOOLS: Probe = Probe {
    name: "tool calls in a replay",
    rules: &["load.replay"],
    run: |run| Box::pin(tools(run)),
    ..NOTICES
};

pub(super) static BAD_CURSOR: Probe = Probe {
    name: "a replay from an unknown place",
    rules: &["resume.bad-cursor"],
    run: |run| Box::pin(bad_cursor(run)),
    ..NOTICES
};

async fn load(run: &mut Run) -> Step {
    if !run.applies("loadSession", LOAD.rules) {
        return Ok(());
    }
    let Some((past, loaded)) = restore(run, "session/load", "load.works").await? else {
        return Ok(());
    };
    run.settle().await?;
    if history::flaw(&past, run.link().since(&loaded.request)).is_some() {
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

/// The specification does not say which of a turn's updates are "the conversation", so this only warns.
async fn tools(run: &mut Run) -> Step {
    const RULE: &str = "load.replay";
    if !run.offers("loadSession") || run.has_failed(RULE) {
        return Ok(());
    }
    let Some(past) = run.memory.with_tool.clone() else {
        run.ledger.partly(
            RULE,
            "a tool call",
            "the agent made none: give a --tool-prompt",
        );
        return Ok(());
    };
    let loaded = load_again(run, &past).await?;
    run.settle().await?;
    let mut replay = run.link().since(&loaded.request).iter();
    if !replay.any(|line| tool_of(line, &past.session.id).is_some()) {
        let call = past
            .heard
            .iter()
            .find(|line| tool_of(line, &past.session.id).is_some());
        let lines = [&loaded.response, &loaded.request].into_iter().chain(call);
        run.ledger.warn(
            RULE,
            finding("the replay lacks the session's tool call", lines),
        );
    }
    run.dismiss(&past.session).await.map(drop)
}

/// The monitor judges the answers.
async fn bad_cursor(run: &mut Run) -> Step {
    let mut past = run.conversation().await?;
    run.deactivate(&mut past).await?;
    for cursor in [json!({"type": "_unheard_of"}), json!(42)] {
        let params = run.setup(json!({"sessionId": past.session.id, "replayFrom": cursor}));
        if run.call("session/resume", params).await?.succeeded() {
            run.dismiss(&past.session).await?;
        }
    }
    Ok(())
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
    let name = run.version().method(method);
    let what = format!("`{name}` of a session from before a restart");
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
    match history::flaw(past, &all).map(|flaw| loaded.finding(flaw)) {
        // Version 2 asks only for the history that was kept, which may be none.
        Some(finding) if run.version().is_v2() && !all.iter().any(|line| is_history(line, id)) => {
            run.ledger.warn("load.replay", finding)
        }
        Some(finding) => {
            let expected = "the whole conversation, in order, as `session/update` notifications";
            run.ledger.fail("load.replay", finding.expected(expected))
        }
        None => {
            run.pass("load.replay", &loaded.response);
            judge_ids(run, past, &all, loaded);
        }
    }

    // New words after the response, such as a greeting, are allowed. Old ones are not.
    let (in_time, late) = all.split_at(run.link().between(&loaded.request, &loaded.response).len());
    let spoken = said(&past.heard, id, "agent_message");
    let replayed = said(in_time, id, "agent_message");
    let late_text = said(late, id, "agent_message");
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

/// In version 2, a replayed message of the user's has the id that its prompt got.
fn judge_ids(run: &mut Run, past: &Past, replay: &[Line], loaded: &Exchange) {
    for asked in past.asked.iter().filter(|asked| asked.id.is_string()) {
        let is_kept = replay
            .iter()
            .any(|line| echoes(line, &past.session.id, &asked.id));
        let fault = (!is_kept).then(|| {
            let finding = loaded.finding(format!(
                "no replayed message has the id {}, which its prompt got",
                asked.id
            ));
            finding.frame(&asked.prompt.frame)
        });
        if !run.has_failed("prompt.echo") && !run.has_failed("prompt.ids-distinct") {
            run.judge("replay.user-ids", &loaded.response, fault);
        }
    }
}
