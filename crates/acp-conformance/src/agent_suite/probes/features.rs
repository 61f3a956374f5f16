//! The user's prompts for features that no suite can ask for by itself: files, terminals, plans,
//! notices, compaction. The monitor judges all that comes of them.

use serde_json::json;

use super::{Needs, Probe};
use crate::agent_suite::{
    halt::{Blame, Step},
    run::Run,
    session::is_update,
};

pub(super) static OFFERED: Probe = Probe {
    name: "features, as a client that offers everything",
    needs: Needs::Everything,
    rules: &["notice.not-replayed"],
    prompts: |run| run.settings.feature_prompts.len(),
    run: |run| Box::pin(offered(run)),
};

pub(super) static UNOFFERED: Probe = Probe {
    name: "features, as a client that offers nothing",
    needs: Needs::Nothing,
    rules: &["init.any-capabilities", "init.respond"],
    prompts: |run| prompts(run).len(),
    run: |run| Box::pin(unoffered(run)),
};

async fn offered(run: &mut Run) -> Step {
    run.link().client.conduct.agrees = true;
    for text in run.settings.feature_prompts.clone() {
        let session = run.new_session().await?;
        let turn = run.turn(&session, &text).await?;
        run.settle().await?;
        let past = run.past(&session, &turn);
        if past
            .heard
            .iter()
            .any(|line| is_update(line, &session.id, "notice"))
        {
            run.memory.with_notices = Some(past);
        }
    }
    Ok(())
}

/// Whatever the agent would use the client for, it now has to do without.
async fn unoffered(run: &mut Run) -> Step {
    const RULE: &str = "init.any-capabilities";
    let setup = run.set_up(json!({})).await.blame(RULE)?;
    if !run.expect_success(
        RULE,
        &setup,
        "`session/new` from a client that offers nothing",
    ) {
        return Ok(());
    }
    run.dismiss_made(&setup).await?;

    run.link().client.conduct.agrees = true;
    for text in prompts(run) {
        let session = run.new_session().await?;
        // A model would not run the tool again if it saw that the work is done.
        run.workspace.reset();
        run.turn(&session, &text).await?;
        run.dismiss(&session).await?;
    }
    run.workspace.reset();

    // What was stored for a client that offers everything must not be replayed to this one.
    let stored = [
        run.memory.with_notices.clone(),
        run.memory.with_subagents.clone(),
    ];
    for past in stored.into_iter().flatten() {
        if run.offers("loadSession") {
            run.call("session/load", run.setup(past.session.params()))
                .await?;
            run.dismiss(&past.session).await?;
        }
    }
    Ok(())
}

fn prompts(run: &Run) -> Vec<String> {
    let settings = &run.settings;
    let special = [&settings.elicit_prompt, &settings.subagent_prompt]
        .into_iter()
        .flatten();
    [&settings.tool_prompt]
        .into_iter()
        .chain(&settings.feature_prompts)
        .chain(special)
        .cloned()
        .collect()
}
