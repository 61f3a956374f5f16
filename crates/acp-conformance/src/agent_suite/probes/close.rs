//! Closing a session at each stage of a turn, and in version 2 deleting it then.

use super::{
    Needs, Probe, cancel,
    ending::{await_effect, expect_end},
    stage::{self, Stage},
};
use crate::{
    agent_suite::{
        halt::{Blame, Step, skip},
        run::Run,
    },
    live::Line,
};

pub(super) static MID_STREAM: Probe = Probe {
    name: "closing a session in the middle of a turn",
    needs: Needs::Nothing,
    rules: &["close.cancels"],
    prompts: |_| 1,
    run: |run| Box::pin(end(run, "close", "close.cancels", Stage::Streaming)),
};

pub(super) static AT_PERMISSION: Probe = Probe {
    name: "closing a session while a permission request is open",
    rules: &["close.cancels", "close.background"],
    run: |run| Box::pin(end(run, "close", "close.cancels", Stage::Held)),
    ..MID_STREAM
};

pub(super) static AFTER_ANSWER: Probe = Probe {
    name: "closing a session right behind a permission",
    run: |run| Box::pin(end(run, "close", "close.cancels", Stage::Answered)),
    ..MID_STREAM
};

pub(super) static BY_DELETING: Probe = Probe {
    name: "deleting a session in the middle of a turn",
    rules: &["delete.active"],
    run: |run| Box::pin(end(run, "delete", "delete.active", Stage::Streaming)),
    ..MID_STREAM
};

async fn end(run: &mut Run, verb: &str, rule: &'static str, stage: Stage) -> Step {
    if !run.applies(&format!("sessionCapabilities.{verb}"), &[rule]) {
        return Ok(());
    }
    let works = if verb == "close" {
        "close.works"
    } else {
        "delete.works"
    };
    if run.has_failed(works)
        || run.has_failed("close.cancels")
        || run.has_failed("session.baseline")
    {
        return skip("closing or deleting does not work");
    }
    if run.memory.is_serial {
        return skip(stage::SERIAL);
    }
    let session = run.new_session().await?;
    let running = stage::reach(run, &session, stage).await?;
    let link = run.link();
    link.client.conduct.cancelled.insert(session.id.clone());
    let request = link.request(&format!("session/{verb}"), session.params());
    let is_answered = |line: &Line| line.answers(&request);
    await_effect(run, &running, &request, "close.background", is_answered).await?;
    run.link().release();
    let answer = run.answer(&request).await.blame(rule)?;
    // In version 2 the monitor has seen by now whether the `idle` came first.
    if run.require_success(rule, &answer, &format!("`session/{verb}` during a turn"))
        && !run.has_failed(rule)
    {
        let turn = expect_end(run, &running, &request, rule).await?;
        cancel::note_race(run, stage, &turn, rule)?;
    }
    Ok(())
}
