//! A form, answered in each way.
//!
//! Every answer carries filled-in fields, although they only count with `accept`. An agent that
//! says the text back after another answer took that answer for an `accept`. An error holds no
//! text, so there the sign is a tool that runs as it does after an `accept`.

use serde_json::json;

use super::{
    Needs, Probe,
    ending::{await_effect, expect_end},
    stage,
};
use crate::{
    agent_suite::{
        client::{self, ELICITATION},
        form,
        halt::{Blame, Step, skip},
        judge::finding,
        link::settles,
        prompts::Purpose,
        run::Run,
        session::{Session, said, token, update},
    },
    live::Line,
};

pub(super) static OUTCOMES: Probe = Probe {
    name: "each outcome of an elicitation",
    needs: Needs::Everything,
    rules: &["elicit.any-outcome", "ext.unknown-variant"],
    prompts: |run| {
        if run.settings.elicit_prompt.is_some() {
            5
        } else {
            0
        }
    },
    run: |run| Box::pin(outcomes(run)),
};

pub(super) static CANCELLED: Probe = Probe {
    name: "a cancel while a form is open",
    needs: Needs::Everything,
    rules: &["cancel.withdraws-elicitations"],
    prompts: |run| usize::from(run.settings.elicit_prompt.is_some()),
    run: |run| Box::pin(cancelled(run)),
};

struct Answered {
    answer: Line,
    /// The agent's line that shows it used the form's content.
    used: Option<Line>,
    /// The line on which a tool call then completed.
    completion: Option<Line>,
}

async fn outcomes(run: &mut Run) -> Step {
    const RULE: &str = "elicit.any-outcome";
    let accepted = answer(run, Some("accept")).await?;
    let mut shows_in_tools = accepted.completion.is_some();
    for (action, rule) in [
        ("decline", RULE),
        ("cancel", RULE),
        ("_deferred", "ext.unknown-variant"),
    ] {
        let Answered {
            answer,
            used,
            completion,
        } = answer(run, Some(action)).await.blame(rule)?;
        shows_in_tools &= action != "decline" || completion.is_none();
        match used {
            Some(_) if rule != RULE && run.has_failed(RULE) => {}
            Some(line) => {
                let message =
                    format!("the agent used the form's content after the action `{action}`");
                run.ledger.fail(rule, finding(message, [&line, &answer]));
            }
            None if accepted.used.is_some() => run.ledger.pass(rule),
            None => run.ledger.not_exercised(
                rule,
                "the agent does not say back even an accepted form's text",
            ),
        }
    }
    let failed = answer(run, None).await.blame(RULE)?;
    match failed.completion {
        _ if !shows_in_tools => {
            let reason = "nothing shows whether it is taken for a success: give an --elicit-prompt that runs a tool only after an accepted form";
            run.ledger.partly(RULE, "an error", reason);
        }
        Some(line) => {
            let message = "a tool ran after the form got an error, as it does after `accept` and not after `decline`";
            run.ledger.fail(
                RULE,
                finding(message, [&line, &failed.answer]).path("$.params.update.status"),
            );
        }
        None => {}
    }
    Ok(())
}

async fn cancelled(run: &mut Run) -> Step {
    stage::check_stoppable(run)?;
    let (session, prompt, request) = ask(run).await?;
    let running = stage::hold(run, &session, prompt, request).await?;
    let cancel = run.cancel(&session.id);
    let ends = |line: &Line| settles(line, &running.prompt);
    await_effect(
        run,
        &running,
        &cancel,
        "cancel.withdraws-elicitations",
        ends,
    )
    .await?;
    expect_end(run, &running, &cancel, "cancel.stop-reason").await?;
    Ok(())
}

/// Starts a turn, and returns its prompt and its first elicitation.
async fn ask(run: &mut Run) -> Step<(Session, Line, Line)> {
    let Some(text) = run.settings.elicit_prompt.clone() else {
        return skip(Purpose::Form.advice());
    };
    let session = run.session().await?;
    run.link().client.conduct.holds = Some(ELICITATION);
    let prompt = run.prompt(&session, &text)?;
    let request = run.await_question(&prompt, Purpose::Form).await?;
    Ok((session, prompt, request))
}

/// Runs a turn and answers its first elicitation with `action`, or else with an error.
async fn answer(run: &mut Run, action: Option<&str>) -> Step<Answered> {
    let (session, prompt, request) = ask(run).await?;
    let entered = token();
    let content = form::fill(&request.params()["requestedSchema"], &entered);
    let reply = action.map(|action| json!({"action": action, "content": content}));
    let answer = run.link().respond(
        &request,
        reply.ok_or(client::error(-32603, "The form could not be shown")),
    );
    run.link().release();
    let turn = run.answer(&prompt).await?;

    // A model streams its text in pieces, so the whole is searched.
    let later = run.link().since(&answer);
    let says_it = said(later, &session.id, "agent_message").contains(&entered);
    let line = later
        .iter()
        .find(|line| line.frame.text().contains(&entered))
        .unwrap_or(&turn.response);
    let used = says_it.then(|| line.clone());
    let completes = |line: &&Line| {
        update(line, &session.id).is_some_and(|update| {
            update["toolCallId"].is_string() && update["status"] == "completed"
        })
    };
    let completion = later.iter().find(completes).cloned();
    Ok(Answered {
        answer,
        used,
        completion,
    })
}
