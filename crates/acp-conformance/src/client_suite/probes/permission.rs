//! Permission requests, and the ids that requests may carry.

use serde_json::{Value, json};

use crate::client_suite::persona::{self, Persona};
use crate::client_suite::run::Run;
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::turn::Reply;
use crate::live::Line;
use crate::{Finding, Side};

pub(super) const METHOD: &str = "session/request_permission";

/// The ids say nothing of their kinds, so a client that makes one up is found out.
const ALLOW: [&str; 2] = ["option-7", "option-3"];

fn options() -> Value {
    json!([
        {"optionId": ALLOW[0], "name": "Allow", "kind": "allow_once"},
        {"optionId": ALLOW[1], "name": "Always allow", "kind": "allow_always"},
        {"optionId": "option-5", "name": "Reject", "kind": "reject_once"},
        {"optionId": "option-1", "name": "Always reject", "kind": "reject_always"},
    ])
}

pub(crate) fn allows(result: &Value) -> bool {
    ALLOW.iter().any(|id| result["outcome"]["optionId"] == *id)
}

/// Announces a tool call of this kind in `session`, and returns the params that ask about it.
pub(super) fn announce(run: &mut Run, session: &Value, kind: &str) -> Attempt<Value> {
    let mut call = json!({"toolCallId": format!("call-{}", run.lines.len()), "title": "A harmless test", "kind": kind});
    let params = json!({"sessionId": session, "toolCall": call, "options": options()});
    call["sessionUpdate"] = "tool_call".into();
    run.send(&persona::update(session, call))?;
    Ok(params)
}

pub(crate) fn ask(run: &mut Run, kind: &str) -> Attempt<Line> {
    let params = announce(run, &run.session.clone(), kind)?;
    run.ask(METHOD, params)
}

/// Asks before acting, as a real agent does. A client that says no need not serve what follows.
pub(super) async fn granted(run: &mut Run, kind: &str) -> Attempt<bool> {
    let request = ask(run, kind)?;
    Ok(allows(run.expect("perm.served", request).await?.result()))
}

pub(super) async fn served(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let request = ask(run, "read")?;
    let reply = run.expect("perm.served", request).await?;
    let fault = refused(&reply);
    run.judge("perm.served", &reply, fault);

    // The monitor checks that each choice was on offer, also where the usual one is missing.
    for kept in [&[3, 2, 1, 0][..], &[1, 3], &[2]] {
        let mut params = announce(run, &run.session.clone(), "read")?;
        params["options"] = kept
            .iter()
            .map(|index| params["options"][index].clone())
            .collect();
        let request = run.ask(METHOD, params)?;
        if run.answer(&request).await.is_err() {
            break;
        }
    }
    Ok(())
}

/// A finding if a request was refused, other than by giving up on it.
pub(super) fn refused(reply: &Reply) -> Option<Finding> {
    (reply.is_error() && reply.answer.error_code() != Some(-32800))
        .then(|| reply.finding(reply.refusal()))
}

/// The monitor checks that each comes back as it went.
pub(super) async fn odd_ids(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    for id in [
        json!("request-é"),
        json!("41"),
        json!(9_007_199_254_740_991_u64),
        json!(-7),
    ] {
        let params = announce(run, &run.session.clone(), "read")?;
        let since = run.lines.len();
        let request =
            run.send(&json!({"jsonrpc": "2.0", "id": id, "method": METHOD, "params": params}))?;
        // Any response will do: one with a mangled id is the monitor's to report, and no silence.
        let is_response =
            |line: &Line| line.frame.side() == Side::Client && line.method().is_none();
        if let Err(stop) = run.hear(since, run.settings.timeout, is_response).await {
            return Err(run.unanswered("rpc.answer", &request, stop).await);
        }
    }
    Ok(())
}
