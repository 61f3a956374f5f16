//! The same agent, to a client of version 2.

use acp_agent::{Agent, Error, FileStore, Limits, Server, v1};
use serde_json::{Value, json};

use crate::options::offer;
use crate::own_turns::{handing_out, start};
use crate::scripted::on_prompt;
use crate::sharing::{Stage, act, pick, story};
use crate::wire::*;

fn hello(version: u16) -> Value {
    json!({"protocolVersion": version, "info": {"name": "test", "version": "1"}})
}

async fn connect(server: Server<impl Agent>) -> Wire {
    let mut wire = Wire::connect(server.unstable_v2());
    assert_eq!(wire.ok("initialize", hello(2)).await["protocolVersion"], 2);
    wire
}

async fn open(server: Server<impl Agent>) -> (Wire, Value) {
    let mut wire = connect(server).await;
    let session = wire.new_session().await;
    (wire, session)
}

fn replaying(session: &Value) -> Value {
    json!({"sessionId": session, "cwd": CWD, "replayFrom": {"type": "start"}})
}

fn keyed(session: &Value, text: &str, key: impl Into<Value>) -> Value {
    let mut params = prompt(session, text);
    params["idempotencyKey"] = key.into();
    params
}

#[tokio::test(start_paused = true)]
async fn version_2_is_agreed_only_when_both_sides_ask_for_it() {
    let server = on_prompt(act).server().accept_images();
    assert_eq!(
        Wire::connect(server.clone())
            .ok("initialize", hello(2))
            .await["protocolVersion"],
        1
    );

    let mut wire = Wire::connect(server.unstable_v2());
    let (refusal, _) = wire.call("initialize", hello(0)).await;
    assert_eq!(
        refusal["error"]["data"],
        json!({"requested": 0, "supported": [1, 2]})
    );
    assert_eq!(
        wire.code("initialize", json!({"protocolVersion": 2})).await,
        -32602
    );
    assert_eq!(wire.ok("initialize", hello(1)).await["protocolVersion"], 1);
    let result = wire.ok("initialize", json!({"protocolVersion": 99})).await;
    let session = json!({"prompt": {"image": {}}, "mcp": {"stdio": {}}});
    assert_eq!(
        (&result["capabilities"], &result["info"]["name"]),
        (&json!({"session": session}), &json!("test"))
    );
    wire.new_session().await;
    assert_eq!(wire.code("initialize", hello(2)).await, -32600);
}

#[tokio::test(start_paused = true)]
async fn the_stricter_refusals_hold() {
    let (mut wire, session) = open(on_prompt(act).on_setup(offer).server().accept_mcp_sse()).await;
    let stdio = |command| json!({"type": "stdio", "name": "a", "command": command});
    let with = |servers| json!({"cwd": CWD, "mcpServers": servers});
    let set = json!({"sessionId": session, "configId": "mode", "type": "_own", "value": "read"});
    for (method, params, code) in [
        ("session/load", reopen(&session), -32601),
        (
            "session/new",
            with(json!([{"type": {}, "name": "a", "command": in_cwd("a")}])),
            -32602,
        ),
        ("session/set_mode", about(&session), -32601),
        ("auth/logout", json!({}), -32601),
        (
            "session/prompt",
            json!({"sessionId": session, "prompt": []}),
            -32602,
        ),
        ("session/prompt", keyed(&session, "hi", ""), -32602),
        ("session/prompt", keyed(&session, "hi", 7), -32602),
        ("session/set_config_option", set, -32602),
        ("session/new", with(json!([stdio(json!("npx"))])), -32602),
        (
            "session/new",
            with(json!([stdio(in_cwd("a")), stdio(in_cwd("b"))])),
            -32602,
        ),
        (
            "session/new",
            with(json!([{"type": "sse", "name": "a", "url": "https://a"}])),
            -32602,
        ),
        (
            "session/resume",
            json!({"sessionId": session, "cwd": CWD, "replayFrom": {"type": "_x"}}),
            -32602,
        ),
        ("session/resume", replaying(&json!("nobody")), -32002),
    ] {
        assert_eq!(
            wire.code(method, params.clone()).await,
            code,
            "{method} {params}"
        );
    }
    wire.write(json!({"id": null, "method": "session/list", "params": {}}))
        .await;
    assert_eq!(wire.next().await["error"]["code"], -32600);
}

#[tokio::test(start_paused = true)]
async fn work_is_echoed_and_bracketed_and_a_dismissal_is_a_rejection() {
    let (mut wire, session) = open(on_prompt(act).server()).await;
    let (response, echo) = wire.turn(&session, "a b ask read").await;
    assert_eq!(
        each(&echo, "/messageId"),
        [&response["result"]["messageId"]]
    );
    let mut seen = wire.rest().await;
    let question = seen.pop().unwrap();
    assert_eq!(
        story(&seen),
        ["running", "a", "b", "pending", "requires_action"]
    );
    assert_eq!(question["params"]["title"], "Deploy");

    wire.answer(&question, json!({"outcome": {"outcome": "cancelled"}}))
        .await;
    let rest = wire.rest().await;
    let mut outline = story(&rest);
    outline.retain(|line| line != "tool_call_update");
    assert_eq!(
        outline,
        [
            "running",
            "failed",
            "Rejected",
            "Unsupported",
            "idle end_turn"
        ]
    );
    let ids = [each(&seen, "/messageId"), each(&rest, "/messageId")].concat();
    assert!(
        ids[0] == ids[1] && ids[1] != ids[2] && ids[2] == ids[3],
        "{ids:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_withdraws_questions_and_refuses_held_prompts() {
    let (mut wire, session) = open(on_prompt(act).server()).await;
    wire.turn(&session, "ask").await;
    wire.rest().await;
    wire.send("session/prompt", keyed(&session, "held", "k"))
        .await;
    wire.cancel(&session).await;
    let seen = wire.rest().await;
    assert_eq!(
        story(&seen),
        [
            "$/cancel_request",
            "running",
            "failed",
            "idle cancelled",
            "response"
        ]
    );
    assert_eq!(seen[4]["error"]["code"], -32800);
    wire.ok("session/prompt", keyed(&session, "held", "k"))
        .await;
    assert_eq!(said(&wire.rest().await), "held");
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_an_idle_state_and_shapes_are_rewritten() {
    let agent = on_prompt(|turn, _| async move {
        let command = v1::AvailableCommand::new("plan", "Plans");
        turn.update(v1::AvailableCommandsUpdate::new([command]))
            .await?;
        turn.session().set_mode("read").await?;
        let diff = v1::Diff::new("a", "one\ntwo\rmore").old_text("one\n");
        turn.update(
            v1::ToolCall::new("edit", "Edit")
                .content([diff])
                .raw_input(Value::Null),
        )
        .await?;
        Err(Error::failed("Out of quota"))
    });
    let (mut wire, session) = open(agent.on_setup(offer).server()).await;
    wire.turn(&session, "go").await;
    let seen = wire.rest().await;
    let [_, commands, options, call, idle] = updates(&seen)[..] else {
        panic!("{seen:?}");
    };
    assert_eq!(commands["availableCommands"][0]["type"], "command");
    assert_eq!(options["configOptions"][0]["configId"], "mode");
    assert_eq!(call.get("rawInput"), None);
    assert_eq!(call["content"][0]["changes"][0]["operation"], "modify");
    let patch = call["content"][0]["patch"]["text"].as_str().unwrap();
    assert!(
        patch.ends_with("@@ -1 +1,2 @@\n one\n+two\rmore\n\\ No newline at end of file\n"),
        "{patch}"
    );
    assert_eq!(
        (&idle["stopReason"], &idle["error"]["message"]),
        (&json!("error"), &json!("Out of quota"))
    );
}

#[tokio::test(start_paused = true)]
async fn keys_and_ids_outlast_a_restart_and_either_version_loads_the_session() {
    let folder = tempfile::TempDir::new().unwrap();
    let restart = || {
        on_prompt(act)
            .server()
            .store(FileStore::open(folder.path()).unwrap())
    };
    let (mut old, session) = Wire::open(restart()).await;
    old.turn(&session, "one").await;
    old.hang_up().await;

    let mut wire = connect(restart()).await;
    let (_, first_replay) = wire.call("session/resume", replaying(&session)).await;
    let first = wire
        .send("session/prompt", keyed(&session, "nap two", "k"))
        .await;
    let retry = wire
        .send("session/prompt", keyed(&session, "nap two", "k"))
        .await;
    let (inserted, echo) = wire.until(first).await;
    assert_eq!(wire.until(retry).await.0["result"], inserted["result"]);
    let live = [first_replay, echo, wire.rest().await].concat();
    wire.hang_up().await;

    let mut wire = connect(restart()).await;
    let (_, replay) = wire.call("session/resume", replaying(&session)).await;
    let turns = [
        "user_message",
        "> one",
        "agent_message",
        "one",
        "user_message",
        "> nap two",
        "agent_message",
        "two",
    ];
    assert_eq!(
        story(&replay),
        [&turns[..], &["replay_complete", "idle"]].concat()
    );
    let (mut then, mut now) = (each(&live, "/messageId"), each(&replay, "/messageId"));
    then.dedup();
    now.dedup();
    assert_eq!(then, now);
    assert_eq!(
        wire.ok("session/prompt", keyed(&session, "nap two", "k"))
            .await,
        inserted["result"]
    );
    assert_eq!(wire.rest().await, [Value::Null; 0]);
    wire.hang_up().await;

    let mut old = Wire::initialized(restart(), json!({})).await;
    assert_eq!(
        story(&old.call("session/load", reopen(&session)).await.1),
        ["> one", "one", "> nap two", "two"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_agent_with_no_store_still_serves_the_baseline_and_brackets_its_own_turns() {
    let (agent, mut handles) = handing_out();
    let (mut wire, session) = open(agent.server()).await;
    assert_eq!(
        wire.ok("session/list", json!({})).await["sessions"][0]["sessionId"],
        session
    );
    start(&handles.recv().await.unwrap(), "built wait");
    assert_eq!(story(&wire.rest().await), ["running", "built"]);
    assert_eq!(
        story(&wire.call("session/resume", replaying(&session)).await.1),
        ["replay_complete", "running"]
    );
    assert_eq!(
        story(&wire.call("session/close", about(&session)).await.1),
        ["idle cancelled"]
    );
    assert_eq!(
        wire.code("session/resume", replaying(&session)).await,
        -32002
    );
}

#[tokio::test(start_paused = true)]
async fn a_viewer_of_each_version_shares_one_live_session() {
    let stage = Stage::of(on_prompt(act), Limits::default());
    let (mut editor, session) = stage.open().await;
    let prompt = editor.start(&session, "ask").await;
    editor.expect("session/request_permission").await;
    let mut phone = connect(stage.server.clone()).await;
    let (_, replay) = phone.call("session/resume", replaying(&session)).await;
    assert_eq!(
        story(&replay),
        [
            "user_message",
            "> ask",
            "pending",
            "replay_complete",
            "requires_action"
        ]
    );
    let question = phone.expect("session/request_permission").await;
    phone.answer(&question, pick("allow")).await;
    assert_eq!(said(&editor.until(prompt).await.1), "Ok ");
    assert_eq!(
        story(&phone.rest().await),
        ["running", "in_progress", "Ok", "completed", "idle end_turn"]
    );

    phone.turn(&session, "hi").await;
    assert_eq!(
        story(&editor.rest().await),
        ["started", "> hi", "hi", "ended end_turn"]
    );
}
