//! The stream of events, and the questions that are answered through it.

use std::pin::Pin;

use acp_agent::{Agent, Server, Setup, Turn};
use acp_client::{Client, Connector, Context, ErrorKind, Event, EventSender};
use acp_client::{RpcError, Transport, async_trait, v1};
use futures_channel::mpsc;
use serde_json::{Value, json};

use crate::script::{Script, Stage, cancelled, info, kind, setup, stopped};

/// Asks to run a tool, and then counts as far as the prompt says.
struct Counter;

#[async_trait]
impl Agent for Counter {
    type Session = ();

    async fn new_session(&self, _: Setup, _: v1::NewSessionRequest) -> acp_agent::Result<()> {
        Ok(())
    }

    async fn prompt(
        &self,
        (): &(),
        turn: Turn,
        request: v1::PromptRequest,
    ) -> acp_agent::Result<v1::PromptResponse> {
        let mut tool = turn.tool_call(v1::ToolCall::new("count", "Count")).await?;
        let _approval = tool.ask().await?;
        for number in 0..request.text().parse().unwrap() {
            turn.say(format!("{number} ")).await?;
        }
        tool.complete().await?;
        Ok(v1::PromptResponse::end_turn())
    }
}

/// As in a Tauri app: the agent is behind a pair of string channels, and the view sees only JSON.
#[tokio::test(flavor = "multi_thread")]
async fn a_web_view_drives_an_agent_over_string_channels() {
    let (to_agent, agent_input) = mpsc::channel::<String>(4);
    let (agent_output, from_agent) = mpsc::channel::<String>(4);
    let served = tokio::spawn(
        Server::new(info(), Counter).serve(Transport::lines(agent_input, agent_output)),
    );
    let (client, mut events) = acp_client::events();
    let connector = Connector::new(info(), client);
    let agent = connector
        .connect(Transport::lines(from_agent, to_agent))
        .await
        .unwrap();
    let here = v1::NewSessionRequest::new(std::env::temp_dir());
    let session = agent.new_session(here).await.unwrap();
    session.prompt("5000").detach().unwrap();

    let mut text = String::new();
    loop {
        let event = serde_json::to_value(events.next().await.unwrap()).unwrap();
        serde_json::from_value::<Event>(event.clone()).unwrap();
        match event["type"].as_str().unwrap() {
            "update" => text.extend(event["notification"]["update"]["content"]["text"].as_str()),
            "permissionRequested" => {
                let options = event["request"]["options"].as_array().unwrap();
                let allow = options
                    .iter()
                    .find(|option| option["kind"] == "allow_once")
                    .unwrap();
                let id = serde_json::from_value(event["id"].clone()).unwrap();
                events
                    .answers()
                    .select(id, allow["optionId"].as_str().unwrap())
                    .unwrap();
            }
            _ => {
                let result = json!({ "Ok": { "stopReason": "end_turn" } });
                assert_eq!(
                    event,
                    json!({ "type": "turnEnded", "sessionId": session.id(), "result": result })
                );
                break;
            }
        }
    }
    assert_eq!(
        text,
        (0..5000)
            .map(|number| format!("{number} "))
            .collect::<String>()
    );
    agent.close().await;
    served.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_wrong_answer_leaves_the_question_open_and_the_agent_can_take_it_back() {
    let mut stage = Stage::new(json!({})).await;
    stage.session("s").await;
    let asked = stage.script.ask_permission("s");
    let (question, answers) = (stage.question().await, stage.events.answers());
    assert_eq!(kind(answers.select(question, "made-up")), ErrorKind::Misuse);
    let accept = v1::CreateElicitationResponse::accept();
    assert_eq!(
        kind(answers.answer_elicitation(question, accept)),
        ErrorKind::Misuse
    );

    stage
        .script
        .notify("$/cancel_request", json!({ "requestId": asked }));
    assert_eq!(stage.script.answer(&asked).await, -32800);
    assert!(matches!(stage.event().await, Event::Withdrawn { id, .. } if id == question));

    stage.script.ask_permission("a session that nobody opened");
    stage.question().await;
    assert_eq!(stage.crash().await, ["withdrawn", "disconnected"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_full_stream_rejects_once_and_hangs_nothing() {
    let mut stage = Stage::new(json!({})).await;
    let turn = stage.session("s").await.prompt("hi");
    let prompt = stage.script.expect("session/prompt").await;
    let open = stage.script.ask_permission("s");
    stage.question().await;
    (0..100).for_each(|_| stage.script.say("s", &"x".repeat(10_000)));
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let Stage {
        events, mut script, ..
    } = stage;
    drop(events);

    assert_eq!(script.answer(&open).await["outcome"]["optionId"], "cancel");
    let later = script.ask_permission("s");
    assert_eq!(script.answer(&later).await["outcome"]["optionId"], "cancel");
    let only_yes = json!([{ "optionId": "yes", "name": "Allow", "kind": "allow_always" }]);
    let params =
        json!({ "sessionId": "s", "toolCall": { "toolCallId": "t" }, "options": only_yes });
    assert_eq!(
        script.call("session/request_permission", params).await,
        cancelled()
    );
    script.reply(&prompt, stopped("end_turn"));
    turn.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn waiting_behind_a_full_stream_that_nobody_polls_fails_and_loses_nothing() {
    // With the first count the answer is read and stuck; with the second it is not even read.
    for count in [30, 300] {
        for method in ["session/prompt", "session/load"] {
            let mut stage = Stage::new(json!({ "loadSession": true })).await;
            let session = stage.session("s").await;
            let script = &mut stage.script;
            let wait = async {
                let load = v1::LoadSessionRequest::new("s", "/work");
                match method {
                    "session/prompt" => kind(session.prompt("hi").await),
                    _ => kind(session.agent().load_session(load).await),
                }
            };
            let play = async {
                let request = script.expect(method).await;
                (0..count).for_each(|_| script.say("s", &"x".repeat(10_000)));
                script.reply(&request, stopped("end_turn"));
            };
            assert_eq!(tokio::join!(wait, play).0, ErrorKind::Overloaded);
            let seen = stage.seen(count + 1).await;
            assert!(
                ["end_turn", "loadEnded"].contains(&&*seen[count]),
                "{}",
                seen[count]
            );

            let turn = session.prompt("again");
            while let Some(request) = stage.script.read().await {
                if request["method"] == "session/prompt" {
                    stage.script.reply(&request, stopped("end_turn"));
                    break;
                }
            }
            turn.await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn short_chunks_that_are_large_once_decoded_fill_the_stream_however_alike_they_are() {
    let mut stage = Stage::new(json!({})).await;
    let turn = stage.session("s").await.prompt("hi");
    let prompt = stage.script.expect("session/prompt").await;
    let chunk = json!({
        "sessionUpdate": "agent_message_chunk",
        "content": { "type": "text", "text": "x" },
        "_meta": { "maps": vec![json!({ "": 0 }); 40] },
    });
    (0..20).for_each(|_| stage.script.update("s", chunk.clone()));
    stage.script.reply(&prompt, stopped("end_turn"));
    assert_eq!(kind(turn.await), ErrorKind::Overloaded);
}

/// Passes updates straight to the stream, and is slow with other events.
struct SlowWithEvents(EventSender);

#[async_trait]
impl Client for SlowWithEvents {
    fn session_update<'a: 'future, 'future>(
        &'a self,
        cx: Context,
        update: v1::SessionNotification,
    ) -> Pin<Box<dyn Future<Output = ()> + Send + 'future>> {
        self.0.session_update(cx, update)
    }

    async fn request_permission(
        &self,
        cx: Context,
        request: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        self.0.request_permission(cx, request).await
    }

    async fn event(&self, cx: Context, event: Event) {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        self.0.event(cx, event).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_does_not_overtake_the_start_of_its_turn() {
    let (mut script, transport) = Script::pair();
    let (sender, mut events) = acp_client::events();
    let connector = Connector::new(info(), SlowWithEvents(sender)).report_as("agent");
    let (agent, _) = tokio::join!(connector.connect(transport), script.initialize(json!({})));
    let agent = agent.unwrap();
    let opened = script.serve("session/new", json!({ "sessionId": "s" }));
    let (session, _) = tokio::join!(agent.new_session(setup()), opened);
    let session = session.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    while events.try_next().is_some() {}

    let _turn = session.prompt("hi");
    script.expect("session/prompt").await;
    script.say("s", "hello");
    let mut before = Vec::new();
    loop {
        match events.next().await.unwrap() {
            Event::Update { .. } => break,
            other => before.push(other),
        }
    }
    assert!(matches!(before.last(), Some(Event::TurnStarted { .. })));
}

fn form() -> Value {
    let properties = json!({
        "name": { "type": "string", "maxLength": 3 },
        "age": { "type": "integer", "minimum": 0 },
        "tags": { "type": "array", "items": { "type": "string", "enum": ["a"] } },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["name"] });
    json!({ "mode": "form", "sessionId": "s", "message": "Who?", "requestedSchema": schema })
}

fn page(id: &str) -> Value {
    json!({ "mode": "url", "requestId": 1, "message": "Go", "elicitationId": id, "url": "https://example.com" })
}

#[tokio::test(start_paused = true)]
async fn a_form_is_held_to_its_schema_and_dismissed_by_a_cancel() {
    let mut stage = Stage::with(json!({}), |connector, events| {
        connector.form_elicitation(events)
    })
    .await;
    let session = stage.session("s").await;
    assert_eq!(
        stage.script.call("elicitation/create", page("e")).await,
        -32602
    );
    let unknown = json!({ "mode": "voice", "sessionId": "s", "message": "Speak" });
    assert_eq!(
        stage.script.call("elicitation/create", unknown).await,
        -32602
    );

    let asked = stage.script.ask("elicitation/create", form());
    let (question, answers) = (stage.question().await, stage.events.answers());
    let submit = |content| {
        let response = serde_json::from_value(json!({ "action": "accept", "content": content }));
        answers.answer_elicitation(question, response.unwrap())
    };
    for bad in [
        json!({}),
        json!({ "name": 1 }),
        json!({ "name": "Anna" }),
        json!({ "name": "Zoë", "age": -1 }),
        json!({ "name": "Zoë", "tags": ["b"] }),
    ] {
        assert_eq!(kind(submit(bad)), ErrorKind::Misuse);
    }
    submit(json!({ "name": "Zoë", "age": 0, "tags": ["a"] })).unwrap();
    assert_eq!(stage.script.answer(&asked).await["content"]["name"], "Zoë");

    let asked = stage.script.ask("elicitation/create", form());
    stage.question().await;
    session.cancel();
    stage.script.expect("session/cancel").await;
    assert_eq!(
        stage.script.answer(&asked).await,
        json!({ "action": "cancel" })
    );
}

#[tokio::test(start_paused = true)]
async fn only_an_open_page_can_be_completed() {
    let mut stage = Stage::with(json!({}), |connector, events| {
        connector.url_elicitation(events)
    })
    .await;
    let asked = stage.script.ask("elicitation/create", page("e"));
    let question = stage.question().await;
    let accept = v1::CreateElicitationResponse::accept();
    stage
        .events
        .answers()
        .answer_elicitation(question, accept)
        .unwrap();
    assert_eq!(
        stage.script.answer(&asked).await,
        json!({ "action": "accept" })
    );
    for id in ["unknown", "e", "e"] {
        stage
            .script
            .notify("elicitation/complete", json!({ "elicitationId": id }));
    }
    assert_eq!(
        stage.crash().await,
        ["elicitationCompleted", "disconnected"]
    );
}
