//! Sessions that the agent shares: others' turns, leases and lost connections.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use acp_client::{Connector, ErrorKind, LinkState, Model, Question, Session, async_trait, v1};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::model::{AGENT, shown, texts};
use crate::script::{Script, Stage, brief, cancelled, info, kind, setup, soon, stopped};
use crate::sessions::modes;

pub(crate) fn shares() -> Value {
    let sharing = json!({ "acp-rs/sharing": { "version": 1 } });
    json!({ "loadSession": true, "sessionCapabilities": { "resume": {}, "close": {} }, "_meta": sharing })
}

impl Script {
    fn mark(&self, marker: Value) {
        let meta = json!({ "acp-rs/turn": marker });
        self.update(
            "s",
            json!({ "sessionUpdate": "session_info_update", "_meta": meta }),
        );
    }

    fn start_others_turn(&self, prompt: &str) {
        self.mark(json!({ "state": "started" }));
        self.user_says(prompt);
    }

    fn end_others_turn(&self, reason: &str) {
        self.mark(json!({ "state": "ended", "stopReason": reason }));
    }

    pub(crate) fn user_says(&self, text: &str) {
        let content = json!({ "type": "text", "text": text });
        self.update(
            "s",
            json!({ "sessionUpdate": "user_message_chunk", "content": content }),
        );
    }

    async fn refuse_as_leased(&mut self, millis: u64) {
        let load = self.expect("session/load").await;
        let data = json!({ "acp-rs/leased": { "retryAfterMs": millis } });
        let error = json!({ "code": -32603, "message": "Open elsewhere.", "data": data });
        self.send(json!({ "id": load["id"], "error": error }));
    }
}

async fn shared() -> (Stage, Session, Model) {
    let mut stage = Stage::with(shares(), |connector, _| connector.report_as(AGENT)).await;
    let answer = json!({ "sessionId": "s", "modes": modes("read") });
    let (session, _) = stage.open(setup(), answer).await;
    (stage, session, Model::new())
}

#[tokio::test(start_paused = true)]
async fn all_questions_are_asked_for_beside_the_apps_own_meta() {
    let meta = v1::Meta::from_iter([("mine".into(), json!(1))]);
    let stage = Stage::with(shares(), |c, _| c.all_questions().capabilities_meta(meta)).await;
    let expected = json!({ "mine": 1, "acp-rs/sharing": { "questions": "all" } });
    assert_eq!(stage.offer["clientCapabilities"]["_meta"], expected);
}

#[tokio::test(start_paused = true)]
async fn anothers_turn_is_shown_can_be_cancelled_and_ends() {
    let (mut stage, session, mut model) = shared().await;
    stage.script.start_others_turn("theirs");
    stage.script.say("s", "answer");
    let asked = stage.script.ask_permission("s");
    stage.fold(&mut model).await;
    assert!(session.is_busy() && !shown(&model).turn.unwrap().own);
    assert_eq!(texts(&model), ["theirs", "answer"]);

    session.cancel();
    stage.script.expect("session/cancel").await;
    assert_eq!(stage.script.answer(&asked).await, cancelled());
    stage.fold(&mut model).await;
    assert!(shown(&model).turn.unwrap().cancelled && model.agents[AGENT].questions.is_empty());

    let mut idle = Box::pin(session.idle());
    assert!((&mut idle).now_or_never().is_none());
    stage.script.end_others_turn("cancelled");
    soon(idle).await.unwrap();
    stage.fold(&mut model).await;
    assert_eq!(shown(&model).stop_reason, Some(v1::StopReason::Cancelled));
    assert!(!session.is_busy() && shown(&model).turn.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_agent_with_no_name_reports_anothers_turn_and_its_error() {
    let mut stage = Stage::new(json!({})).await;
    stage.session("s").await;
    stage.script.mark(json!({ "state": "started" }));
    let error = json!({ "code": -32603, "message": "Out of quota" });
    stage
        .script
        .mark(json!({ "state": "ended", "error": error }));
    let (mut conversation, mut seen) = (acp_client::Conversation::new("s"), Vec::new());
    for _ in 0..4 {
        let event = stage.event().await;
        seen.push(brief(&event));
        conversation.apply_event(event);
    }
    assert_eq!(
        [&seen[1], &seen[3]],
        ["othersTurnStarted", "othersTurnEnded"]
    );
    assert!(
        conversation
            .error
            .unwrap()
            .to_string()
            .contains("Out of quota")
    );
}

#[tokio::test(start_paused = true)]
async fn a_prompt_waits_here_behind_anothers_turn_so_dropping_it_or_closing_spares_that() {
    let (mut stage, session, _) = shared().await;
    stage.script.start_others_turn("theirs");
    stage.script.sync().await;
    drop(session.prompt("dropped"));
    let turn = session.prompt("mine");
    stage.script.sync().await;
    stage.script.end_others_turn("end_turn");
    let params = stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    assert_eq!(params["prompt"][0]["text"], "mine");
    turn.await.unwrap();

    stage.script.start_others_turn("theirs");
    stage.script.sync().await;
    let answer = stage.script.serve("session/close", json!({}));
    tokio::join!(session.close(), answer).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_anothers_turn_gets_ahead_of_is_shown_after_it() {
    let (mut stage, session, mut model) = shared().await;
    session.prompt("mine").detach().unwrap();
    let prompt = stage.script.expect("session/prompt").await;
    stage.script.start_others_turn("theirs");
    stage.script.say("s", "for them");
    stage.fold(&mut model).await;
    assert_eq!(shown(&model).queued, [[v1::ContentBlock::from("mine")]]);
    stage.script.end_others_turn("end_turn");
    stage.script.say("s", "for me");
    stage.script.reply(&prompt, stopped("end_turn"));
    stage.fold(&mut model).await;
    assert_eq!(texts(&model), ["theirs", "for them", "mine", "for me"]);
    assert!(shown(&model).turn.is_none() && shown(&model).queued.is_empty());
}

#[tokio::test(start_paused = true)]
async fn anothers_cancel_stops_the_work_for_the_apps_own_turn() {
    let (mut stage, session, mut model) = shared().await;
    let _turn = session.prompt("mine");
    stage.script.expect("session/prompt").await;
    let work = session.context().unwrap().turn_cancelled();
    stage.script.mark(json!({ "state": "cancelled" }));
    soon(work).await;
    stage.fold(&mut model).await;
    assert!(
        shown(&model)
            .turn
            .is_some_and(|turn| turn.own && turn.cancelled)
    );
}

#[tokio::test(start_paused = true)]
async fn a_leased_load_is_retried_for_as_long_as_the_lease_could_last() {
    let mut stage = Stage::new(shares()).await;
    let load = || v1::LoadSessionRequest::new("s", "/work");
    let (script, began) = (&mut stage.script, Instant::now());
    let renewing = async {
        loop {
            script.refuse_as_leased(15_000).await;
        }
    };
    tokio::select! {
        result = stage.agent.load_session(load()) => assert_eq!(kind(result), ErrorKind::Remote),
        () = renewing => {}
    }
    assert!((15..=17).contains(&began.elapsed().as_secs()));
    assert!(stage.agent.session(&"s".into()).is_none());

    let dying = async {
        for left in [2000, 1000, 0] {
            script.refuse_as_leased(left).await;
        }
        script.serve("session/load", json!({})).await;
    };
    tokio::join!(stage.agent.load_session(load()), dying)
        .0
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_lost_connection_is_dialled_and_its_replay_replaces_the_conversation() {
    let (mut stage, session, mut model) = shared().await;
    let turn = session.prompt("mine");
    stage.script.expect("session/prompt").await;
    stage.script.say("s", "Hel");
    stage.script = Script::pair().0;
    assert_eq!(kind(turn.await), ErrorKind::Closed);
    stage.fold(&mut model).await;
    assert!(matches!(shown(&model).link, LinkState::Down { .. }) && session.is_busy());

    // A load that the next cut interrupts replaces nothing.
    stage.restart(shares()).await;
    stage.script.expect("session/load").await;
    stage.script.user_says("mine");
    stage.script = Script::pair().0;
    stage.restart(shares()).await;
    let load = stage.script.expect("session/load").await;
    stage.script.start_others_turn("mine");
    stage.script.say("s", "Hello");
    stage.fold(&mut model).await;
    assert_eq!(texts(&model), ["mine", "Hel"]);

    stage.script.reply(&load, json!({ "modes": modes("edit") }));
    stage.script.say("s", "!");
    stage.script.sync().await;
    stage.fold(&mut model).await;
    let conversation = shown(&model);
    assert_eq!(texts(&model), ["mine", "Hello!"]);
    assert_eq!(
        conversation.mode,
        Some("edit".into()),
        "the agent's mode is taken"
    );
    assert_eq!(
        (&conversation.link, &conversation.error),
        (&LinkState::Up, &None)
    );
    assert!(conversation.turn.is_some() && conversation.generation == 1);
}

#[tokio::test(start_paused = true)]
async fn dialling_goes_on_for_two_minutes_unless_the_token_is_refused() {
    use io::ErrorKind::{ConnectionRefused, PermissionDenied};

    for (failure, expected_dials) in [(ConnectionRefused, 15..30), (PermissionDenied, 2..3)] {
        let (mut script, transport) = Script::pair();
        let (transport, dials) = (
            std::sync::Mutex::new(Some(transport)),
            Arc::new(AtomicUsize::new(0)),
        );
        let (client, mut events) = acp_client::events();
        let counted = dials.clone();
        let open = async {
            let dial = move || {
                counted.fetch_add(1, SeqCst);
                std::future::ready(transport.lock().unwrap().take().ok_or(failure.into()))
            };
            Connector::new(info(), client)
                .connect_with(dial)
                .await?
                .new_session(setup())
                .await
        };
        let play = async {
            script.initialize(shares()).await;
            script
                .serve("session/new", json!({ "sessionId": "s" }))
                .await;
        };
        let session = tokio::join!(open, play).0.unwrap();
        drop(script);
        for expected in ["disconnected", "linkDown", "disconnected"] {
            assert_eq!(brief(&soon(events.next()).await.unwrap()), expected);
        }
        tokio::time::sleep(Duration::from_secs(600)).await;
        assert!(expected_dials.contains(&dials.load(SeqCst)), "{dials:?}");
        assert_eq!(kind(session.prompt("hi").await), ErrorKind::Start);
    }
}

#[tokio::test(start_paused = true)]
async fn a_transport_that_resumes_tells_of_its_outages_and_why_it_gave_up() {
    let (output, input) = (
        tokio::io::sink(),
        futures_channel::mpsc::unbounded::<io::Result<String>>(),
    );
    let mut transport = acp_client::Transport::io(Lines(input.1), output);
    let (outage, watched) = tokio::sync::watch::channel(None);
    transport.outage = Some(watched);
    let (client, mut events) = acp_client::events();
    let answer = async {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let line = json!({ "jsonrpc": "2.0", "id": 0, "result": { "protocolVersion": 1 } });
        input.0.unbounded_send(Ok(format!("{line}\n"))).unwrap();
    };
    let connector = Connector::new(info(), client);
    let _agent = tokio::join!(connector.connect(transport), answer)
        .0
        .unwrap();

    outage.send_replace(Some("no route".into()));
    let down = json!(soon(events.next()).await);
    assert!(
        down["type"] == "linkDown" && down.to_string().contains("no route"),
        "{down}"
    );
    outage.send_replace(None);
    assert_eq!(
        json!(soon(events.next()).await),
        json!({ "type": "linkUp" })
    );
    input
        .0
        .unbounded_send(Err(io::Error::other("the token was revoked")))
        .unwrap();
    let lost = json!(soon(events.next()).await);
    assert!(
        lost["type"] == "disconnected" && lost.to_string().contains("revoked"),
        "{lost}"
    );
}

#[tokio::test(start_paused = true)]
async fn closing_the_connection_leaves_a_detached_turn_and_its_question_to_the_others() {
    let (mut stage, session, _) = shared().await;
    session.prompt("mine").detach().unwrap();
    stage.script.expect("session/prompt").await;
    stage.script.ask_permission("s");
    stage.question().await;
    stage.agent.close().await;
    assert_eq!(stage.script.read().await, None);
}

/// Short lines, or a failure to read.
struct Lines(futures_channel::mpsc::UnboundedReceiver<io::Result<String>>);

impl tokio::io::AsyncRead for Lines {
    fn poll_read(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> std::task::Poll<io::Result<()>> {
        let line = futures_util::StreamExt::poll_next_unpin(&mut self.0, cx);
        line.map(|line| {
            line.transpose()
                .map(|line| buffer.put_slice(line.unwrap_or_default().as_bytes()))
        })
    }
}

/// Asks before it answers.
struct Careful;

#[async_trait]
impl acp_agent::Agent for Careful {
    type Session = ();

    async fn new_session(
        &self,
        _: acp_agent::Setup,
        _: v1::NewSessionRequest,
    ) -> acp_agent::Result<()> {
        Ok(())
    }

    async fn prompt(
        &self,
        (): &(),
        turn: acp_agent::Turn,
        _: v1::PromptRequest,
    ) -> acp_agent::Result<v1::PromptResponse> {
        turn.say("May I?").await?;
        let mut tool = turn
            .tool_call(v1::ToolCall::new(acp_agent::unique_id(), "Run"))
            .await?;
        let _approval = tool.ask().await?;
        tool.complete().await?;
        turn.say("Done.").await?;
        Ok(v1::PromptResponse::end_turn())
    }
}

#[tokio::test]
async fn a_second_window_on_a_real_server_joins_answers_and_cancels() {
    let folder = tempfile::tempdir().unwrap();
    let store = acp_agent::FileStore::open(folder.path()).unwrap();
    let server = acp_agent::Server::new(info(), Careful)
        .store(store)
        .share_sessions();
    let (client, mut events) = acp_client::events();
    let connect = async |name| {
        let (near, far) = acp_client::Transport::pair();
        tokio::spawn(server.clone().serve(far));
        let connector = Connector::new(info(), client.clone()).all_questions();
        connector.report_as(name).connect(near).await.unwrap()
    };
    let (editor, window) = (connect("editor").await, connect("window").await);
    let (answers, mut model) = (events.answers(), Model::new());
    let mut asked = async |model: &mut Model, name: &str, count: usize| {
        while model
            .agents
            .get(name)
            .is_none_or(|agent| agent.questions.len() != count)
        {
            model.apply(events.next().await.unwrap());
        }
    };

    let session = editor
        .new_session(v1::NewSessionRequest::new(folder.path()))
        .await
        .unwrap();
    let turn = session.prompt("Go.");
    asked(&mut model, "editor", 1).await;
    let load = v1::LoadSessionRequest::new(session.id(), folder.path());
    let joined = window.load_session(load).await.unwrap();
    assert!(joined.is_busy());
    asked(&mut model, "window", 1).await;
    let Question::Permission { id, request, .. } = &model.agents["window"].questions[0] else {
        panic!("{model:?}");
    };
    let allow = request.option(v1::PermissionOptionKind::AllowOnce).unwrap();
    answers.select(*id, &allow.option_id).unwrap();
    assert_eq!(turn.await.unwrap().stop_reason, v1::StopReason::EndTurn);
    asked(&mut model, "editor", 0).await;
    asked(&mut model, "window", 0).await;

    let turn = session.prompt("Again.");
    asked(&mut model, "window", 1).await;
    joined.cancel();
    assert_eq!(turn.await.unwrap().stop_reason, v1::StopReason::Cancelled);
    joined.idle().await.unwrap();
    while let Some(event) = events.try_next() {
        model.apply(event);
    }
    for name in ["editor", "window"] {
        let conversation = model.conversation(name, session.id()).unwrap();
        let texts = Vec::from_iter(conversation.messages().map(|message| message.text()));
        assert_eq!(
            texts,
            ["Go.", "May I?", "Done.", "Again.", "May I?"],
            "{name}"
        );
        assert_eq!(conversation.stop_reason, Some(v1::StopReason::Cancelled));
    }
}
