//! Requests on behalf of a child session.

use std::fs;

use serde_json::{Value, json};

use super::job::{self, Job, same_folder};
use super::{cancel, permission};
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::suite::{Attempt, Suite};
use crate::live::Line;

pub(super) const CHILD: &str = "child-1";

/// Sends an update about the child, with the members of `fields`.
pub(super) fn report(run: &mut Run, mut fields: Value) -> Attempt<Line> {
    fields["sessionUpdate"] = "subagent_update".into();
    fields["sessionId"] = CHILD.into();
    run.update(fields)
}

pub(super) fn running() -> Value {
    json!({"title": "A test", "state": {"state": "running"}})
}

pub(super) async fn served(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    report(run, running())?;
    let path = run.scratch_file("notes.txt", "text\n")?;
    let mut requests = vec![(
        permission::METHOD,
        permission::announce(run, &run.session.clone(), "read")?,
    )];
    if run.offers("fs.readTextFile") {
        requests.push(("fs/read_text_file", json!({"path": path})));
    }
    for (method, params) in requests {
        // What the client refuses the parent, it may refuse the child.
        let request = run.ask(method, params.clone())?;
        if !run
            .answer(&request)
            .await
            .is_ok_and(|reply| !reply.is_error())
        {
            return Err(
                format!("the client does not serve `{method}` for the parent either").into(),
            );
        }
        let params = match method {
            permission::METHOD => permission::announce(run, &CHILD.into(), "read")?,
            _ => json!({"sessionId": CHILD, "path": path}),
        };
        let reply = run.call("sub.serves-children", method, params).await?;
        let fault = reply
            .is_error()
            .then(|| reply.finding(format!("for a child, {}", reply.refusal())));
        run.judge("sub.serves-children", &reply, fault);
    }
    Ok(())
}

pub(super) async fn terminal(suite: &mut Suite) -> Attempt {
    if !suite.habits.offers("terminal") {
        return Ok(());
    }
    let run = suite.start(Persona::default()).await?;
    let folder = run.scratch()?.join("child");
    fs::create_dir(&folder)?;
    let mut fields = running();
    fields["cwd"] = json!(folder);
    let announcement = report(run, fields)?;
    let params = job::params(run)?;
    let job = Job::start(
        run,
        json!({"sessionId": CHILD, "command": params["command"], "args": params["args"]}),
    )
    .await?;
    let cwd = &job.process.hello.cwd;
    let message = format!(
        "the child's command ran in {}, and not in the child's `cwd`",
        cwd.display()
    );
    let fault = (!same_folder(cwd, &folder))
        .then(|| job.created.finding(message).frame(&announcement.frame));
    run.judge("sub.child-cwd", &job.created, fault);
    job.call(run, "term.release", "terminal/release")
        .await
        .map(drop)
}

pub(super) async fn cancelled(suite: &mut Suite) -> Attempt {
    let run = cancel::start_with_silent_user(suite).await?;
    report(run, running())?;
    let params = permission::announce(run, &CHILD.into(), "execute")?;
    let request = run.ask(permission::METHOD, params)?;
    cancel::is_held(run, &request).await?;
    let idle = report(
        run,
        json!({"state": {"state": "idle", "stopReason": "cancelled"}}),
    )?;
    match run.answer(&request).await {
        Ok(reply) if reply.result()["outcome"]["outcome"] == "cancelled" => {
            run.ledger.pass("sub.descendant-requests")
        }
        Ok(_) => return Err("the client's own decision crossed the child's cancellation".into()),
        Err(stop) => {
            let message = format!(
                "with a cancelled child's permission request open, the client {}",
                run.fate(stop).await
            );
            run.ledger.fail(
                "sub.descendant-requests",
                Run::finding(message, [&request, &idle]).expected("outcome `cancelled`"),
            );
        }
    }
    Ok(())
}
