//! The suite in version 2, on the model agent.

use acp_conformance::{ErrorKind, Level, Outcome, Rule, Side, Verdict};
use serde_json::{Value, json};

use super::{
    mutations::{Mutation, NEW, PERMISSION, PROMPT, SET, approve},
    shim::{self, Wire, broken, outcome, update},
};

const RESUME: &str = "session/resume";

#[rustfmt::skip]
pub(super) const MUTATIONS: &[Mutation] = &[
    ("init.version-echo", |w| w.returns("initialize") && offered(w) == 2, |w| w.set("/result/protocolVersion", 1)),
    ("init.version-fallback", |w| w.returns("initialize") && offered(w) == 99, |w| w.set("/result/protocolVersion", 1)),
    ("init.version-fallback", |w| w.calls("initialize") && offered(w) == 1, |w| w.set("/params", json!({"protocolVersion": 2, "info": {"name": "n", "version": "1"}}))),
    ("init.version-unsupported", |w| w.at("/error/code") == -32022, |w| w.refuse(-32602)),
    ("init.version-malformed", |w| w.calls("initialize") && offered(w) == 1.5, |w| w.set("/params/protocolVersion", 2)),
    ("init.newer-params", |w| w.calls("initialize") && w.at("/params/info").is_string(), |w| w.refuse(-32602)),
    ("init.repeat", |w| w.returns("initialize"), |w| if std::mem::replace(&mut w.memory, true.into()) == true { w.refuse(-32600) }),
    ("rpc.duplex", |w| w.calls(PERMISSION) || w.memory == "asking", crash_while_asking),
    ("auth.logout-works", |w| w.calls("auth/logout"), |w| w.reply(json!({}))),
    ("resume.works", |w| w.returns(RESUME) && w.request["params"]["replayFrom"].is_null(), |w| w.refuse(-32603)),
    ("replay.history", |w| w.restarts > 0 && w.updates("user_message") && w.mentions("Reference") && w.at("/params/update/content/1").is_object(), |w| drop(w.swallow())),
    ("replay.user-ids", |w| w.calls(RESUME) || w.answers(RESUME) || w.updates("user_message"), rename_replayed_messages),
    ("prompt.inserted", |w| w.returns(PROMPT) || w.at("/params/update/state") == "idle", answer_when_the_work_ends),
    ("prompt.while-busy", |w| w.calls(PROMPT) || w.updates("state_update"), refuse_while_busy),
    ("key.retry", |w| w.calls(PROMPT) && key(w).len() == 16, |w| w.set("/params/idempotencyKey", Value::Null)),
    ("key.lasting", |w| w.calls(PROMPT) && key(w).len() == 16, |w| w.set("/params/idempotencyKey", format!("{}{}", key(w), w.restarts))),
    ("cancel.held", |w| w.at("/error/code") == -32800 && w.mentions("idempotencyKey"), |w| w.refuse(-32603)),
    ("cancel.withdraws", |w| w.calls("session/cancel") || w.calls("session/close") || !w.from_client && w.calls("$/cancel_request"), withdraw_only_on_close),
    ("cancel.stop-reason", |w| w.restarts > 0 && w.at("/params/update/stopReason") == "cancelled" && w.kept.is_null(), |w| { w.kept = true.into(); w.set("/params/update/stopReason", "end_turn") }),
    ("cancelreq.answered", |w| w.calls("$/cancel_request") || w.answers(PROMPT), super::mutations::fail_a_withdrawn_prompt),
    
    ("item.cancel-confirmed", |w| w.calls("tool_call/cancel") && w.mentions("watch-"), |w| w.reply(json!({}))),
    ("perm.honoured", |w| w.at("/result/outcome/outcome") == "cancelled", grant),
    ("perm.unknown-not-approval", |w| w.at("/result/outcome/outcome") == "_deferred", grant),
    ("perm.unknown-not-approval", |w| w.at("/error/code") == 4711, grant),
    ("perm.unknown-not-approval", |w| w.at("/result/outcome/optionId") == "never-offered", approve),
    ("config.default", |w| w.returns(NEW) || w.calls(SET) || w.calls(PROMPT), need_an_option_set),
    ("sub.cancel-confirmed", |w| w.mentions("child") && w.mentions("\"stopReason\":\"cancelled\""), |w| { w.set("/params/update/stopReason", "end_turn"); w.set("/params/update/state/stopReason", "end_turn") }),
    ("sub.cancel-contained", |w| w.updates("subagent_update") || w.calls("session/cancel"), cancel_a_sibling_too),
    ("sub.replay-faithful", |w| w.restarts == 1 && (w.updates("session_message") || w.updates("replay_complete")), replay_the_task_last),
    ("sub.replay-no-requests", |w| w.calls(PERMISSION) || w.returns(RESUME), ask_again_on_resume),
];

fn offered(w: &Wire) -> Value {
    let request = if w.from_client {
        &w.message
    } else {
        &w.request
    };
    request["params"]["protocolVersion"].clone()
}

fn key(w: &Wire) -> String {
    w.at("/params/idempotencyKey")
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

fn crash_while_asking(w: &mut Wire) {
    if !w.mentions("child") {
        super::mutations::crash_while_asking(w);
    }
}

fn withdraw_only_on_close(w: &mut Wire) {
    if w.from_client {
        w.memory = w.calls("session/cancel").into();
    } else if w.memory == true {
        w.swallow();
    }
}

fn grant(w: &mut Wire) {
    w.message = json!({"jsonrpc": "2.0", "id": w.at("/id"), "result": {"outcome": {"outcome": "selected", "optionId": "allow_once"}}});
}

fn rename_replayed_messages(w: &mut Wire) {
    if !w.updates("user_message") {
        w.memory = w.from_client.into();
    } else if w.memory == true {
        w.set(
            "/params/update/messageId",
            format!("stored {}", w.at("/params/update/messageId")),
        );
    }
}

fn answer_when_the_work_ends(w: &mut Wire) {
    if !w.returns(PROMPT) {
        let session = w.at("/params/sessionId").to_string();
        let result = w.memory[session].take();
        w.say(result);
    } else if w.mentions("/wait") {
        let session = w.request["params"]["sessionId"].to_string();
        w.memory[session] = w.swallow();
    }
}

fn refuse_while_busy(w: &mut Wire) {
    let session = w.at("/params/sessionId").to_string();
    if !w.calls(PROMPT) {
        w.memory[session] = (w.at("/params/update/state") != "idle").into();
    } else if w.memory[session] == true && w.restarts > 0 {
        w.refuse(-32600);
    }
}

fn need_an_option_set(w: &mut Wire) {
    if w.calls(SET) {
        w.memory = "set".into();
    } else if w.returns(NEW) {
        w.set("/result/configOptions/1/currentValue", json!(null));
        w.message["result"]["configOptions"][1]["type"] = "_lazy".into();
    } else if w.memory != "set" {
        w.refuse(-32603);
    }
}

fn cancel_a_sibling_too(w: &mut Wire) {
    if w.at("/params/update/capabilities/cancel").is_object() {
        w.memory = w.at("/params/update/sessionId");
    } else if w.calls("session/cancel") && w.mentions("child") {
        w.tell_agent(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": w.memory}}));
    }
}

fn replay_the_task_last(w: &mut Wire) {
    let session = w.at("/params/sessionId").to_string();
    if w.updates("session_message") {
        w.memory[session] = w.swallow();
    } else {
        let (task, marker) = (w.memory[session].take(), w.swallow());
        w.say(task);
        w.say(marker);
    }
}

fn ask_again_on_resume(w: &mut Wire) {
    let resumed = w.request["params"]["sessionId"]
        .as_str()
        .unwrap_or("none")
        .to_owned();
    if w.calls(PERMISSION) && w.mentions("child") {
        w.kept = w.message.clone();
    } else if w.restarts == 1 && w.kept.to_string().contains(&resumed) {
        w.say(w.kept.clone());
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_is_conformant_and_exercises_what_the_mock_cannot() {
    let report = shim::suite_v2(|_| {}).run().await.unwrap();
    // It starts no MCP server.
    assert_eq!(broken(&report), ["mcp.connects"], "{report}");
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
    for rule in [
        "background.finalized",
        "cancel.held",
        "cancel.spares-background",
        "cancel.stop-reason",
        "cancel.withdraws",
        "close.background",
        "close.cancels",
        "delete.active",
        "item.cancel-confirmed",
        "key.lasting",
        "prompt.while-busy",
        "replay.history",
        "session.baseline",
        "sub.cancel-contained",
    ] {
        assert_eq!(
            outcome(&report, rule),
            Outcome::Pass,
            "{:?}",
            report.rule(rule)
        );
    }
    let json: Value = report.to_json().parse().unwrap();
    assert!(
        json.to_string().contains("\"preview\":true") && report.to_string().contains("preview"),
        "{report}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_behind_the_idle_and_an_unknown_state_fail_nothing() {
    let suite = shim::suite_v2(|w| {
        if w.returns(PROMPT) && w.mentions("/echo") && !w.mentions("Reference") {
            w.memory = w.swallow();
        } else if w.at("/params/update/state") == "idle" {
            let result = w.memory.take();
            w.say(result);
            if w.at("/params/update/stopReason").is_null() {
                w.set("/params/update/state", "unknown");
            }
        } else if w.at("/params/update/state") == "running"
            && w.at("/params/update/background").is_array()
        {
            w.say(update(&w.at("/params/sessionId"), w.at("/params/update")));
        }
    });
    let report = suite.run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
}

/// Silence is measured by the clock on the wall, so time is not paused.
#[tokio::test]
async fn work_that_falls_silent_without_an_idle_fails() {
    let suite = shim::suite_v2(|w| {
        if w.at("/params/update/state") == "idle" {
            w.swallow();
        }
    });
    let suite = suite.turn_timeout(std::time::Duration::from_secs(2));
    let report = suite.only("state.idle").run().await.unwrap();
    assert_eq!(broken(&report), ["state.idle"], "{report}");
}

#[tokio::test]
async fn an_agent_that_answers_1_gets_one_clear_message() {
    let report = shim::suite(|_| {}).protocol(2).run().await.unwrap();
    assert_eq!(
        (report.verdict(), broken(&report)),
        (Verdict::Inconclusive, vec![]),
        "{report}"
    );
    assert!(
        report.doubts()[0].contains("without `--protocol 2`"),
        "{report}"
    );
    let error = shim::suite(|_| {}).protocol(3).run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
}

#[test]
fn nine_in_ten_observable_rules_for_agents_are_checked() {
    let rules = Rule::of_protocol(2).iter();
    let observable: Vec<_> = rules
        .filter(|rule| rule.binds(Side::Agent) && rule.is_observable())
        .collect();
    let unchecked = observable
        .iter()
        .filter(|rule| !rule.is_checked(Side::Agent));
    assert!(unchecked.clone().count() * 10 <= observable.len());
    for rule in unchecked {
        assert!(
            rule.why_unchecked(Side::Agent).is_some(),
            "{} has no reason",
            rule.id()
        );
    }
    let unique = Rule::of_protocol(2)
        .iter()
        .find(|rule| rule.id() == "rpc.id-unique")
        .unwrap();
    assert_eq!(
        (unique.level(), Rule::find(unique.id()).unwrap().level()),
        (Level::Must, Level::Should)
    );
}
