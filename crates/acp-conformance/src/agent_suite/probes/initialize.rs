//! Version negotiation, and the first messages of a connection.

use serde_json::json;

use super::{Needs, Probe, negotiation};
use crate::agent_suite::{
    client::Offer,
    halt::{Blame, Step},
    judge::Exchange,
    link::settles,
    run::Run,
};

pub(super) static OUT_OF_ORDER: Probe = Probe {
    name: "a request before initialize, then unknown capabilities",
    needs: Needs::OwnAgent,
    rules: &["error.before-init", "shape.unknown-fields"],
    prompts: |_| 0,
    run: |run| Box::pin(out_of_order(run)),
};

pub(super) static FUTURE_VERSION: Probe = Probe {
    name: "an offer of a future version",
    needs: Needs::OwnAgent,
    rules: &["init.version-fallback"],
    prompts: |_| 0,
    run: |run| Box::pin(future_version(run)),
};

async fn out_of_order(run: &mut Run) -> Step {
    run.launch(Offer::Nothing).await?;
    let params = run.setup(json!({}));
    let early = run.link().request("session/new", params);
    // An agent may keep the request until it is initialized, so that must not wait for ever.
    let limit = run.settings.timeout / 2;
    let _ = run
        .link()
        .find(&early, limit, |line| settles(line, &early))
        .await;
    run.link().excuse(&early);

    let capabilities = json!({"teleport": {"range": 3}, "fs": {"shredFile": true}});
    let plain = Offer::Nothing.params(run.version());
    let mut params = plain.clone();
    params[run.version().pick("clientCapabilities", "capabilities")] = capabilities;
    let novel = run
        .call("initialize", params)
        .await
        .blame("error.before-init")
        .after(&early)?;
    run.answer(&early).await.blame("error.before-init")?;
    if novel.succeeded() {
        run.pass("shape.unknown-fields", &novel.response);
    } else if run
        .call("initialize", plain)
        .await
        .blame_nobody()?
        .succeeded()
    {
        let finding =
            novel.refusal("an `initialize` with capabilities that the agent does not know");
        run.ledger.fail("shape.unknown-fields", finding);
    }
    Ok(())
}

async fn future_version(run: &mut Run) -> Step {
    let answer = offer_future_version(run).await?;
    match run.version().is_v2() {
        true => negotiation::judge_fallback(run, &answer).await,
        false => Ok(()),
    }
}

pub(super) async fn offer_future_version(run: &mut Run) -> Step<Exchange> {
    run.launch(Offer::Everything).await?;
    let mut params = Offer::Everything.params(run.version());
    params["protocolVersion"] = 99.into();
    run.call("initialize", params)
        .await
        .blame("init.version-fallback")
}
