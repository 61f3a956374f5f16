//! Sessions on one connection keep apart.

use super::{Needs, Probe};
use crate::agent_suite::{
    halt::{Step, skip},
    judge::finding,
    run::Run,
    session::{is_history, said},
};

pub(super) static TWO_SESSIONS: Probe = Probe {
    name: "a turn beside an idle session",
    needs: Needs::Nothing,
    rules: &["session.independent"],
    prompts: |_| 1,
    run: |run| Box::pin(two_sessions(run)),
};

/// An agent that keeps one "current" session sends a turn's updates to the newest one.
async fn two_sessions(run: &mut Run) -> Step {
    let (session, idle) = run.two_sessions().await?;
    // A greeting in the new session is out of the way before the turn starts.
    run.settle().await?;
    let prompt = run.prompt(&session, &run.settings.plain_prompt.clone())?;
    // A slow reader, behind whom a response must not pass the turn's updates.
    tokio::time::sleep(run.settings.quiet_period).await;
    let turn = run.answer(&prompt).await?;
    let during = run.link().between(&turn.request, &turn.response);
    let spoke = !said(during, &session.id, "agent_message").is_empty();
    let stray = during
        .iter()
        .find(|line| is_history(line, &idle.id))
        .filter(|_| !spoke);
    let fault = stray.map(|line| {
        let finding = finding(
            "the reply to a prompt went to another session",
            [line, &turn.request],
        );
        finding
            .path("$.params.sessionId")
            .expected(session.id.as_str())
    });
    if spoke || fault.is_some() {
        run.judge("session.independent", &turn.response, fault);
    }
    run.dismiss(&idle).await?;
    skip("the agent said nothing in answer to the --plain-prompt")
}
