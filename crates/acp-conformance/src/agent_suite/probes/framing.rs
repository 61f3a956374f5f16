//! Lines and JSON-RPC envelopes.

use serde_json::json;

use super::{Needs, Probe};
use crate::agent_suite::{
    halt::{Blame, Step, skip},
    judge::finding,
    link::is_response,
    run::{PING, Run},
};
use crate::live::Line;

pub(super) static IDS: Probe = Probe {
    name: "request ids of each kind",
    needs: Needs::Everything,
    rules: &[],
    prompts: |_| 0,
    run: |run| Box::pin(ids(run)),
};

pub(super) static NOT_JSON: Probe = Probe {
    name: "a line that is not JSON",
    needs: Needs::Everything,
    rules: &["error.parse", "rpc.null-id-error"],
    prompts: |_| 0,
    run: |run| {
        Box::pin(unreadable(
            run,
            "error.parse",
            r#"{"jsonrpc": "2.0", "method": "#,
            -32700,
        ))
    },
};

pub(super) static NOT_A_MESSAGE: Probe = Probe {
    name: "JSON that is no message",
    needs: Needs::Everything,
    rules: &["error.invalid-request", "rpc.null-id-error"],
    prompts: |_| 0,
    run: |run| {
        let line = r#"{"jsonrpc": "2.0", "method": 1, "params": "bar"}"#;
        Box::pin(unreadable(run, "error.invalid-request", line, -32600))
    },
};

pub(super) static LONG_LINE: Probe = Probe {
    name: "a line of 300 kB",
    needs: Needs::Everything,
    rules: &[],
    prompts: |_| 0,
    run: |run| Box::pin(long_line(run)),
};

pub(super) static BATCH: Probe = Probe {
    name: "a batch",
    needs: Needs::Everything,
    rules: &["error.batch"],
    prompts: |_| 0,
    run: |run| Box::pin(batch(run)),
};

async fn batch(run: &mut Run) -> Step {
    const RULE: &str = "error.batch";
    let entries = ["first of a batch", "second of a batch"]
        .map(|id| json!({"jsonrpc": "2.0", "id": id, "method": PING}));
    let sent = run.link().send(&json!(entries));
    run.settle().await.blame(RULE).after(&sent)?;
    let is_reply = |line: &&Line| {
        line.message.is_array() || (is_response(line) && !line.message["id"].is_number())
    };
    let replies: Vec<_> = run
        .link()
        .since(&sent)
        .iter()
        .filter(is_reply)
        .cloned()
        .collect();
    match &replies[..] {
        [only] if only.error_code() == Some(-32600) && only.message["id"].is_null() => {
            run.pass(RULE, only)
        }
        _ => {
            let finding = finding(
                "a batch is not refused as a whole",
                replies.iter().chain([&sent]),
            );
            run.ledger
                .fail(RULE, finding.expected("one error -32600 with id null"));
        }
    }
    Ok(())
}

/// The requests go out together, so that one read holds several lines.
async fn ids(run: &mut Run) -> Step {
    if !run.answers_ping {
        return skip("the agent does not answer unknown methods");
    }
    // The last is the largest integer that JavaScript keeps exactly.
    let ids = [
        json!("9000"),
        json!("é \"😀\"\n"),
        json!(0),
        json!(-7),
        json!((1_u64 << 53) - 1),
    ];
    let requests = ids.map(|id| {
        run.link()
            .send(&json!({"jsonrpc": "2.0", "id": id, "method": PING, "params": {}}))
    });
    for request in &requests {
        run.answer(request).await?;
    }
    Ok(())
}

/// The monitor judges the error's code and id. What is left is silence, and survival.
async fn unreadable(run: &mut Run, rule: &'static str, text: &str, code: i64) -> Step {
    let sent = run.link().send_raw(text.as_bytes());
    let fence = run.sync().await.blame(rule).after(&sent)?;

    let patience = run.settings.patience();
    let is_reply = |line: &_| is_response(line) && !line.answers(&fence.request);
    if run.link().find(&sent, patience, is_reply).await.is_err() {
        run.sync().await.blame(rule).after(&sent)?;
        let finding = finding("the agent read this line and did not answer it", [&sent]);
        run.ledger
            .fail(rule, finding.expected(format!("error {code} with id null")));
    }
    Ok(())
}

/// Longer than a pipe's buffer, so that reads end in the middle of a character. The specification
/// sets no size, so an agent that fails here gets a note and breaks no rule.
async fn long_line(run: &mut Run) -> Step {
    if !run.answers_ping {
        return skip("the agent does not answer unknown methods");
    }
    let request = run
        .link()
        .request(PING, json!({"text": "€".repeat(100_000)}));
    let limit = run.settings.patience();
    run.answer_within(&request, limit)
        .await
        .blame_nobody()
        .map(drop)
}
