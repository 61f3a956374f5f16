//! Subagents: cancelling one, requests aimed at one, and their replay.

use serde_json::{Value, json};

use super::{Needs, Probe, history, list, restore};
use crate::{
    agent_suite::{
        client::PERMISSION,
        halt::{Blame, Step, skip},
        judge::{Exchange, finding},
        prompts::Purpose,
        run::Run,
        session::{Past, is_history, text_block, update},
    },
    live::Line,
};

pub(super) static CANCEL: Probe = Probe {
    name: "cancelling subagents",
    needs: Needs::Everything,
    rules: &[
        "sub.cancel-confirmed",
        "sub.cancel-contained",
        "sub.cancel-ignored",
    ],
    prompts: |run| usize::from(run.settings.subagent_prompt.is_some()),
    run: |run| Box::pin(cancel(run)),
};

pub(super) static REQUESTS: Probe = Probe {
    name: "requests aimed at a subagent",
    needs: Needs::Everything,
    rules: &[
        "sub.reject-requests",
        "sub.no-close",
        "sub.unlisted",
        "sub.replay-faithful",
        "sub.replay-no-requests",
    ],
    prompts: |run| usize::from(run.settings.subagent_prompt.is_some()),
    run: |run| Box::pin(requests(run)),
};

pub(super) static REPLAY: Probe = Probe {
    name: "subagents in a replay",
    needs: Needs::Everything,
    rules: &["sub.replay-faithful", "sub.replay-no-requests"],
    prompts: |_| 0,
    run: |run| Box::pin(replay(run)),
};

fn prompt_text(run: &Run) -> Step<String> {
    let text = run.settings.subagent_prompt.clone();
    text.map_or_else(|| skip(Purpose::Subagents.advice()), Ok)
}

/// A child that waits for a permission cannot end by itself, so it is cancelled without a race.
/// One child that can be cancelled is, and so is one that cannot.
async fn cancel(run: &mut Run) -> Step {
    let text = prompt_text(run)?;
    let session = run.new_session().await?;
    let conduct = &mut run.link().client.conduct;
    (conduct.holds, conduct.agrees) = (Some(PERMISSION), true);
    let prompt = run.prompt(&session, &text)?;

    let (mut cancelled, mut spared) = (None, None);
    while let Some(request) = run.next_held(&prompt).await? {
        let child = request.params()["sessionId"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        match can_be_cancelled(run.link().since(&prompt), &child) {
            Some(true) if cancelled.is_none() => {
                // Its siblings get their chance to start.
                let quiet = run.settings.quiet_period;
                run.link().listen(quiet).await;
                cancelled = Some((run.cancel(&child), child));
            }
            Some(false) if spared.is_none() => {
                spared = Some((
                    run.link()
                        .notify("session/cancel", json!({"sessionId": child})),
                    child,
                ));
            }
            _ => {}
        }
        // Another probe judges an agent that keeps this waiting.
        let (ping, patience) = (run.ping(), run.settings.patience());
        let _ = run
            .link()
            .find(&ping, patience, |line| line.answers(&ping))
            .await;
        let link = run.link();
        let reply = link.client.reply(&request);
        link.respond(&request, reply);
    }
    run.link().release();
    let turn = run.answer(&prompt).await?;
    run.settle().await?;
    if family(run.link().since(&prompt)).is_empty() {
        return run.provoked_nothing(Purpose::Subagents, &turn);
    }
    run.provoked(Purpose::Subagents);

    let spared_child = spared.as_ref().map(|(_, child)| child.as_str());
    if let Some((cancel, child)) = &cancelled {
        judge_confirmed(run, cancel, child).await;
        judge_contained(run, &turn, cancel, child, spared_child);
    }
    if let Some((cancel, child)) = &spared {
        let stopped = run
            .link()
            .since(cancel)
            .iter()
            .find(|line| was_cancelled(line) == Some(child));
        let fault = stopped.map(|line| {
            finding(
                "a child without the `cancel` capability was cancelled",
                [line, cancel],
            )
        });
        run.judge("sub.cancel-ignored", &turn.response, fault);
    }
    skip("no such child asked for permission during the --subagent-prompt")
}

async fn judge_confirmed(run: &mut Run, cancel: &Line, child: &str) {
    const RULE: &str = "sub.cancel-confirmed";
    let state = |line: &Line| state_of(line, child).cloned();
    let is_stopped = |line: &Line| {
        state(line).is_some_and(|state| state["state"] == "idle" || state["state"] == "unknown")
    };
    let limit = run.settings.timeout / 3;
    let Ok(stopped) = run.link().find(cancel, limit, is_stopped).await else {
        let finding = finding("the cancelled child never turned `idle`", [cancel]);
        return run.ledger.fail(
            RULE,
            finding.expected("a `subagent_update` with the stop reason `cancelled`"),
        );
    };
    let mut later = run
        .link()
        .since(&stopped)
        .iter()
        .take_while(|line| state(line).is_none_or(|state| state["state"] == "idle"));
    let fault = if state(&stopped).is_some_and(|state| state["state"] == "idle")
        && was_cancelled(&stopped).is_none()
    {
        let finding = finding(
            "the cancelled child stopped for another reason",
            [&stopped, cancel],
        );
        Some(
            finding
                .path("$.params.update.state.stopReason")
                .expected("cancelled"),
        )
    } else {
        let late = later.find(|line| is_history(line, child));
        late.map(|line| {
            finding(
                "the cancelled child sent this after it had stopped",
                [line, &stopped],
            )
        })
    };
    run.judge(RULE, &stopped, fault);
}

fn judge_contained(
    run: &mut Run,
    turn: &Exchange,
    cancel: &Line,
    child: &str,
    spared: Option<&str>,
) {
    let lines = run.link().since(&turn.request);
    let parent_of = |id: &str| {
        family(lines)
            .into_iter()
            .find(|(other, _)| *other == id)
            .map(|(_, parent)| parent)
    };
    let is_sibling =
        |id: &str| id != child && Some(id) != spared && parent_of(id) == parent_of(child);
    let fault = match lines
        .iter()
        .find(|line| was_cancelled(line).is_some_and(is_sibling))
    {
        Some(line) => Some(finding(
            "cancelling one child cancelled its sibling",
            [line, cancel],
        )),
        None if turn.was_cancelled() => Some(finding(
            "cancelling a child cancelled its parent's turn",
            [&turn.response, cancel],
        )),
        None => None,
    };
    let is_at_work = |id: &str| {
        let earlier = lines
            .iter()
            .filter(|line| line.frame.line() < cancel.frame.line());
        let state = earlier.filter_map(|line| state_of(line, id)).next_back();
        state
            .is_some_and(|state| state["state"] == "running" || state["state"] == "requires_action")
    };
    if !family(lines)
        .iter()
        .any(|(id, _)| is_sibling(id) && is_at_work(id))
    {
        let reason = "none was at work: give a --subagent-prompt that runs two subagents at once";
        run.ledger
            .untried("sub.cancel-contained", "its siblings", reason);
    }
    run.link().explain_stop(&turn.response);
    run.judge("sub.cancel-contained", &turn.response, fault);
}

/// The monitor judges the answers, and whether the listing shows a child.
async fn requests(run: &mut Run) -> Step {
    let text = prompt_text(run)?;
    let session = run.new_session().await?;
    run.link().client.conduct.agrees = true;
    let turn = run.turn(&session, &text).await?;
    run.settle().await?;
    let past = run.past(&session, &turn);
    let Some(child) = family(&past.heard)
        .first()
        .map(|(child, _)| json!({"sessionId": child}))
    else {
        return run.provoked_nothing(Purpose::Subagents, &turn);
    };
    run.provoked(Purpose::Subagents);
    run.memory.with_subagents = Some(past);

    if run.offers("sessionCapabilities.list") {
        list::list_ours(run).await?;
    }
    for method in ["close", "delete"] {
        if run.offers(&format!("sessionCapabilities.{method}")) {
            run.call(&format!("session/{method}"), child.clone())
                .await
                .blame("sub.no-close")?;
        }
    }
    let mut params = child;
    params["prompt"] = json!([text_block(&run.settings.plain_prompt)]);
    run.stray_prompt(params).await.map(drop)
}

async fn replay(run: &mut Run) -> Step {
    if !run.applies("loadSession", REPLAY.rules) {
        return Ok(());
    }
    prompt_text(run)?;
    let Some(past) = run.memory.with_subagents.clone() else {
        return skip("no session with subagents was left to load");
    };
    let loaded = restore::load_again(run, &past).await?;
    run.settle().await?;
    let replay = run.link().since(&loaded.request).to_vec();

    let is_request = |line: &&Line| line.method().is_some() && line.id().is_some();
    let recorded: Vec<_> = past.heard.iter().filter(is_request).collect();
    if !recorded.is_empty() {
        let is_repeat = |line: &&Line| {
            recorded
                .iter()
                .any(|old| (old.method(), old.params()) == (line.method(), line.params()))
        };
        let fault = replay.iter().find(is_repeat).map(|line| {
            finding(
                "the replay made an old request again",
                [line, &loaded.request],
            )
        });
        run.judge("sub.replay-no-requests", &loaded.response, fault);
    }
    // Replaying children at all is only a SHOULD, which no client can observe.
    if !family(&replay).is_empty() {
        let fault = infidelity(&past, &replay, &loaded);
        run.judge("sub.replay-faithful", &loaded.response, fault);
    }
    run.dismiss(&past.session).await?;
    skip("the subagents made no request, or were not replayed")
}

fn infidelity(past: &Past, replay: &[Line], loaded: &Exchange) -> Option<crate::Finding> {
    let (live, replayed) = (family(&past.heard), family(replay));
    // A replay may have gaps, so its children need only come in the order of the live ones.
    let mut expected = live.iter();
    if let Some((child, _)) = replayed
        .iter()
        .find(|member| !expected.any(|live| live == *member))
    {
        let line = replay
            .iter()
            .find(|line| announcement(line).is_some_and(|(id, _)| id == *child));
        let message = "the replay gives a child another id, parent or place than it had";
        return Some(
            finding(message, line.into_iter().chain([&loaded.request]))
                .expected(format!("children and parents {live:?}")),
        );
    }
    if let Some(line) = live
        .iter()
        .find_map(|(child, _)| history::out_of_order(&past.heard, replay, child))
    {
        return Some(finding(
            "the replay changes the order of a child's history",
            [line, &loaded.request],
        ));
    }
    let is_late = |line: &&Line| line.frame.line() > loaded.response.frame.line();
    let is_old = |line: &&Line| past.heard.iter().any(|old| old.params() == line.params());
    let is_a_childs = |line: &&Line| live.iter().any(|(child, _)| is_history(line, child));
    let late = replay
        .iter()
        .filter(is_late)
        .filter(is_a_childs)
        .find(is_old)?;
    Some(finding(
        "a child's history came after the response",
        [late, &loaded.response],
    ))
}

/// The child that a `subagent_update` is about, and that update.
fn announcement(line: &Line) -> Option<(&str, &Value)> {
    let update = &line.params()["update"];
    let is_announcement =
        line.method() == Some("session/update") && update["sessionUpdate"] == "subagent_update";
    Some((
        update["sessionId"].as_str().filter(|_| is_announcement)?,
        update,
    ))
}

/// Each child with its parent, in the order of their first announcements.
fn family(lines: &[Line]) -> Vec<(&str, &str)> {
    let mut seen = std::collections::HashSet::new();
    let pairs = lines
        .iter()
        .filter_map(|line| Some((announcement(line)?.0, line.params()["sessionId"].as_str()?)));
    pairs.filter(|(child, _)| seen.insert(*child)).collect()
}

/// Whether `session` has the `cancel` capability at present. `None` if it is no child.
fn can_be_cancelled(lines: &[Line], session: &str) -> Option<bool> {
    let updates = lines
        .iter()
        .filter_map(announcement)
        .filter(|(child, _)| *child == session);
    updates.fold(None, |can, (_, update)| match update.get("capabilities") {
        Some(capabilities) => Some(capabilities["cancel"].is_object()),
        None => can.or(Some(false)),
    })
}

/// The state that `line` gives to `child`, on its parent or, in version 2, on itself.
fn state_of<'a>(line: &'a Line, child: &str) -> Option<&'a Value> {
    match announcement(line) {
        Some((id, update)) => update
            .get("state")
            .filter(|state| id == child && !state.is_null()),
        None => update(line, child).filter(|update| update["sessionUpdate"] == "state_update"),
    }
}

/// The session that `line` reports as cancelled.
fn was_cancelled(line: &Line) -> Option<&str> {
    let own = || line.params()["sessionId"].as_str();
    let session = announcement(line).map(|(child, _)| child).or_else(own)?;
    (state_of(line, session)?["stopReason"] == "cancelled").then_some(session)
}
