//! Opening, listing and closing sessions, and their modes and options.

use acp_client::{ErrorKind, Limits, v1};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::script::{Stage, cancelled, kind, setup, stopped};

pub(crate) fn modes(current: &str) -> Value {
    let all = json!([{ "id": "edit", "name": "Edit" }, { "id": "read", "name": "Read only" }]);
    json!({ "currentModeId": current, "availableModes": all })
}

pub(crate) fn select(id: &str, current: &str, values: &[&str]) -> Value {
    let options: Vec<_> = values
        .iter()
        .map(|value| json!({ "value": value, "name": value }))
        .collect();
    json!({ "id": id, "name": id, "category": id, "type": "select", "currentValue": current, "options": options })
}

#[tokio::test(start_paused = true)]
async fn updates_that_beat_the_answer_are_held_and_delivered_in_order() {
    let mut stage = Stage::new(json!({})).await;
    let agent = stage.agent.clone();
    let opening = tokio::spawn(async move { agent.new_session(setup()).await });
    let request = stage.script.expect("session/new").await;
    stage.script.say("s", "one");
    stage.script.say("stranger", "two");
    let options = json!([select("model", "slow", &["slow"])]);
    stage.script.update(
        "s",
        json!({ "sessionUpdate": "config_option_update", "configOptions": options }),
    );
    stage.script.sync().await;
    assert!(stage.events.next().now_or_never().is_none());

    stage.script.reply(&request, json!({ "sessionId": "s" }));
    stage.script.say("s", "three");
    let seen = [
        "s: one",
        "stranger: two",
        "s: config_option_update",
        "s: three",
    ];
    assert_eq!(stage.seen(4).await, seen);
    assert_eq!(opening.await.unwrap().unwrap().config_options().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_hold_ends_at_either_limit_or_a_refusal_and_loses_nothing() {
    for (count, bytes, refuse) in [(2, 1 << 20, false), (100, 400, false), (100, 1 << 20, true)] {
        let mut limits = Limits::default();
        (limits.early_updates, limits.early_update_bytes) = (count, bytes);
        let mut stage = Stage::with(json!({}), |connector, _| connector.limits(limits)).await;
        let agent = stage.agent.clone();
        let opening = tokio::spawn(async move { agent.new_session(setup()).await });
        let request = stage.script.expect("session/new").await;
        for text in ["1", "2", "3", "4"] {
            stage.script.say("s", text);
        }
        if refuse {
            stage.script.fail(&request, -32603);
        }
        assert_eq!(stage.seen(4).await, ["s: 1", "s: 2", "s: 3", "s: 4"]);
        if !refuse {
            stage.script.reply(&request, json!({ "sessionId": "s" }));
        }
        assert_eq!(opening.await.unwrap().is_err(), refuse);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_whose_caller_has_gone_is_closed() {
    let mut stage = Stage::new(json!({ "sessionCapabilities": { "close": {} } })).await;
    assert!(stage.agent.new_session(setup()).now_or_never().is_none());
    let request = stage.script.expect("session/new").await;
    stage.script.expect("$/cancel_request").await;
    stage.script.reply(&request, json!({ "sessionId": "s" }));
    assert_eq!(
        stage.script.serve("session/close", json!({})).await["sessionId"],
        "s"
    );
    assert!(stage.agent.session(&"s".into()).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_setup_that_breaks_the_protocol_is_refused() {
    let capabilities =
        json!({ "sessionCapabilities": { "additionalDirectories": {}, "systemPrompt": {} } });
    let mut stage = Stage::new(capabilities).await;
    let system =
        |mode, content: Vec<&str>| setup().system_prompt(v1::SystemPrompt::new(mode, content));
    for (request, expected) in [
        (v1::NewSessionRequest::new("here"), ErrorKind::Misuse),
        (
            setup().additional_directories(["../more"]),
            ErrorKind::Misuse,
        ),
        (
            system(v1::SystemPromptMode::Append, vec![]),
            ErrorKind::Misuse,
        ),
        (
            system(v1::SystemPromptMode::Override, vec!["x"]),
            ErrorKind::Unsupported,
        ),
    ] {
        assert_eq!(kind(stage.agent.new_session(request).await), expected);
    }
    stage
        .open(
            v1::NewSessionRequest::new(r"C:\work"),
            json!({ "sessionId": "s" }),
        )
        .await;

    let again = stage
        .script
        .serve("session/new", json!({ "sessionId": "s" }));
    assert_eq!(
        kind(tokio::join!(stage.agent.new_session(setup()), again).0),
        ErrorKind::Decode
    );
}

#[tokio::test(start_paused = true)]
async fn mcp_servers_are_filtered_by_transport_and_the_caller_learns_which() {
    let mut stage = Stage::new(json!({ "mcpCapabilities": { "http": true } })).await;
    let request = setup().mcp_servers([
        v1::McpServer::from(v1::McpServerStdio::new("local", "/bin/server")),
        v1::McpServerSse::new("old", "https://example.com/sse").into(),
        v1::McpServerHttp::new("web", "https://example.com").into(),
    ]);
    let (session, params) = stage.open(request, json!({ "sessionId": "s" })).await;
    let sent: Vec<_> = params["mcpServers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|s| &s["name"])
        .collect();
    assert_eq!(sent, ["local", "web"]);
    let [skipped] = &session.skipped_mcp_servers()[..] else {
        panic!()
    };
    assert_eq!((&*skipped.name, &*skipped.transport), ("old", "sse"));
}

#[tokio::test(start_paused = true)]
async fn a_load_returns_after_its_replay_which_is_marked() {
    let mut stage = Stage::new(json!({ "loadSession": true })).await;
    let script = &mut stage.script;
    let play = async {
        let request = script.expect("session/load").await;
        script.say("s", "old");
        script.reply(&request, Value::Null);
        script.say("s", "new");
    };
    let (session, ()) = tokio::join!(
        stage
            .agent
            .load_session(v1::LoadSessionRequest::new("s", "/work")),
        play
    );
    assert!(session.unwrap().is_open());
    let seen = stage
        .seen(2)
        .now_or_never()
        .expect("the replay came before the return");
    assert_eq!(seen, ["s: old (replay)", "loadEnded"]);
    assert_eq!(stage.seen(1).await, ["s: new"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_load_leaves_nothing_behind_and_a_live_session_as_it_was() {
    let mut stage = Stage::new(json!({ "loadSession": true })).await;
    let (live, _) = stage
        .open(
            setup(),
            json!({ "sessionId": "live", "modes": modes("read") }),
        )
        .await;
    for id in ["gone", "live"] {
        let load = stage
            .agent
            .load_session(v1::LoadSessionRequest::new(id, "/other"));
        let (refused, ()) = tokio::join!(load, stage.script.refuse("session/load", -32002));
        assert_eq!(refused.unwrap_err().remote().unwrap().code().get(), -32002);
    }
    assert!(stage.agent.session(&"gone".into()).is_none());
    assert_eq!(live.modes().unwrap().current_mode_id, "read");
    assert_eq!(live.folders(), [std::path::Path::new("/work")]);
    let turn = live.prompt("hi");
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    turn.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_list_follows_its_cursors_but_not_in_circles_or_past_the_limit() {
    let mut limits = Limits::default();
    limits.listed_sessions = 2;
    let capabilities = json!({ "sessionCapabilities": { "list": {} } });
    let mut stage = Stage::with(capabilities, |connector, _| connector.limits(limits)).await;
    for (cursors, expected) in [
        (vec![json!("a"), Value::Null], Ok(2)),
        (vec![json!("a"), json!("a")], Err(ErrorKind::Decode)),
        (
            vec![json!("a"), json!("b"), json!("c")],
            Err(ErrorKind::TooLarge),
        ),
    ] {
        let play = async {
            let mut last = Value::Null;
            for cursor in cursors {
                let page =
                    json!({ "sessions": [{ "sessionId": "s", "cwd": "/" }], "nextCursor": cursor });
                assert_eq!(
                    stage.script.serve("session/list", page).await["cursor"],
                    last
                );
                last = cursor;
            }
        };
        let (listed, ()) = tokio::join!(stage.agent.list_sessions(Default::default()), play);
        assert_eq!(
            listed.map(|all| all.len()).map_err(|error| error.kind()),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn closing_cancels_the_turn_and_tolerates_an_agent_that_has_forgotten_the_session() {
    let mut stage = Stage::new(json!({ "sessionCapabilities": { "close": {} } })).await;
    let session = stage.session("s").await;
    let (running, waiting) = (session.prompt("a"), session.prompt("b"));
    let prompt = stage.script.expect("session/prompt").await;
    let play = async {
        stage.script.expect("session/cancel").await;
        stage.script.refuse("session/close", -32002).await;
    };
    tokio::join!(session.close(), play).0.unwrap();

    let late = stage.script.ask_permission("s");
    assert_eq!(stage.script.answer(&late).await, cancelled());
    stage.script.reply(&prompt, stopped("cancelled"));
    for turn in [running, waiting] {
        assert_eq!(turn.await.unwrap().stop_reason, v1::StopReason::Cancelled);
    }
    assert_eq!(kind(session.prompt("c").await), ErrorKind::Closed);
    session.close().await.unwrap();
    stage.script.sync().await;
}

#[tokio::test(start_paused = true)]
async fn a_session_ends_here_when_deleted_or_when_the_agent_cannot_close() {
    let mut stage = Stage::new(json!({ "sessionCapabilities": { "delete": {} } })).await;
    let (closed, deleted) = (stage.session("a").await, stage.session("b").await);
    closed.close().await.unwrap();
    let delete = stage.agent.delete_session("b");
    tokio::join!(delete, stage.script.serve("session/delete", json!({})))
        .0
        .unwrap();
    assert!(!closed.is_open() && !deleted.is_open());

    let again = stage.session("a").await;
    assert!(
        again.is_open() && !closed.is_open(),
        "an old handle is not the new session"
    );
}

#[tokio::test(start_paused = true)]
async fn modes_and_options_are_mirrored_in_wire_order_and_in_step() {
    let mut stage = Stage::new(json!({})).await;
    let options = |mode| {
        let slider = json!({ "id": "heat", "name": "Heat", "type": "slider" });
        json!([
            select("mode", mode, &["edit", "read"]),
            slider,
            select("model", "slow", &["slow", "fast"])
        ])
    };
    let answer =
        json!({ "sessionId": "s", "modes": modes("edit"), "configOptions": options("edit") });
    let (session, _) = stage.open(setup(), answer).await;
    let both = || {
        let option = session
            .config_option(v1::SessionConfigOptionCategory::Mode)
            .unwrap();
        let mode = session.modes().unwrap().current_mode_id;
        assert_eq!(option.current_value(), Some(mode.as_str().into()));
        mode
    };
    assert_eq!(session.config_options().len(), 2);
    assert_eq!(kind(session.set_mode("yolo").await), ErrorKind::Unsupported);
    assert_eq!(
        kind(session.set_config_option("model", "huge").await),
        ErrorKind::Unsupported
    );
    assert_eq!(
        kind(session.set_config_option("model", true).await),
        ErrorKind::Unsupported
    );

    let script = &mut stage.script;
    tokio::join!(
        session.set_mode("read"),
        script.serve("session/set_mode", json!({}))
    )
    .0
    .unwrap();
    assert_eq!(both(), "read");
    let refused = tokio::join!(
        session.set_mode("edit"),
        script.refuse("session/set_mode", -32603)
    );
    assert_eq!(
        (kind(refused.0), both()),
        (ErrorKind::Remote, "read".into())
    );

    let play = async {
        script
            .serve(
                "session/set_config_option",
                json!({ "configOptions": options("edit") }),
            )
            .await;
        script.update(
            "s",
            json!({ "sessionUpdate": "current_mode_update", "currentModeId": "read" }),
        );
        script.sync().await;
    };
    tokio::join!(session.set_config_option("mode", "edit"), play)
        .0
        .unwrap();
    assert_eq!(both(), "read", "the update came after the answer");
}
