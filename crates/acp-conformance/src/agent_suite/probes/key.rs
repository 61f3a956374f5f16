//! The keys by which an agent of version 2 knows a prompt that is sent again.

use serde_json::{Value, json};

use super::{Needs, Probe, queue::distinct_prompt, restore};
use crate::agent_suite::{
    halt::{Blame, Step, skip},
    judge::finding,
    run::Run,
    session::{Session, echoes, token, update},
};

pub(super) static RETRY: Probe = Probe {
    name: "a prompt that is sent again with its key",
    needs: Needs::Everything,
    rules: &["key.retry", "key.pending", "key.private", "key.lasting"],
    prompts: |_| 4,
    run: |run| Box::pin(retry(run)),
};

pub(super) static MALFORMED: Probe = Probe {
    name: "malformed keys",
    needs: Needs::Everything,
    rules: &["key.malformed"],
    prompts: |_| 1,
    run: |run| Box::pin(malformed(run)),
};

pub(super) static LASTING: Probe = Probe {
    name: "a key after a restart",
    rules: &["key.lasting"],
    run: |run| Box::pin(lasting(run)),
    ..MALFORMED
};

fn keyed_prompt(run: &Run, session: &Session) -> Value {
    let mut params = distinct_prompt(run, session);
    params["idempotencyKey"] = token().into();
    params
}

async fn retry(run: &mut Run) -> Step {
    let session = run.new_session().await?;
    let first = run.submit(keyed_prompt(run, &session))?;
    let turn = run.answer(&first).await?;
    if !turn.succeeded() {
        if turn.faults_the_request() {
            run.ledger
                .fail("key.retry", turn.refusal("a prompt with a key"));
        }
        return skip(format!("a prompt with a key got {}", turn.outcome()));
    }
    let past = run.past(&session, &turn);
    send_again(
        run,
        "key.retry",
        &session,
        first.params(),
        &past.asked[0].id,
    )
    .await?;
    if run.has_failed("key.retry") {
        return skip("the agent does not know a key even within one connection");
    }
    run.memory.with_key = Some(past);

    // The monitor compares the two results.
    let params = keyed_prompt(run, &session);
    let twins = [run.submit(params.clone())?, run.submit(params)?];
    for twin in &twins {
        let reply = run.reply(twin).await.blame("key.pending")?;
        run.expect_success("key.pending", &reply, "one of two prompts with one key");
    }
    run.ledger.partly(
        "key.pending",
        "a prompt that is held",
        "the agent held none",
    );
    run.await_idle(&session, &twins[0]).await
}

async fn send_again(
    run: &mut Run,
    rule: &'static str,
    session: &Session,
    params: &Value,
    id: &Value,
) -> Step {
    let again = run.submit(params.clone())?;
    let reply = run.reply(&again).await.blame(rule)?;
    run.await_idle(session, &again).await?;
    if !run.require_success(rule, &reply, "a prompt with a known key") {
        return Ok(());
    }
    let is_work = |line: &&_| {
        update(line, &session.id).is_some_and(|update| {
            let is_message = update["sessionUpdate"]
                .as_str()
                .is_some_and(|kind| kind.starts_with("user_message"));
            update["state"] == "running" || (is_message && update["messageId"] != *id)
        })
    };
    let fault = if reply.result()["messageId"] != *id {
        let finding = reply.finding("a prompt with a known key gets another `messageId`");
        Some(finding.path("$.result.messageId").expected(id.to_string()))
    } else {
        let work = run.link().since(&again).iter().find(is_work);
        work.map(|line| {
            finding(
                "a prompt with a known key is worked on again",
                [line, &again],
            )
        })
    };
    run.judge(rule, &reply.response, fault);
    Ok(())
}

/// The monitor judges the answers.
async fn malformed(run: &mut Run) -> Step {
    let session = run.session().await?;
    for key in [json!(""), json!("k".repeat(256)), json!(7)] {
        let mut params = distinct_prompt(run, &session);
        params["idempotencyKey"] = key;
        if run.stray_prompt(params).await?.succeeded() {
            break;
        }
    }
    Ok(())
}

async fn lasting(run: &mut Run) -> Step {
    let Some(past) = run.memory.with_key.clone() else {
        return skip("no session with a known key was left to resume");
    };
    let (session, asked) = (&past.session, &past.asked[0]);
    let resumed = restore::load_again(run, &past).await?;
    let mut replay = run.link().since(&resumed.request).iter();
    if !replay.any(|line| echoes(line, &session.id, &asked.id)) {
        run.dismiss(session).await?;
        return skip(
            "the agent did not keep the message under its id, so it need not keep the key",
        );
    }
    send_again(
        run,
        "key.lasting",
        session,
        asked.prompt.params(),
        &asked.id,
    )
    .await?;
    run.dismiss(session).await.map(drop)
}
