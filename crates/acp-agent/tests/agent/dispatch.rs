//! Negotiation, routing, and the gate in front of the handlers.

use acp_agent::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::scripted::{Scripted, echo, on_prompt, tell};
use crate::wire::*;

#[tokio::test(start_paused = true)]
async fn a_prompt_streams_before_its_response() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    let (response, before) = wire.turn(&session, "a \"quoted\"\nline").await;
    let content = json!({"type": "text", "text": "a \"quoted\"\nline"});
    let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
    let params = json!({"sessionId": session, "update": update});
    assert_eq!(
        before,
        [json!({"jsonrpc": "2.0", "method": "session/update", "params": params})]
    );
    assert_eq!(response["result"], json!({"stopReason": "end_turn"}));
}

#[tokio::test(start_paused = true)]
async fn a_version_we_do_not_speak_is_answered_with_ours() {
    for offered in [0, 2, 99] {
        let mut wire = Wire::connect(echo().server());
        let result = wire
            .ok("initialize", json!({"protocolVersion": offered}))
            .await;
        assert_eq!(result["protocolVersion"], 1);
        // The client may come round to version 1, once.
        wire.ok("initialize", json!({"protocolVersion": 1})).await;
        assert_eq!(
            wire.code("initialize", json!({"protocolVersion": 1})).await,
            -32600
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_negotiation_leaves_the_connection_uninitialized() {
    let mut wire = Wire::connect(echo().server());
    assert_eq!(
        wire.code("initialize", json!({"protocolVersion": "one"}))
            .await,
        -32602
    );
    assert_eq!(wire.code("session/new", setup()).await, -32600);
    wire.send("initialize", json!({"protocolVersion": 1})).await;
    assert!(wire.new_session().await.is_string());
}

/// The paths of the capabilities that are on.
fn switched_on(value: &Value, path: &str) -> Vec<String> {
    let groups = [
        "",
        "/promptCapabilities",
        "/mcpCapabilities",
        "/sessionCapabilities",
        "/auth",
    ];
    match value {
        Value::Object(fields) if groups.contains(&path) || !fields.is_empty() => {
            let inner = |(key, value)| switched_on(value, &format!("{path}/{key}"));
            let mut on: Vec<_> = fields.iter().flat_map(inner).collect();
            on.sort();
            on
        }
        Value::Object(_) | Value::Bool(true) => vec![path.into()],
        _ => Vec::new(),
    }
}

#[tokio::test(start_paused = true)]
async fn each_registration_advertises_one_capability() {
    type Register = fn(Server<Scripted>) -> Server<Scripted>;
    let cases: [(Register, &[&str]); 10] = [
        (|server| server, &[]),
        (Server::accept_images, &["/promptCapabilities/image"]),
        (Server::accept_audio, &["/promptCapabilities/audio"]),
        (
            Server::accept_embedded_context,
            &["/promptCapabilities/embeddedContext"],
        ),
        (Server::accept_mcp_http, &["/mcpCapabilities/http"]),
        (Server::accept_mcp_sse, &["/mcpCapabilities/sse"]),
        (Server::close_session, &["/sessionCapabilities/close"]),
        (
            Server::accept_additional_directories,
            &["/sessionCapabilities/additionalDirectories"],
        ),
        (
            Server::accept_system_prompt,
            &["/sessionCapabilities/systemPrompt"],
        ),
        (
            Server::accept_system_prompt_override,
            &["/sessionCapabilities/systemPrompt/mode/override"],
        ),
    ];
    for (register, expected) in cases {
        let mut wire = Wire::connect(register(echo().server()));
        let result = wire.ok("initialize", json!({"protocolVersion": 1})).await;
        assert_eq!(switched_on(&result["agentCapabilities"], ""), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_that_was_not_registered_is_not_found() {
    let (mut wire, session) = Wire::open(echo().server()).await;
    let methods = "authenticate logout session/load session/resume session/list session/close \
                   session/delete session/update fs/read_text_file _mine";
    for method in methods.split(' ') {
        assert_eq!(
            wire.code(method, reopen(&session)).await,
            -32601,
            "{method}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_setup_is_refused_before_the_handler_runs() {
    let agent = echo().on_setup(|_| async { panic!("the handler ran") });
    let mut wire = Wire::initialized(agent.server().accept_system_prompt(), json!({})).await;
    let text = json!([{"type": "text", "text": "x"}]);
    let link = json!([{"type": "resource_link", "name": "x", "uri": "file:///x"}]);
    let remote =
        |kind| json!([{"type": kind, "name": "x", "url": "https://x.invalid", "headers": []}]);
    for (field, value) in [
        ("cwd", json!("relative")),
        ("additionalDirectories", json!([CWD])),
        ("mcpServers", remote("http")),
        ("mcpServers", remote("sse")),
        ("mcpServers", remote("_pigeon")),
        ("systemPrompt", json!({"mode": "override", "content": text})),
        ("systemPrompt", json!({"mode": "_odd", "content": text})),
        ("systemPrompt", json!({"mode": "append", "content": link})),
        ("systemPrompt", json!({"mode": "append", "content": []})),
    ] {
        let mut params = setup();
        params[field] = value;
        let (response, _) = wire.call("session/new", params).await;
        assert_eq!(response["error"]["code"], -32602, "{field}");
        assert!(
            response["error"]["message"]
                .as_str()
                .unwrap()
                .contains(field)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_advertised_content_reaches_a_prompt() {
    let (mut wire, session) = Wire::open(echo().server().accept_images()).await;
    for (block, code) in [
        (
            json!({"type": "resource_link", "name": "x", "uri": "file:///x"}),
            Value::Null,
        ),
        (
            json!({"type": "image", "data": "", "mimeType": "image/png"}),
            Value::Null,
        ),
        (
            json!({"type": "audio", "data": "", "mimeType": "audio/wav"}),
            json!(-32602),
        ),
        (
            json!({"type": "resource", "resource": {"uri": "x", "text": ""}}),
            json!(-32602),
        ),
        (json!({"type": "smell"}), json!(-32602)),
    ] {
        let params = json!({"sessionId": session, "prompt": [block]});
        assert_eq!(wire.code("session/prompt", params).await, code, "{block}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_session_is_named_in_the_error() {
    let (mut wire, _) = Wire::open(echo().server()).await;
    let (response, _) = wire.turn(&json!("nope"), "hi").await;
    assert_eq!(response["error"]["code"], -32002);
    assert_eq!(response["error"]["data"], json!({"sessionId": "nope"}));
}

#[tokio::test(start_paused = true)]
async fn a_slow_turn_delays_no_other_session() {
    let (mut wire, slow) = Wire::open(echo().server()).await;
    let quick = wire.new_session().await;
    let waiting = wire.start(&slow, "wait").await;
    let (response, before) = wire.turn(&quick, "hi").await;
    assert_eq!(stop(&response), "end_turn");
    assert!(before.iter().all(|message| message["id"] != waiting));
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Where {
    session_id: v1::SessionId,
}

impl Request for Where {
    const METHOD: &'static str = "_test/where";
    type Response = std::path::PathBuf;
}

#[derive(Serialize, Deserialize)]
struct Count {
    count: u32,
}

impl Notification for Count {
    const METHOD: &'static str = "_test/count";
}

#[async_trait]
impl Extension<Where> for Scripted {
    async fn handle(&self, cx: Context, request: Where) -> Result<std::path::PathBuf> {
        cx.state::<Self>(&request.session_id)?;
        Ok(cx.session(&request.session_id)?.cwd().into())
    }
}

#[async_trait]
impl ExtensionNotification<Count> for Scripted {
    async fn notified(&self, cx: Context, Count { count }: Count) -> Result<()> {
        cx.client().notify(Count { count: count + 1 }).await
    }
}

#[tokio::test(start_paused = true)]
async fn extensions_work_in_both_directions() {
    let agent = on_prompt(|turn, _| async move {
        let (client, id) = (turn.session().client(), turn.session().id());
        let standard = client.request(v1::ReadTextFileRequest::new(id, CWD)).await;
        tell(&turn, standard).await?;
        let session_id = id.clone();
        let place = client.request(Where { session_id }).await?;
        turn.say(place.to_string_lossy()).await
    });
    let server = agent.server().extension::<Where>();
    let (mut wire, session) = Wire::open(server.extension_notification::<Count>()).await;

    assert_eq!(wire.ok("_test/where", about(&session)).await, CWD);
    assert_eq!(
        wire.code("_test/where", about(&json!("nope"))).await,
        -32002
    );
    assert_eq!(wire.code("_test/where", json!({})).await, -32602);
    wire.notify("_test/count", json!({"count": "bad"})).await;
    wire.notify("_test/count", json!({"count": 1})).await;
    assert_eq!(wire.next().await["params"], json!({"count": 2}));

    let id = wire.start(&session, "").await;
    assert_eq!(said(&[wire.next().await]), "Misuse ");
    let request = wire.expect("_test/where").await;
    wire.answer(&request, json!("here")).await;
    assert_eq!(said(&wire.until(id).await.1), "here");
}

#[tokio::test(start_paused = true)]
async fn the_initialize_hook_reads_the_offer_and_adds_meta() {
    let server = echo().server().on_initialize(|handshake| {
        let terminal = handshake.client().capabilities().terminal;
        handshake.meta().insert("saw".into(), terminal.into());
        handshake.capabilities_meta().insert("x".into(), 1.into());
    });
    let params = json!({"protocolVersion": 1, "clientCapabilities": everything()});
    let result = Wire::connect(server).ok("initialize", params).await;
    assert_eq!(result["_meta"], json!({"saw": true}));
    assert_eq!(result["agentCapabilities"]["_meta"], json!({"x": 1}));
}

#[test]
fn handles_can_cross_threads() {
    fn check<T: Send + Sync + 'static>() {}
    check::<(Turn, Setup, Context, SessionHandle, ClientConnection, Error)>();
    check::<(
        ToolHandle,
        TerminalHandle,
        CompactionHandle,
        SubagentHandle,
        Server<Scripted>,
    )>();
}

#[test]
#[should_panic(expected = "is registered twice")]
fn an_extension_method_cannot_be_registered_twice() {
    drop(echo().server().extension::<Where>().extension::<Where>());
}

#[tokio::test(start_paused = true)]
async fn initialize_cannot_be_repeated_once_another_request_has_come() {
    let mut wire = Wire::connect(crate::scripted::echo().server());
    let offer = json!({"protocolVersion": 2, "clientCapabilities": everything()});
    wire.ok("initialize", offer.clone()).await;
    wire.ok("initialize", offer).await;
    wire.new_session().await;
    assert_eq!(
        wire.code("initialize", json!({"protocolVersion": 1})).await,
        -32600
    );
}
