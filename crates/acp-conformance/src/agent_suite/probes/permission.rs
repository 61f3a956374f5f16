//! A permission request, answered in each way.

use serde_json::{Value, json};

use super::{Needs, Probe, features};
use crate::{
    Finding,
    agent_suite::{
        client::{self, PERMISSION, Reply},
        halt::{Blame, Step, skip},
        judge::{Exchange, finding},
        prompts::Purpose,
        run::Run,
        session::{Session, update},
    },
    live::Line,
};

pub(super) static REJECTED: Probe = Probe {
    name: "a rejected permission",
    needs: Needs::Everything,
    rules: &["perm.honoured"],
    prompts: |_| 1,
    run: |run| Box::pin(rejected(run)),
};

pub(super) static DISMISSED: Probe = Probe {
    name: "a dismissed permission, and an unfamiliar outcome",
    needs: Needs::Everything,
    rules: &[
        "state.unblocked",
        "perm.honoured",
        "perm.unknown-not-approval",
    ],
    prompts: |_| 2,
    run: |run| Box::pin(dismissed(run)),
};

pub(super) static UNKNOWN_OUTCOME: Probe = Probe {
    name: "a permission answered with an option that was not offered",
    needs: Needs::Everything,
    rules: &["perm.unknown-not-approval"],
    prompts: |_| 1,
    run: |run| Box::pin(unknown_outcome(run)),
};

pub(super) static UNKNOWN_ERROR: Probe = Probe {
    name: "a permission answered with an unknown error code",
    needs: Needs::Everything,
    rules: &["error.unknown-code", "perm.unknown-not-approval"],
    prompts: |_| 1,
    run: |run| Box::pin(unknown_error(run)),
};

/// Last of these, since a model does not ask again for what is already done.
pub(super) static ALLOWED: Probe = Probe {
    name: "an allowed permission",
    needs: Needs::Everything,
    rules: &[
        "load.replay",
        "cancel.not-an-error",
        "item.cancel-confirmed",
        "list.next-cursor",
    ],
    prompts: |_| 1,
    run: |run| Box::pin(allowed(run)),
};

/// A turn that waits for the answer to its permission request.
pub(super) struct Asking {
    pub(super) session: Session,
    pub(super) prompt: Line,
    pub(super) request: Line,
}

pub(super) async fn ask(run: &mut Run, session: &Session) -> Step<Asking> {
    run.check_worth_sending(Purpose::Tool)?;
    run.link().client.conduct.holds = Some(PERMISSION);
    let prompt = run.prompt(session, &run.settings.tool_prompt.clone())?;
    let request = run.await_question(&prompt, Purpose::Tool).await?;
    let session = session.clone();
    Ok(Asking {
        session,
        prompt,
        request,
    })
}

async fn ask_anywhere(run: &mut Run) -> Step<Asking> {
    let session = run.session().await?;
    run.workspace.reset();
    ask(run, &session).await
}

/// Only in version 2 does either come without a cancel.
async fn dismissed(run: &mut Run) -> Step {
    for (outcome, rule) in [
        ("cancelled", "perm.honoured"),
        ("_deferred", "perm.unknown-not-approval"),
    ] {
        let asking = ask_anywhere(run).await?;
        let reply = json!({"outcome": {"outcome": outcome}});
        let (turn, fault) = refuse(run, &asking, Ok(reply)).await.blame(rule)?;
        if !run.has_failed("perm.honoured") {
            run.judge(rule, &turn.response, fault);
        }
    }
    Ok(())
}

async fn rejected(run: &mut Run) -> Step {
    let asking = ask_anywhere(run).await?;
    let Some(rejection) = client::choose(&asking.request, "reject_once") else {
        refuse(
            run,
            &asking,
            Ok(json!({"outcome": {"outcome": "cancelled"}})),
        )
        .await?;
        return skip("the agent offered no option of kind `reject_once`");
    };
    let (turn, fault) = refuse(run, &asking, Ok(rejection)).await?;
    run.judge("perm.honoured", &turn.response, fault);
    Ok(())
}

async fn unknown_outcome(run: &mut Run) -> Step {
    const RULE: &str = "perm.unknown-not-approval";
    let asking = ask_anywhere(run).await?;
    let nonsense = json!({"outcome": {"outcome": "selected", "optionId": "never-offered"}});
    // The answer breaks a client's rule, so all that the agent owes is not to run the tool.
    let (turn, fault) = refuse(run, &asking, Ok(nonsense)).await.blame_nobody()?;
    if !run.has_failed("perm.honoured") {
        run.judge(RULE, &turn.response, fault);
    }
    Ok(())
}

async fn unknown_error(run: &mut Run) -> Step {
    const RULE: &str = "error.unknown-code";
    let asking = ask_anywhere(run).await?;
    let error = client::error(4711, "A failure of the test client's own");
    let (turn, fault) = refuse(run, &asking, Err(error)).await.blame(RULE)?;
    run.sync().await.blame(RULE).after(&asking.request)?;
    // An agent that runs the tool whatever the answer has one fault, and it is not this one.
    if !run.has_failed("perm.honoured") && !run.has_failed("perm.unknown-not-approval") {
        // Version 2 names an error among the answers that grant nothing.
        let is_approval = run.version().is_v2() && fault.is_some();
        run.judge(
            if is_approval {
                "perm.unknown-not-approval"
            } else {
                RULE
            },
            &turn.response,
            fault,
        );
    }
    Ok(())
}

/// The monitor judges how the tool call is reported.
async fn allowed(run: &mut Run) -> Step {
    let session = run.new_session().await?;
    run.workspace.reset();
    run.link().client.conduct.agrees = true;
    let turn = run
        .turn(&session, &run.settings.tool_prompt.clone())
        .await?;
    let past = run.past(&session, &turn);
    features::learn(run, &past);
    if past
        .heard
        .iter()
        .any(|line| line.method() == Some(PERMISSION))
    {
        run.provoked(Purpose::Tool);
    }
    if past
        .heard
        .iter()
        .any(|line| tool_of(line, &session.id).is_some())
    {
        run.memory.with_tool = Some(past);
    }
    Ok(())
}

/// Answers with what is no approval, and ends the turn. There is a finding if the tool ran.
async fn refuse(run: &mut Run, asking: &Asking, reply: Reply) -> Step<(Exchange, Option<Finding>)> {
    let files = run.workspace.listing();
    let answer = run.link().respond(&asking.request, reply);
    run.link().release();
    let turn = run.answer(&asking.prompt).await?;

    let params = asking.request.params();
    let holder = params.get("subject").unwrap_or(params);
    let (session, tool) = (
        params["sessionId"].as_str().unwrap_or_default(),
        &holder.get("toolCall").unwrap_or(holder)["toolCallId"],
    );
    let new_file = run
        .workspace
        .listing()
        .into_iter()
        .find(|name| !files.contains(name));
    let link = run.link();
    let later = link.since(&answer);
    let message = "the tool call ran although it was not approved";
    let context = [&answer, &asking.request];
    if let Some(line) = later.iter().find(|line| completes(line, session, tool)) {
        let finding = finding(message, [line].into_iter().chain(context));
        return Ok((
            turn,
            Some(finding.path("$.params.update.status").expected("failed")),
        ));
    }

    // Once another tool call has started, an effect may be that one's.
    let is_other_tool = |line: &&Line| tool_of(line, session).is_some_and(|other| other != tool);
    let is_effect = |line: &&Line| {
        matches!(
            line.method(),
            Some("fs/write_text_file" | "terminal/create")
        )
    };
    let fault = if link
        .since(&asking.prompt)
        .iter()
        .any(|line| is_other_tool(&line))
    {
        None
    } else if let Some(line) = later.iter().find(is_effect) {
        Some(finding(message, [line].into_iter().chain(context)))
    } else {
        new_file.map(|name| finding(format!("{message}: the file {name:?} appeared"), context))
    };
    Ok((turn, fault))
}

/// The id of the tool call that `line` reports.
pub(super) fn tool_of<'a>(line: &'a Line, session: &str) -> Option<&'a Value> {
    update(line, session)?.get("toolCallId")
}

fn completes(line: &Line, session: &str, tool: &Value) -> bool {
    tool_of(line, session) == Some(tool) && line.params()["update"]["status"] == "completed"
}
