//! `initialize`, what each side advertises, sign-in and extensions.

use std::time::Duration;

use acp_client::{Capability, Connector, ErrorKind, Limits, Notification, Request, RpcError, v1};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::script::{Script, Stage, info, kind, setup, stopped};

async fn connect(answer: Value) -> (acp_client::Result<acp_client::AgentConnection>, Script) {
    let (mut script, transport) = Script::pair();
    let connector = Connector::new(info(), acp_client::events().0);
    let (agent, _) = tokio::join!(
        connector.connect(transport),
        script.serve("initialize", answer)
    );
    (agent, script)
}

#[test]
fn handles_and_their_calls_can_move_between_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    fn sent(_: impl Send) {}
    shared::<(Connector, acp_client::AgentConnection, acp_client::Session)>();
    shared::<(
        acp_client::Context,
        acp_client::Error,
        acp_client::Answers,
        acp_client::Events,
    )>();
    let _ = |connector: Connector, session: acp_client::Session| {
        let agent = session.agent();
        sent(connector.spawn(acp_client::AgentEntry::new("agent")));
        sent((
            agent.new_session(setup()),
            agent.authenticate("a"),
            agent.logout(),
            agent.close(),
        ));
        sent((
            agent.load_session(v1::LoadSessionRequest::new("s", "/")),
            agent.delete_session("s"),
        ));
        sent((
            agent.list_sessions(Default::default()),
            agent.request(Ping { n: 0 }),
        ));
        sent((
            agent.notify(Ping { n: 0 }),
            session.prompt("hi"),
            session.close(),
        ));
        sent((session.set_mode("m"), session.set_config_option("o", true)));
    };
}

#[tokio::test(start_paused = true)]
async fn a_bare_client_advertises_nothing_and_serves_nothing() {
    let mut stage = Stage::new(json!({})).await;
    let nothing: v1::ClientCapabilities =
        serde_json::from_value(stage.offer["clientCapabilities"].clone()).unwrap();
    assert_eq!(nothing, v1::ClientCapabilities::new());
    assert_eq!(stage.offer["protocolVersion"], 1);
    assert_eq!(stage.offer["clientInfo"]["name"], "test");

    stage.session("s").await;
    for method in [
        "fs/read_text_file",
        "terminal/create",
        "elicitation/create",
        "session/new",
    ] {
        assert_eq!(
            stage.script.call(method, json!({ "sessionId": "s" })).await,
            -32601
        );
    }
}

#[tokio::test(start_paused = true)]
async fn capabilities_come_from_registration() {
    let stage = Stage::with(json!({}), |connector, events| {
        let connector = connector.notices().compaction().boolean_options();
        let connector = connector
            .plan_updates()
            .subagents()
            .form_elicitation(events);
        connector.terminal_auth(|_| async { unreachable!() })
    })
    .await;
    let offered = &stage.offer["clientCapabilities"];
    let session = json!({ "notices": {}, "compaction": {}, "configOptions": { "boolean": {} } });
    assert_eq!(offered["session"], session);
    assert_eq!(offered["elicitation"], json!({ "form": {} }));
    assert_eq!(
        (&offered["plan"], &offered["subagents"]),
        (&json!({}), &json!({}))
    );
    assert_ne!(
        offered["auth"]["terminal"], true,
        "there is no command to run again"
    );
}

#[tokio::test(start_paused = true)]
async fn another_version_is_told_whatever_its_shape_and_the_client_hangs_up() {
    let (agent, mut script) = connect(json!({ "protocolVersion": 2, "authMethods": 7 })).await;
    let error = agent.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::VersionMismatch);
    assert!(error.to_string().contains("version 2"), "{error}");
    assert_eq!(script.read().await, None);

    assert_eq!(kind(connect(json!("hello")).await.0), ErrorKind::Decode);
}

#[tokio::test(start_paused = true)]
async fn only_initialize_times_out_unless_a_timeout_is_set() {
    let (_silent, transport) = Script::pair();
    let connector = Connector::new(info(), acp_client::events().0);
    assert_eq!(kind(connector.connect(transport).await), ErrorKind::Timeout);

    let stage = Stage::new(json!({})).await;
    let day = Duration::from_secs(86_400);
    assert!(
        tokio::time::timeout(day, stage.agent.new_session(setup()))
            .await
            .is_err()
    );

    let mut limits = Limits::default();
    limits.request_timeout = Some(Duration::from_secs(5));
    let stage = Stage::with(json!({}), |connector, _| connector.limits(limits)).await;
    assert_eq!(
        kind(stage.agent.new_session(setup()).await),
        ErrorKind::Timeout
    );
}

#[tokio::test(start_paused = true)]
async fn what_the_agent_did_not_advertise_never_reaches_the_wire() {
    let mut stage = Stage::new(json!({ "loadSession": "yes" })).await;
    let session = stage.session("s").await;
    let agent = &stage.agent;
    let system = v1::SystemPrompt::new(v1::SystemPromptMode::Append, ["Be brief."]);
    let image = v1::ContentBlock::from(v1::ImageContent::new("AA==", "image/png"));
    let kinds = [
        kind(
            agent
                .load_session(v1::LoadSessionRequest::new("x", "/work"))
                .await,
        ),
        kind(
            agent
                .resume_session(v1::ResumeSessionRequest::new("x", "/work"))
                .await,
        ),
        kind(agent.list_sessions(Default::default()).await),
        kind(agent.delete_session("x").await),
        kind(agent.logout().await),
        kind(agent.authenticate("unlisted").await),
        kind(
            agent
                .new_session(setup().additional_directories(["/more"]))
                .await,
        ),
        kind(agent.new_session(setup().system_prompt(system)).await),
        kind(session.prompt(image.clone()).await),
        kind(session.prompt(image).detach()),
        kind(session.set_mode("plan").await),
        kind(session.set_config_option("model", "fast").await),
    ];
    assert_eq!(kinds, [ErrorKind::Unsupported; 12]);
    assert!(!agent.supports(Capability::LoadSession));
    stage.script.sync().await;
}

#[tokio::test(start_paused = true)]
async fn a_sign_in_is_asked_for_at_a_new_session_or_a_prompt_with_the_ways_to_do_it() {
    let methods = json!([{ "id": "key", "name": "API key" }]);
    let (agent, mut script) =
        connect(json!({ "protocolVersion": 1, "authMethods": methods })).await;
    let agent = agent.unwrap();
    let (refused, ()) = tokio::join!(
        agent.new_session(setup()),
        script.refuse("session/new", -32000)
    );
    let error = refused.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AuthRequired);
    assert_eq!(error.auth_methods()[0].id(), "key");
    assert!(error.to_string().contains("API key"), "{error}");
    let (signed_in, params) = tokio::join!(
        agent.authenticate("key"),
        script.serve("authenticate", Value::Null)
    );
    signed_in.unwrap();
    assert_eq!(params, json!({ "methodId": "key" }));

    let mut stage = Stage::new(json!({})).await;
    let turn = stage.session("s").await.prompt("hi");
    stage.script.refuse("session/prompt", -32000).await;
    let error = turn.await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AuthRequired);
    assert!(error.to_string().contains("its own login"), "{error}");
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Ping {
    n: u32,
}

impl Request for Ping {
    const METHOD: &'static str = "_test/ping";
    type Response = Self;
}

impl Notification for Ping {
    const METHOD: &'static str = "_test/pinged";
}

#[tokio::test(start_paused = true)]
async fn extensions_are_typed_in_both_directions() {
    let (heard, mut hearing) = tokio::sync::mpsc::unbounded_channel();
    let mut stage = Stage::with(json!({}), |connector, _| {
        connector
            .extension(|_, ping: Ping| async move { Ok::<_, RpcError>(Ping { n: ping.n + 1 }) })
            .extension_notification(move |_, ping: Ping| {
                heard.send(ping).unwrap();
                async {}
            })
    })
    .await;
    let Stage { agent, script, .. } = &mut stage;
    assert_eq!(
        script.call("_test/ping", json!({ "n": 1 })).await,
        json!({ "n": 2 })
    );
    assert_eq!(script.call("_test/ping", json!({ "n": "x" })).await, -32602);
    script.notify("_test/pinged", json!({ "n": 3 }));
    assert_eq!(hearing.recv().await, Some(Ping { n: 3 }));

    let (pong, _) = tokio::join!(
        agent.request(Ping { n: 4 }),
        script.serve("_test/ping", json!({ "n": 5 }))
    );
    assert_eq!(pong.unwrap(), Ping { n: 5 });
    agent.notify(Ping { n: 6 }).await.unwrap();
    assert_eq!(script.expect("_test/pinged").await["params"]["n"], 6);

    assert_eq!(kind(agent.request(setup()).await), ErrorKind::Misuse);
    assert_eq!(
        kind(agent.notify(v1::CancelNotification::new("s")).await),
        ErrorKind::Misuse
    );
}

#[tokio::test(start_paused = true)]
async fn meta_goes_with_the_calls_of_the_handle_that_has_it() {
    let mut stage = Stage::new(json!({})).await;
    let (session, _) = stage
        .open(setup(), json!({ "sessionId": "s", "_meta": { "a": 1 } }))
        .await;
    assert_eq!(
        session.setup_response().unwrap().meta.as_ref().unwrap()["a"],
        1
    );

    let traced = session.with_meta(v1::Meta::from_iter([("trace".into(), json!(7))]));
    let (first, second) = (traced.prompt("a"), session.prompt("b"));
    assert_eq!(
        stage
            .script
            .serve("session/prompt", stopped("end_turn"))
            .await["_meta"]["trace"],
        7
    );
    assert_eq!(
        stage
            .script
            .serve("session/prompt", stopped("end_turn"))
            .await
            .get("_meta"),
        None
    );
    tokio::try_join!(first, second).unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_agent_is_kept_by_any_handle_and_ended_by_the_last() {
    let mut stage = Stage::new(json!({})).await;
    let session = stage.session("s").await;
    let Stage {
        agent,
        mut script,
        mut events,
        ..
    } = stage;
    drop(agent);
    script.sync().await;
    drop(session);
    assert_eq!(script.read().await, None);
    assert!(matches!(
        events.next().await,
        Some(acp_client::Event::Disconnected { .. })
    ));
    assert!(crate::script::soon(events.next()).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn closing_ends_every_call_and_restarts_nothing() {
    let mut stage = Stage::new(json!({ "loadSession": true })).await;
    let session = stage.session("s").await;
    let (running, waiting) = (session.prompt("a"), session.prompt("b"));
    stage.agent.close().await;
    assert_eq!(
        [kind(running.await), kind(waiting.await)],
        [ErrorKind::Closed; 2]
    );
    assert_eq!(kind(session.prompt("c").await), ErrorKind::Closed);
    assert_eq!(
        kind(stage.agent.new_session(setup()).await),
        ErrorKind::Closed
    );
    assert!(stage.dialled.try_recv().is_err());
}
