//! Requests on behalf of a child session.

use std::fs;

use serde_json::{Value, json};

use super::job::{self, Job, RELEASE, same_folder};
use super::{cancel, permission};
use crate::Outcome;
use crate::client_suite::persona::{self, Persona};
use crate::client_suite::run::Run;
use crate::client_suite::suite::{Attempt, Suite};
use crate::live::{Line, Stop};

pub(super) const CHILD: &str = "child-1";
const GRANDCHILD: &str = "grandchild-1";

const DESCENDANTS: &str = "a child and a grandchild";
const BETWEEN_TURNS: &str = "the parent's request between turns";
const CLOSED: &str = "closing the parent";

/// Sends an update about the child, with the members of `fields`.
pub(super) fn report(run: &mut Run, fields: Value) -> Attempt<Line> {
    report_on(run, CHILD, fields)
}

fn report_on(run: &mut Run, descendant: &str, mut fields: Value) -> Attempt<Line> {
    let parent = match descendant {
        GRANDCHILD => CHILD.into(),
        _ => run.session.clone(),
    };
    fields["sessionUpdate"] = "subagent_update".into();
    fields["sessionId"] = descendant.into();
    run.send(&persona::update(&parent, fields))
}

fn ask_for(run: &mut Run, descendant: &str) -> Attempt<Line> {
    let params = permission::announce(run, &descendant.into(), "execute")?;
    run.ask(permission::METHOD, params)
}

pub(super) fn running() -> Value {
    json!({"title": "A test", "state": {"state": "running"}})
}

pub(super) async fn served(suite: &mut Suite) -> Attempt {
    const RULE: &str = "sub.serves-children";
    suite.requires(RULE, &[DESCENDANTS]);
    let run = suite.start(Persona::default()).await?;
    report(run, running())?;
    report_on(run, GRANDCHILD, running())?;
    let path = run.scratch_file("notes.txt", "text\n")?;
    let methods = [
        (true, permission::METHOD),
        (run.offers("fs.readTextFile"), "fs/read_text_file"),
        (run.offers("fs.writeTextFile"), "fs/write_text_file"),
    ];
    for (_, method) in methods.into_iter().filter(|(offered, _)| *offered) {
        let params = |run: &mut Run, session: Value| match method {
            permission::METHOD => permission::announce(run, &session, "read"),
            "fs/read_text_file" => Ok(json!({"sessionId": session, "path": path})),
            _ => Ok(json!({"sessionId": session, "path": path, "content": "text\n"})),
        };
        // What the client refuses the parent, it may refuse the child.
        let usual = params(run, run.session.clone())?;
        if !run.serves(method, usual).await? {
            continue;
        }
        for (descendant, which) in [(CHILD, "a child"), (GRANDCHILD, "a grandchild")] {
            let params = params(run, descendant.into())?;
            let reply = run.call(RULE, method, params).await?;
            let fault = reply
                .is_error()
                .then(|| reply.finding(format!("for {which}, {}", reply.refusal())));
            run.judge_part(RULE, DESCENDANTS, &reply, fault);
        }
    }
    Ok(())
}

/// A child outlives the turn, and the parent asks for permission to act on its result.
pub(super) async fn between_turns(suite: &mut Suite) -> Attempt {
    const RULE: &str = "sub.serves-children";
    suite.requires(RULE, &[BETWEEN_TURNS]);
    // A closed session need not be served.
    let mut persona = Persona::default();
    let offer = &mut persona.result("initialize")["agentCapabilities"]["sessionCapabilities"];
    (offer["close"], offer["delete"]) = (Value::Null, Value::Null);
    let run = suite.start(persona).await?;
    report(run, running())?;
    let usual = permission::announce(run, &run.session.clone(), "read")?;
    if !run.serves(permission::METHOD, usual).await? {
        return Err("the client does not serve the parent during a turn either".into());
    }
    run.end_turn();
    // A client that refuses once may be on its way out. One that refuses twice is still there.
    let mut refusal = None;
    for _ in 0..2 {
        let request = permission::ask(run, "read")?;
        let reply = run
            .answer(&request)
            .await
            .map_err(|_| "the client leaves when its turn ends")?;
        if run.prompt.is_some() || run.has_cancelled() {
            return Err(
                "the client starts another turn, or cancels, as soon as its turn ends".into(),
            );
        }
        if permission::refused(&reply).is_none() {
            if reply.result()["outcome"]["outcome"] != "selected" {
                return Err("the client dismisses questions once its turn has ended".into());
            }
            run.judge_part(RULE, BETWEEN_TURNS, &reply, None);
            run.finish().await;
            return Ok(());
        }
        refusal = Some(reply.finding(format!("for the parent between turns, {}", reply.refusal())));
    }
    run.settle(RULE, refusal);
    Ok(())
}

pub(super) async fn terminal(suite: &mut Suite) -> Attempt {
    const RULE: &str = "sub.child-cwd";
    if !suite.habits.offers("terminal") {
        return Ok(());
    }
    suite.requires(RULE, &[DESCENDANTS]);
    let run = suite.start(Persona::default()).await?;
    let folder = run.scratch()?.join("child");
    fs::create_dir(&folder)?;
    let mut placed = running();
    placed["cwd"] = json!(folder);
    let root = run.roots().swap_remove(0);
    let params = job::params(run)?;
    for (session, fields, expected, which) in [
        (
            "child-2",
            running(),
            &root,
            "the `cwd` that the child inherits",
        ),
        (CHILD, placed, &folder, "the child's `cwd`"),
        (
            GRANDCHILD,
            running(),
            &folder,
            "the `cwd` that the grandchild inherits",
        ),
    ] {
        let announcement = report_on(run, session, fields)?;
        let params =
            json!({"sessionId": session, "command": params["command"], "args": params["args"]});
        let job = Job::start(run, params).await?;
        let cwd = &job.process.hello.cwd;
        let message = format!("the command ran in {}, and not in {which}", cwd.display());
        let fault = (!same_folder(cwd, expected))
            .then(|| job.created.finding(message).frame(&announcement.frame));
        run.judge(RULE, &job.created, fault);
        job.call(run, "term.release", RELEASE).await?;
    }
    run.ledger.tried(RULE, DESCENDANTS);
    Ok(())
}

pub(super) async fn cancelled(suite: &mut Suite) -> Attempt {
    const RULE: &str = "sub.descendant-requests";
    suite.requires(RULE, &[DESCENDANTS]);
    let run = cancel::start_with_silent_user(suite).await?;
    report(run, running())?;
    report_on(run, GRANDCHILD, running())?;
    let requests = [ask_for(run, GRANDCHILD)?, ask_for(run, CHILD)?];
    cancel::is_held(run, &requests).await?;
    let descendants = [(GRANDCHILD, "grandchild"), (CHILD, "child")];
    let mut open = Vec::from_iter(descendants.into_iter().zip(&requests));
    open.retain(|(_, request)| !run.is_answered(request));
    for ((descendant, which), request) in &open {
        let state = json!({"state": {"state": "idle", "stopReason": "cancelled"}});
        let idle = report_on(run, descendant, state)?;
        match run.answer(request).await {
            Ok(reply) if reply.result()["outcome"]["outcome"] == "cancelled" => {
                run.ledger.pass(RULE)
            }
            Ok(_) => {
                return Err(format!(
                    "the client's own decision crossed the {which}'s cancellation"
                )
                .into());
            }
            Err(stop) => {
                let fate = run.fate(stop).await;
                let message = format!(
                    "with a cancelled {which}'s permission request open, the client {fate}"
                );
                let finding =
                    Run::finding(message, [*request, &idle]).expected("outcome `cancelled`");
                run.ledger.fail(RULE, finding);
                return Ok(());
            }
        }
    }
    if open.len() < requests.len() {
        return Err("the client keeps only one permission request open".into());
    }
    run.ledger.tried(RULE, DESCENDANTS);
    Ok(())
}

/// The turn ends with a child's question open, and the client closes the session.
pub(super) async fn closed(suite: &mut Suite) -> Attempt {
    const RULE: &str = "sub.descendant-requests";
    if !suite.habits.calls("session/close") || suite.ledger.outcome(RULE) != Outcome::Pass {
        return Ok(());
    }
    let run = cancel::start_with_silent_user(suite).await?;
    report(run, running())?;
    // The probe before this one has shown that the client leaves such a question open.
    let request = ask_for(run, CHILD)?;
    let since = run.lines.len();
    let _ = run.fence().await?;
    run.end_turn();
    let is_close = |line: &Line| line.method() == Some("session/close");
    let reason = match run.hear(since, run.settings.timeout, is_close).await {
        Ok(close) => match run.answer(&request).await {
            Ok(reply) if reply.result()["outcome"]["outcome"] == "cancelled" => return Ok(()),
            Ok(_) => "the client's own decision crossed the close",
            Err(Stop::Timeout) => {
                let message =
                    "the client closed the session and left its child's permission request open";
                let finding =
                    Run::finding(message, [&request, &close]).expected("outcome `cancelled`");
                run.ledger.fail(RULE, finding);
                return Ok(());
            }
            Err(_) => "the client hangs up when it has closed its session",
        },
        Err(_) => "the client does not close its session while a question is open",
    };
    run.ledger.partly(RULE, CLOSED, reason);
    Ok(())
}
