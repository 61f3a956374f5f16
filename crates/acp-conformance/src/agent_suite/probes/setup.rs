//! The optional parts of setting a session up, and closing one.

use serde_json::json;

use super::{Needs, Probe, content};
use crate::agent_suite::{
    halt::{Blame, Step},
    run::Run,
    session::{text_block, unknown_id},
    workspace,
};

pub(super) static DIRECTORIES: Probe = Probe {
    name: "additional directories",
    needs: Needs::Everything,
    rules: &["dirs.accepted"],
    prompts: |_| 0,
    run: |run| Box::pin(directories(run)),
};

pub(super) static SYSTEM_PROMPT: Probe = Probe {
    name: "system prompts",
    needs: Needs::Everything,
    rules: &[
        "sysprompt.append",
        "sysprompt.override",
        "sysprompt.bad-mode",
        "sysprompt.bad-content",
        "sysprompt.error-code",
    ],
    prompts: |_| 0,
    run: |run| Box::pin(system_prompt(run)),
};

pub(super) static CLOSE: Probe = Probe {
    name: "closing a session",
    needs: Needs::Everything,
    rules: &["close.works", "close.idempotent"],
    prompts: |_| 0,
    run: |run| Box::pin(close(run)),
};

/// Load and resume get their additional directories from the fixtures.
async fn directories(run: &mut Run) -> Step {
    if !run.applies(
        "sessionCapabilities.additionalDirectories",
        DIRECTORIES.rules,
    ) {
        return Ok(());
    }
    let extra = json!({"additionalDirectories": [workspace::text(&run.workspace.library())]});
    let setup = run.set_up(extra).await.blame("dirs.accepted")?;
    run.expect_success(
        "dirs.accepted",
        &setup,
        "`session/new` with an additional directory",
    );
    run.dismiss_made(&setup).await
}

async fn system_prompt(run: &mut Run) -> Step {
    if !run.applies("sessionCapabilities.systemPrompt", SYSTEM_PROMPT.rules) {
        return Ok(());
    }
    let overrides = run.applies(
        "sessionCapabilities.systemPrompt.mode.override",
        &["sysprompt.override"],
    );
    let (text, image) = (
        text_block("Keep answers short."),
        content::block(run, "image"),
    );
    // The monitor judges the cases that have to be refused.
    let cases = [
        ("append", &text, "sysprompt.append", true),
        (
            "override",
            &text,
            if overrides {
                "sysprompt.override"
            } else {
                "sysprompt.bad-mode"
            },
            overrides,
        ),
        ("_unheard_of", &text, "sysprompt.bad-mode", false),
        ("append", &image, "sysprompt.bad-content", false),
    ];
    for (mode, block, rule, is_valid) in cases {
        let extra = json!({"systemPrompt": {"mode": mode, "content": [block]}});
        let setup = run.set_up(extra).await.blame(rule)?;
        if is_valid {
            run.expect_success(rule, &setup, &format!("a system prompt in mode `{mode}`"));
        }
        run.dismiss_made(&setup).await?;
    }
    Ok(())
}

async fn close(run: &mut Run) -> Step {
    if !run.applies("sessionCapabilities.close", CLOSE.rules) {
        return Ok(());
    }
    let session = run.new_session().await?;
    let closed = run
        .call("session/close", session.params())
        .await
        .blame("close.works")?;
    if !run.expect_success("close.works", &closed, "closing an active session") {
        return Ok(());
    }
    for (id, what) in [
        (session.id, "closing a session twice"),
        (unknown_id(), "closing an unknown session"),
    ] {
        let again = run.call("session/close", json!({"sessionId": id})).await?;
        run.expect_success("close.idempotent", &again, what);
    }
    Ok(())
}
