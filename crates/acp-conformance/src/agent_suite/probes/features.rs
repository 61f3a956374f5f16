//! The user's prompts for features that no suite can ask for by itself: files, terminals, plans,
//! notices, compaction. The monitor judges all that comes of them.

use serde_json::json;

use super::{Needs, Probe, background};
use crate::agent_suite::{
    client::WAIT_FOR_EXIT,
    halt::{Blame, Step},
    run::Run,
    session::{Past, is_update},
};
use crate::live::Line;

pub(super) static OFFERED: Probe = Probe {
    name: "features, as a client that offers everything",
    needs: Needs::Everything,
    rules: &[
        "notice.not-replayed",
        "cancel.not-an-error",
        "cancel.spares-background",
        "item.cancel-confirmed",
    ],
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

/// An agent may test whether a key is there, or a neighbouring one is on.
pub(super) static DECLINED: Probe = Probe {
    name: "features, as a client that declines most of them",
    needs: Needs::Part,
    rules: &["init.any-capabilities"],
    prompts: |run| prompts(run).len(),
    run: |run| Box::pin(unoffered(run)),
};

/// Notes what later probes can use the prompt of `past` for.
pub(super) fn learn(run: &mut Run, past: &Past) {
    type Shows = fn(&Line) -> bool;
    let memory = &mut run.memory;
    let uses: [(_, Shows); 3] = [
        (&mut memory.terminal_prompt, |line| {
            line.method() == Some(WAIT_FOR_EXIT)
        }),
        (&mut memory.background_prompt, background::lists_work),
        (&mut memory.cancellable_prompt, |line| {
            background::offered_cancel(line).is_some()
        }),
    ];
    for (prompt, shows) in uses {
        if past.heard.iter().any(shows) {
            prompt.get_or_insert_with(|| past.asked[0].text.clone());
        }
    }
}

async fn offered(run: &mut Run) -> Step {
    run.link().client.conduct.agrees = true;
    for text in run.settings.feature_prompts.clone() {
        let session = run.new_session().await?;
        let turn = run.turn(&session, &text).await?;
        run.settle().await?;
        let past = run.past(&session, &turn);
        learn(run, &past);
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
        "`session/new` from a client that offers little or nothing",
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
