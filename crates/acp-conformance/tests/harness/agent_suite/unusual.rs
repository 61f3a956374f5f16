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
    let report = suite.run().await.unwrap();
    assert_eq!(
        (report.verdict(), broken(&report)),
        (Verdict::Conformant, vec![]),
        "{report}"
    );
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

#[tokio::test(start_paused = true)]
async fn a_quota_that_runs_out_at_a_cancel_is_no_fault_of_the_agent() {
    // From the first prompt that a cancel follows at once, either that one fails or all do.
    for lasts in [false, true] {
        let mut is_over = false;
        let suite = shim::suite(move |w| {
            if w.from_client && !w.calls("session/cancel") {
                w.memory["fresh"] = w.calls("session/prompt").into();
            } else if w.calls("session/cancel") && w.memory["fresh"] == true && w.kept.is_null() {
                (w.kept, is_over) = (true.into(), true);
            }
            if is_over && w.answers("session/prompt") {
                is_over = lasts;
                w.refuse(-32603);
            }
        });
        let report = suite.only("cancel.not-an-error").run().await.unwrap();
        assert_eq!(broken(&report), [""; 0], "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_serves_one_request_at_a_time_but_sees_a_cancel_only_warns() {
    let mut waiting: Option<Vec<Value>> = None;
    let suite = shim::suite(move |w| {
        let is_request =
            w.from_client && w.message.get("method").is_some() && w.message.get("id").is_some();
        if let Some(waiting) = waiting.as_mut().filter(|_| is_request) {
            waiting.push(w.swallow());
        } else if w.calls("session/prompt") {
            waiting = Some(Vec::new());
        } else if w.answers("session/prompt") {
            let mut queued = waiting.take().into_iter().flatten();
            while let Some(request) = queued.next() {
                let is_prompt = request["method"] == "session/prompt";
                w.tell_agent(request);
                if is_prompt {
                    waiting = Some(queued.by_ref().collect());
                }
            }
        }
    });
    let report = without_mcp(suite).run().await.unwrap();
    assert_eq!(
        (report.verdict(), broken(&report)),
        (Verdict::Conformant, vec!["rpc.duplex"]),
        "{report}"
    );
    assert_eq!(outcome(&report, "cancel.stop-reason"), Outcome::Pass);
}

#[tokio::test(start_paused = true)]
async fn an_agent_whose_tool_calls_outlive_their_turns_is_conformant() {
    let suite = shim::suite(|w| {
        // Each busy turn ends the call that the session's last plain turn began.
        if w.calls("session/prompt")
            && w.mentions("/echo")
            && w.at("/params/sessionId") == w.memory["session"]
        {
            let id = format!("background-{}-{}", w.restarts, w.at("/id"));
            w.memory["call"] = id.clone().into();
            let call = json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": "Build", "status": "in_progress"});
            w.say(update(&w.at("/params/sessionId"), call));
        } else if w.at("/result/stopReason") == "cancelled" {
            let session = w.request["params"]["sessionId"].clone();
            if session == w.memory["session"] && w.memory["call"].is_string() {
                let end = json!({"sessionUpdate": "tool_call_update", "toolCallId": w.memory["call"], "status": "completed"});
                w.say(update(&session, end));
            }
            w.memory = json!({"session": session});
        }
    });
    let report = suite.only("cancel.updates-first").run().await.unwrap();
    assert_eq!(
        outcome(&report, "cancel.updates-first"),
        Outcome::Pass,
        "{report}"
    );
}

#[tokio::test]
async fn the_mcp_server_answers_a_chunked_request() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (sender, mut answers) = tokio::sync::mpsc::unbounded_channel();
    let suite = shim::suite(move |w| {
        let url = w.at("/params/mcpServers/0/url");
        let Some(host) = url
            .as_str()
            .and_then(|url| url.strip_prefix("http://")?.strip_suffix("/http"))
        else {
            return;
        };
        let (host, sender) = (host.to_owned(), sender.clone());
        tokio::spawn(async move {
            let body = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}"#;
            let head = format!(
                "POST /http HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nTransfer-Encoding: chunked"
            );
            let request = format!("{head}\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
            let (mut stream, mut answer) =
                (tokio::net::TcpStream::connect(host).await?, String::new());
            stream.write_all(request.as_bytes()).await?;
            stream.read_to_string(&mut answer).await?;
            std::io::Result::Ok(sender.send(answer))
        });
    });
    suite.only("mcp.headers-origin").run().await.unwrap();
    let answer = answers.recv().await.unwrap();
    assert!(
        answer.starts_with("HTTP/1.1 200") && answer.contains("serverInfo"),
        "{answer}"
    );
}
