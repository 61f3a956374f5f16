//! What an agent has to put up with from a client that is newer than itself.

use serde_json::{Value, json};

use super::{Needs, Probe};
use crate::agent_suite::{
    halt::{Blame, Step},
    link::is_response,
    run::Run,
    session::unknown_id,
};

pub(super) static NOTIFICATIONS: Probe = Probe {
    name: "unknown and malformed notifications",
    needs: Needs::Everything,
    rules: &["ext.ignore-notifications", "rpc.notification-silent"],
    prompts: |_| 0,
    run: |run| Box::pin(notifications(run)),
};

pub(super) static META: Probe = Probe {
    name: "arbitrary _meta",
    needs: Needs::Everything,
    rules: &["ext.meta-opaque"],
    prompts: |_| 0,
    run: |run| {
        let meta =
            json!({"example.com/nested": {"list": [1, null, {"é": true}]}, "": null, "cwd": 7});
        Box::pin(tolerates(
            run,
            "ext.meta-opaque",
            json!({"_meta": meta}),
            "with unfamiliar `_meta`",
        ))
    },
};

pub(super) static UNKNOWN_FIELDS: Probe = Probe {
    name: "unknown fields",
    needs: Needs::Everything,
    rules: &["shape.unknown-fields"],
    prompts: |_| 0,
    run: |run| {
        let extra = json!({"fieldOfALaterVersion": {"enabled": true}});
        Box::pin(tolerates(
            run,
            "shape.unknown-fields",
            extra,
            "with an unknown field",
        ))
    },
};

pub(super) static LENIENT_READING: Probe =
    Probe {
        name: "bad values in lenient fields",
        needs: Needs::Everything,
        rules: &["shape.lenient-read"],
        prompts: |_| 0,
        run: |run| {
            let (extra, what) = run.version().pick(
            (
                json!({"_meta": 42, "mcpServers": null}),
                "with a number for `_meta` and null for `mcpServers`, which both read as empty,",
            ),
            (json!({"_meta": 42}), "with a number for `_meta`, which reads as empty,"),
        );
            Box::pin(tolerates(run, "shape.lenient-read", extra, what))
        },
    };

async fn notifications(run: &mut Run) -> Step {
    const RULE: &str = "ext.ignore-notifications";
    let unknown = run
        .link()
        .notify("_acp-conformance/unknown", json!({"note": "ignore this"}));
    let fence = run.settle().await.blame(RULE).after(&unknown)?;
    // A response to it is the monitor's to report, under `rpc.notification-silent`.
    if !run
        .link()
        .since(&unknown)
        .iter()
        .any(|line| is_response(line) && line.frame.is_blamed())
    {
        run.pass(RULE, &fence.response);
    }

    // No rule says that an agent survives these two, only that it does not answer them.
    let malformed = run
        .link()
        .notify("session/cancel", json!({"sessionId": 42}));
    run.link()
        .notify("session/cancel", json!({"sessionId": unknown_id()}));
    run.settle()
        .await
        .blame_nobody()
        .after(&malformed)
        .map(drop)
}

async fn tolerates(run: &mut Run, rule: &'static str, extra: Value, what: &str) -> Step {
    let setup = run.set_up(extra).await.blame(rule)?;
    run.expect_success(rule, &setup, &format!("`session/new` {what}"));
    run.dismiss_made(&setup).await
}
