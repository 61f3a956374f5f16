//! A form, answered in each way.
//!
//! Every answer carries filled-in fields, although they only count with `accept`. An agent that
//! says the text back after another answer took that answer for an `accept`.

use serde_json::json;

use super::{Needs, Probe};
use crate::{
    agent_suite::{
        client::{self, ELICITATION},
        form,
        halt::{Blame, Step, skip},
        judge::finding,
        run::Run,
        session::{said, token},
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

struct Answered {
    answer: Line,
    /// The agent's line that shows it used the form's content.
    used: Option<Line>,
}

async fn outcomes(run: &mut Run) -> Step {
    let shows_use = answer(run, Some("accept")).await?.used.is_some();
    let cases = [
        (Some("decline"), "elicit.any-outcome"),
        (Some("cancel"), "elicit.any-outcome"),
        (None, "elicit.any-outcome"),
        (Some("_deferred"), "ext.unknown-variant"),
    ];
    for (action, rule) in cases {
        let Answered { answer, used } = answer(run, action).await.blame(rule)?;
        match used {
            Some(_) if rule != "elicit.any-outcome" && run.has_failed("elicit.any-outcome") => {}
            Some(line) => {
                let message = format!(
                    "the agent used the form's content after the action `{}`",
                    action.unwrap_or_default()
                );
                run.ledger.fail(rule, finding(message, [&line, &answer]));
            }
            None if shows_use => run.ledger.pass(rule),
            None => run.ledger.not_exercised(
                rule,
                "the agent does not say back even an accepted form's text",
            ),
        }
    }
    Ok(())
}

/// Runs a turn and answers its first elicitation with `action`, or else with an error.
async fn answer(run: &mut Run, action: Option<&str>) -> Step<Answered> {
    let Some(text) = run.settings.elicit_prompt.clone() else {
        return skip("give an --elicit-prompt that makes the agent show a form");
    };
    let session = run.session().await?;
    run.link().client.conduct.holds = Some(ELICITATION);
    let prompt = run.prompt(&session, &text)?;
    let Some(request) = run.next_held(&prompt).await? else {
        return skip("the agent showed no form for the --elicit-prompt");
    };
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
    let says_it = said(later, &session.id, "agent_message_chunk").contains(&entered);
    let line = later
        .iter()
        .find(|line| line.frame.text().contains(&entered))
        .unwrap_or(&turn.response);
    let used = says_it.then(|| line.clone());
    Ok(Answered { answer, used })
}
