//! Agents that are correct, however odd, fail nothing.

use std::time::Duration;

use acp_conformance::{AgentSuite, MockAgent, Outcome, Report, Verdict};
use serde_json::{Value, json};

use super::shim::{self, Wire, broken, outcome, update, without_mcp};

async fn assert_sound(suite: AgentSuite) -> Report {
    let report = suite.strict(true).run().await.unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
    report
}

#[tokio::test]
async fn the_mock_agent_is_conformant_in_process() {
    let state = tempfile::tempdir().unwrap();
    let folder = state.path().to_owned();
    let suite =
        AgentSuite::in_process(move |transport| MockAgent::new().state(&folder).serve(transport));
    assert_sound(shim::with_mock_prompts(suite)).await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_agent_fails_nothing() {
    let slow = |wire: &mut Wire| {
        if !wire.from_client && !wire.request.is_null() {
            wire.delay(Duration::from_secs(2));
        }
    };
    assert_sound(without_mcp(shim::suite(slow))).await;
}

#[tokio::test]
async fn string_ids_and_updates_between_turns_fail_nothing() {
    assert_sound(shim::suite(|wire| {
        let is_agents_request = !wire.from_client && wire.message.get("method").is_some();
        if is_agents_request {
            for pointer in ["/id", "/params/requestId"] {
                wire.set(pointer, format!("id {}", wire.at(pointer)));
            }
        } else if let Some(id) = wire
            .at("/id")
            .as_str()
            .and_then(|id| id.strip_prefix("id "))
        {
            wire.set("/id", id.parse::<Value>().unwrap());
        }
        if wire.returns("session/prompt") {
            let title = json!({"sessionUpdate": "session_info_update", "title": "Later"});
            wire.say(update(&wire.request["params"]["sessionId"], title));
        }
    }))
    .await;
}

#[tokio::test]
async fn an_agent_that_ignores_cancel_request_fails_nothing() {
    let deaf = |wire: &mut Wire| {
        if wire.calls("$/cancel_request") {
            wire.swallow();
        }
    };
    let report = assert_sound(shim::suite(deaf).only("cancelreq.*")).await;
    assert_eq!(outcome(&report, "cancelreq.answered"), Outcome::Pass);
}

#[tokio::test]
async fn a_terse_minimal_agent_without_tools_fails_nothing_and_passes_only_what_it_showed() {
    let suite = shim::suite(|wire| {
        let optional = [
            "load",
            "resume",
            "list",
            "close",
            "delete",
            "set_mode",
            "set_config_option",
        ];
        if wire.calls("logout")
            || optional
                .iter()
                .any(|name| wire.calls(&format!("session/{name}")))
        {
            wire.refuse(-32601);
        } else if wire.returns("initialize") {
            wire.set(
                "/result/agentCapabilities",
                json!({"mcpCapabilities": {"http": true}}),
            );
        } else if wire.returns("session/new") {
            wire.set(
                "/result",
                json!({"sessionId": wire.at("/result/sessionId")}),
            );
        } else if wire.calls("session/update") {
            wire.swallow();
        }
        if wire.at("/params/prompt/0/text").is_string() {
            wire.set("/params/prompt/0/text", "/echo hello");
        }
    });
    let report = assert_sound(suite).await;
    for rule in [
        "cancel.stop-reason",
        "perm.honoured",
        "rpc.duplex",
        "elicit.any-outcome",
        "sub.cancel-confirmed",
    ] {
        assert_eq!(outcome(&report, rule), Outcome::NotExercised, "{rule}");
    }
    for rule in ["load.works", "mode.set-works", "prompt.image"] {
        assert_eq!(outcome(&report, rule), Outcome::NotApplicable, "{rule}");
    }
    assert_eq!(outcome(&report, "error.unadvertised-method"), Outcome::Pass);
}

#[tokio::test]
async fn a_model_that_goes_down_is_no_fault_of_the_agent() {
    let mut turns = 0;
    let suite = shim::suite(move |wire| {
        turns += usize::from(wire.calls("session/prompt"));
        if wire.calls("session/prompt") && turns > 1 {
            wire.refuse(429);
        }
    });
    let report = suite
        .only("prompt.next-turn")
        .only("prompt.text")
        .run()
        .await
        .unwrap();
    assert_eq!(broken(&report), [""; 0], "{report}");
    assert_eq!(outcome(&report, "prompt.next-turn"), Outcome::NotExercised);
}

#[tokio::test]
async fn sessions_that_do_not_outlive_the_process_only_warn() {
    let suite = AgentSuite::in_process(|transport| MockAgent::new().serve(transport));
    let report = shim::with_mock_prompts(suite)
        .only("load.*")
        .run()
        .await
        .unwrap();
    assert_eq!(report.verdict(), Verdict::Conformant, "{report}");
    assert_eq!(outcome(&report, "load.works"), Outcome::Warn);
    assert_eq!(outcome(&report, "load.replay"), Outcome::Pass);
}
