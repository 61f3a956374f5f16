//! The offers that an agent of version 2 has to refuse or to make the best of, and a repeated
//! `initialize`. The monitor judges each refusal.

use serde_json::{Value, json};

use super::{Needs, Probe};
use crate::{
    Side,
    agent_suite::{
        client::Offer,
        halt::{Blame, Step, skip},
        judge::Exchange,
        run::Run,
    },
    version::Version,
};

const REPEAT: &str = "init.repeat";

pub(super) static REFUSED: Probe = Probe {
    name: "malformed and unsupported versions",
    needs: Needs::OwnAgent,
    rules: &["init.version-malformed", "init.version-unsupported"],
    prompts: |_| 0,
    run: |run| Box::pin(refused(run)),
};

pub(super) static REPEATED: Probe = Probe {
    name: "initialize, early again and late again",
    rules: &[REPEAT, "init.late"],
    run: |run| Box::pin(repeated(run)),
    ..REFUSED
};

pub(super) static NEWER: Probe = Probe {
    name: "an offer of a future version, in a future shape",
    rules: &["init.newer-params"],
    run: |run| Box::pin(newer(run)),
    ..REFUSED
};

fn offer_of(version: Value) -> Value {
    let mut params = Offer::Nothing.params(Version::V2);
    params["protocolVersion"] = version;
    params
}

async fn refused(run: &mut Run) -> Step {
    let absent = json!({"info": offer_of(Value::Null)["info"]});
    let malformed = [json!(1.5), json!(-1), json!(65_536)].map(offer_of);
    let malformed = malformed
        .into_iter()
        .chain([absent])
        .map(|params| ("init.version-malformed", params));
    let mut is_fresh = false;
    for (rule, params) in malformed.chain([("init.version-unsupported", offer_of(json!(0)))]) {
        if run.has_failed(rule) {
            continue;
        }
        // An agent that cannot take a repeat has that one fault.
        if !is_fresh || run.has_failed(REPEAT) {
            run.launch(Offer::Nothing).await?;
        }
        let answer = run.call("initialize", params).await;
        is_fresh = !answer
            .blame(if is_fresh { REPEAT } else { rule })?
            .succeeded();
    }
    Ok(())
}

async fn repeated(run: &mut Run) -> Step {
    run.launch(Offer::Everything).await?;
    let params = Offer::Everything.params(Version::V2);
    if !run
        .call("initialize", offer_of(json!(2)))
        .await?
        .succeeded()
    {
        return skip("the first `initialize` failed");
    }
    let again = run.call("initialize", params.clone()).await.blame(REPEAT)?;
    if run.require_success(REPEAT, &again, "an `initialize` right behind the first")
        && run
            .call("initialize", offer_of(json!(0)))
            .await
            .blame(REPEAT)?
            .succeeded()
    {
        return skip("the agent takes even an offer of version 0");
    }
    let next = run.sync().await.blame(REPEAT)?;
    let fault = (next.code() == Some(-32600)).then(|| {
        let finding = next.finding("a failed `initialize` undid the one that had succeeded");
        finding.path("$.error.code")
    });
    run.judge(REPEAT, &next.response, fault);
    if !run.has_failed(REPEAT) || !again.succeeded() {
        run.call("initialize", params).await.blame("init.late")?;
    }
    Ok(())
}

async fn newer(run: &mut Run) -> Step {
    const RULE: &str = "init.newer-params";
    if run.has_failed("init.version-fallback") {
        return skip("the agent takes no offer of a future version");
    }
    run.launch(Offer::Nothing).await?;
    let params = json!({"protocolVersion": 99, "info": "a client of the future", "capabilities": ["teleport"]});
    let answer = run.call("initialize", params).await.blame(RULE)?;
    run.expect_success(
        RULE,
        &answer,
        "an offer of version 99 with params of another shape",
    );
    Ok(())
}

/// The agent speaks version 2, so that is the least that a `future` offer gets. An offer of
/// version 1 gets a refusal, or a result in the shape of that version.
pub(super) async fn judge_fallback(run: &mut Run, future: &Exchange) -> Step {
    const RULE: &str = "init.version-fallback";
    let chosen = &future.result()["protocolVersion"];
    if chosen.as_u64().is_some_and(|chosen| chosen < 2) {
        let finding = future.finding(format!(
            "the agent speaks version 2, but chose {chosen} when offered 99"
        ));
        run.ledger
            .fail(RULE, finding.path("$.result.protocolVersion").expected("2"));
    }
    run.launch(Offer::Nothing).await?;
    let older = run
        .call("initialize", Offer::Nothing.params(Version::V1))
        .await
        .blame(RULE)?;
    let result = older.result();
    if result["protocolVersion"] == 1
        && result.get(Version::V2.info_key(Side::Agent)).is_some()
        && result.get("agentCapabilities").is_none()
    {
        let finding = older.finding("the result names version 1, but has the shape of version 2");
        run.ledger.fail(
            RULE,
            finding
                .path("$.result.info")
                .expected("`agentInfo` and `agentCapabilities`"),
        );
    }
    Ok(())
}
