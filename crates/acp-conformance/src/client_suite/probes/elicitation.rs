//! Asking the user for input, by form and by URL.

use serde_json::{Value, json};

use super::permission::refused;
use crate::client_suite::persona::Persona;
use crate::client_suite::run::Run;
use crate::client_suite::suite::{Attempt, Suite};
use crate::client_suite::trial::Trial;

pub(super) const METHOD: &str = "elicitation/create";

const EACH_SCOPE: &str = "each advertised mode, for a session and for a request";
const TWICE: &str = "a second completion";

/// A form that can be accepted as it stands, since each field has a default.
pub(super) fn form() -> Value {
    let properties = json!({
        "name": {"type": "string", "default": "test"},
        "colour": {"type": "string", "enum": ["red", "green"], "default": "red"},
        "count": {"type": "integer", "minimum": 1, "maximum": 9, "default": 3},
        "sure": {"type": "boolean", "default": true},
    });
    form_with(properties, "name")
}

fn form_with(properties: Value, required: &str) -> Value {
    let schema = json!({"type": "object", "properties": properties, "required": [required]});
    json!({"mode": "form", "message": "A test of forms.", "requestedSchema": schema})
}

fn link(run: &Run) -> Value {
    let id = format!("{} is/opaque?é", run.lines.len());
    json!({"mode": "url", "message": "A test of links.", "elicitationId": id, "url": run.board.url("consent")})
}

/// The monitor checks accepted content against the form.
pub(super) async fn served(suite: &mut Suite) -> Attempt {
    suite.requires("elicit.served", &[EACH_SCOPE]);
    let run = suite.start(Persona::default()).await?;
    let prompt = run.prompt.as_ref().and_then(|prompt| prompt.id().cloned());
    for scoped_to_request in [false, true] {
        for (capability, mut params) in
            [("elicitation.form", form()), ("elicitation.url", link(run))]
        {
            if scoped_to_request {
                params["requestId"] = json!(prompt);
            }
            if run.offers(capability) {
                let reply = run.call("elicit.served", METHOD, params).await?;
                run.judge("elicit.served", &reply, refused(&reply));
            }
        }
    }
    run.ledger.tried("elicit.served", EACH_SCOPE);
    Ok(())
}

/// The monitor judges the code.
pub(super) async fn unadvertised_mode(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let params = match (
        run.offers("elicitation.form"),
        run.offers("elicitation.url"),
    ) {
        (false, _) => form(),
        (_, false) => link(run),
        _ => json!({"mode": "_acp-conformance", "message": "A test of modes."}),
    };
    run.call("elicit.bad-mode", METHOD, params).await.map(drop)
}

pub(super) async fn unknown_variants(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    // It has all that either known mode needs, so only its tag says that it is neither.
    let mut disguised = link(run);
    disguised["mode"] = "_acp-conformance".into();
    disguised["requestedSchema"] = form()["requestedSchema"].take();
    let mut requests = vec![("mode", disguised, "name")];
    if run.offers("elicitation.form") {
        requests.push((
            "field type",
            form_with(json!({"shade": {"type": "_acp-conformance"}}), "shade"),
            "shade",
        ));
    }
    for (variant, params, field) in requests {
        let reply = run.call("ext.unknown-variant", METHOD, params).await?;
        let filled =
            reply.result()["action"] == "accept" && !reply.result()["content"][field].is_null();
        if filled || run.board.was_fetched() {
            // The monitor may have blamed the answer for its code, which is the lesser fault.
            let message = format!("the client took an unfamiliar {variant} for one that it knows");
            run.ledger.fail(
                "ext.unknown-variant",
                Run::finding(message, [&reply.request, &reply.answer]),
            );
            return Ok(());
        }
    }
    run.ledger.pass("ext.unknown-variant");
    Ok(())
}

pub(super) async fn no_prefetch(suite: &mut Suite) -> Attempt {
    let run = suite.start(Persona::default()).await?;
    let reply = run.call("elicit.served", METHOD, link(run)).await?;
    run.finish().await;
    let fetched = run.board.was_fetched();
    if reply.is_error() && !fetched {
        return Err(reply.refusal().into());
    }
    if fetched && reply.result()["action"] == "accept" {
        return Err(
            "the client agreed on its user's behalf, so it was free to open the URL".into(),
        );
    }
    run.judge(
        "elicit.no-prefetch",
        &reply,
        fetched
            .then(|| reply.finding("the client fetched the URL, though nobody agreed to open it")),
    );
    Ok(())
}

pub(super) async fn completions(suite: &mut Suite) -> Attempt {
    const RULE: &str = "elicit.complete-unknown";
    const COMPLETE: &str = "elicitation/complete";
    let stray = Trial::new("the completion of an elicitation that it never got")
        .notify(COMPLETE, json!({"elicitationId": "never-sent"}));
    if let Some(fault) = stray.run(suite).await? {
        suite.current().settle(RULE, Some(fault));
        return Ok(());
    }

    suite.requires(RULE, &[TWICE]);
    let run = suite.start(Persona::default()).await?;
    let reply = run.call("elicit.served", METHOD, link(run)).await?;
    if reply.is_error() {
        return Err(reply.refusal().into());
    }
    let params = json!({"elicitationId": reply.request.params()["elicitationId"]});
    let first = run.notify(COMPLETE, params.clone())?;
    // A client may give up its turn once it has declined.
    if run.fence().await?.is_err() || run.has_cancelled() {
        return Err("the client did not go on after the first completion".into());
    }
    let stimulus = [run.notify(COMPLETE, params)?, first];
    let mishap = if reply.result()["action"] == "accept" {
        run.mishap(&stimulus).await?
    } else {
        // To have declined may be reason enough for another exit status.
        run.ledger.partly(
            RULE,
            "an accepted elicitation",
            "the client declines to open a URL",
        );
        match run.fence().await? {
            Ok(_) => None,
            Err(stop) => Some(run.fate(stop).await),
        }
    };
    let message =
        |mishap| format!("after a second completion of one elicitation, the client {mishap}");
    run.ledger.tried(RULE, TWICE);
    run.settle(
        RULE,
        mishap.map(|mishap| Run::finding(message(mishap), &stimulus)),
    );
    Ok(())
}
