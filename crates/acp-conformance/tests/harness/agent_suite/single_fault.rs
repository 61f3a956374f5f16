//! Faults that many probes run into, and that still break one rule in a whole run.

use std::time::Duration;

use acp_conformance::{AgentSuite, Outcome, Report};
use serde_json::{Value, json};

use super::shim::{self, Wire, broken, outcome, without_mcp};

const PROMPT: &str = "session/prompt";

/// The suite on an agent that has no tools, and whose busy turn sends ten chunks a second.
fn streaming(rewrite: impl FnMut(&mut Wire) + Send + 'static) -> AgentSuite {
    without_mcp(shim::suite(rewrite))
        .busy_prompt("/slow")
        .tool_prompt("/echo hello")
        .subagent_prompt("/echo hello")
        .quiet_period(Duration::from_millis(250))
}

async fn assert_breaks(suite: AgentSuite, rules: &[&str]) -> Report {
    let report = suite.run().await.unwrap();
    assert_eq!(broken(&report), rules, "{report}");
    report
}

fn cancel(session: &Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}})
}

/// Makes each busy turn end with `end_turn` after `chunks`, whatever the client says.
fn finish_after(w: &mut Wire, chunks: u64) {
    let session = w.at("/params/sessionId");
    let key = session.to_string();
    if w.calls(PROMPT) {
        w.memory[key] = w.mentions("/slow").then_some(0).into();
    } else if w.calls("session/cancel") {
        w.swallow();
    } else if w.at("/result/stopReason") == "cancelled" {
        w.set("/result/stopReason", "end_turn");
    } else if let Some(sent) = w.memory[&key].as_u64()
        && w.updates("agent_message_chunk")
    {
        w.memory[key] = (sent + 1).into();
        if sent + 1 == chunks {
            w.tell_agent(cancel(&session));
        }
    }
}

/// Keeps the client's lines from the agent until its busy turn of `chunks` has ended.
fn block_for(chunks: u64) -> impl FnMut(&mut Wire) {
    let mut unread: Option<Vec<Value>> = None;
    move |w| {
        if let Some(unread) = unread.as_mut().filter(|_| w.from_client) {
            return unread.push(w.swallow());
        }
        if w.calls(PROMPT) && w.mentions("/slow") {
            unread = Some(Vec::new());
        } else if w.answers(PROMPT) {
            for line in unread.take().into_iter().flatten() {
                w.tell_agent(line);
            }
        }
        finish_after(w, chunks);
    }
}

#[tokio::test(start_paused = true)]
async fn ignoring_a_cancel_fails_once_the_turn_is_too_long_for_a_race() {
    for chunks in [7, 30] {
        let suite = streaming(move |w| finish_after(w, chunks));
        assert_breaks(suite, &["cancel.stop-reason"]).await;
    }
    let report = assert_breaks(streaming(|w| finish_after(w, 4)), &[]).await;
    assert_eq!(
        outcome(&report, "cancel.stop-reason"),
        Outcome::NotExercised
    );
}

#[tokio::test(start_paused = true)]
async fn not_reading_during_a_turn_fails_once_the_turn_is_too_long_for_a_race() {
    assert_breaks(streaming(block_for(20)), &["rpc.duplex"]).await;
    let report = assert_breaks(streaming(block_for(3)), &[]).await;
    assert_eq!(outcome(&report, "rpc.duplex"), Outcome::NotExercised);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_hits_every_session_breaks_one_rule() {
    let suite = streaming(|w| {
        if w.calls(PROMPT) {
            w.memory = w.at("/params/sessionId");
        } else if w.calls("session/cancel") {
            w.tell_agent(cancel(&w.memory));
        }
    });
    assert_breaks(suite, &["cancel.own-session"]).await;
}

#[tokio::test(start_paused = true)]
async fn one_id_for_every_session_breaks_one_rule() {
    let suite = streaming(|w| {
        if w.returns("session/new") {
            w.kept = w.at("/result/sessionId");
        }
        let (newest, same) = (w.kept.to_string(), json!("same").to_string());
        let (old, new) = if w.from_client {
            (same, newest)
        } else {
            (newest, same)
        };
        if w.kept.is_string() {
            w.message = w.message.to_string().replace(&old, &new).parse().unwrap();
        }
    });
    let report = assert_breaks(suite, &["session.id-unique"]).await;
    assert_eq!(outcome(&report, "load.replay"), Outcome::Pass);
}

/// The first replay comes at the next round trip, and later ones during a `session/resume`.
#[tokio::test(start_paused = true)]
async fn a_replay_behind_the_response_breaks_one_rule() {
    let (mut is_loading, mut is_first, mut replay) = (false, true, Vec::new());
    let suite = streaming(move |w| {
        if w.calls("initialize") {
            replay.clear();
        } else if w.calls("session/load") || w.answers("session/load") {
            is_loading = w.from_client;
        } else if is_loading && w.calls("session/update") {
            replay.push(w.swallow());
        } else if w.calls("session/resume") || is_first && w.calls("_acp-conformance/ping") {
            is_first &= replay.is_empty();
            for update in replay.drain(..) {
                w.say(update);
            }
        }
    });
    assert_breaks(suite, &["load.replay-first"]).await;
}

#[tokio::test]
async fn a_session_id_of_the_wrong_type_is_not_called_missing() {
    let suite = shim::suite(|w| w.set("/result/sessionId", 7));
    let report = assert_breaks(suite, &["shape.result"]).await;
    assert_eq!(
        report.doubts(),
        ["`session/new` got a result whose `sessionId` is not a string"]
    );
}
