//! All that a UI draws, from one stream of events.

use acp_client::{Connector, Conversation, ErrorKind, LinkState, Model};
use acp_client::{Question, Reopened, Session, v1};
use serde_json::{Value, json};

use crate::script::{Script, Stage, info, kind, setup, stopped};
use crate::sessions::{modes, select};

pub(crate) const AGENT: &str = "codex";

pub(crate) fn shown(model: &Model) -> &Conversation {
    model.conversation(AGENT, &"s".into()).unwrap()
}

pub(crate) fn texts(model: &Model) -> Vec<String> {
    shown(model)
        .messages()
        .map(|message| message.text())
        .collect()
}

async fn named(capabilities: Value) -> Stage {
    Stage::with(capabilities, |connector, _| connector.report_as(AGENT)).await
}

async fn open() -> (Stage, Session, Model) {
    let mut stage = named(json!({ "loadSession": true })).await;
    let answer = json!({ "sessionId": "s", "modes": modes("edit") });
    let (session, _) = stage.open(setup(), answer).await;
    (stage, session, Model::new())
}

#[tokio::test(start_paused = true)]
async fn one_stream_keeps_agents_with_the_same_session_id_apart() {
    let (client, mut events) = acp_client::events();
    let (connector, mut kept) = (Connector::new(info(), client), Vec::new());
    for name in ["codex", "gemini"] {
        let (mut script, transport) = Script::pair();
        let app = async {
            let agent = connector.clone().report_as(name).connect(transport).await?;
            agent
                .new_session(setup())
                .await?
                .prompt("Who?")
                .await
                .map(|_| agent)
        };
        let play = async {
            script
                .initialize(json!({ "loadSession": name == "codex" }))
                .await;
            script
                .serve("session/new", json!({ "sessionId": "s" }))
                .await;
            let prompt = script.expect("session/prompt").await;
            script.say("s", name);
            script.reply(&prompt, stopped("end_turn"));
        };
        kept.push((tokio::join!(app, play).0.unwrap(), script));
    }
    let mut model = Model::new();
    while let Some(event) = events.try_next() {
        let agent = event.agent().unwrap().to_owned();
        assert_eq!(json!(event)["agent"], agent);
        assert_eq!(model.apply(event).unwrap().agent, agent);
    }
    for (name, state) in &model.agents {
        let messages = state.conversations["s"].messages();
        assert_eq!(Vec::from_iter(messages.map(|m| m.text())), ["Who?", name]);
        let capabilities = &state.initialization.as_ref().unwrap().agent_capabilities;
        assert_eq!(capabilities.load_session, name == "codex");
    }
    assert_eq!(
        serde_json::from_value::<Model>(json!(model)).unwrap(),
        model
    );
}

#[tokio::test(start_paused = true)]
async fn a_queued_prompt_waits_beside_the_timeline_and_errors_and_a_lost_link_show() {
    let (mut stage, session, mut model) = open().await;
    session.prompt("one").detach().unwrap();
    let first = stage.script.expect("session/prompt").await;
    stage.script.say("s", "Hel");
    stage.script.sync().await;
    session.prompt("two").detach().unwrap();
    drop(session.prompt("dropped"));
    stage.script.say("s", "lo");
    stage.fold(&mut model).await;
    assert_eq!(texts(&model), ["one", "Hello"]);
    assert!(shown(&model).turn.unwrap().own && shown(&model).queued.len() == 2);

    stage.script.reply(&first, stopped("end_turn"));
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    session.prompt("three").detach().unwrap();
    stage.script.refuse("session/prompt", -32603).await;
    stage.fold(&mut model).await;
    assert_eq!(texts(&model), ["one", "Hello", "two", "three"]);
    assert_eq!(
        shown(&model).error.as_ref().unwrap().kind(),
        ErrorKind::Remote
    );
    assert!(shown(&model).turn.is_none() && shown(&model).queued.is_empty());

    stage.script = Script::pair().0;
    stage.fold(&mut model).await;
    assert!(matches!(shown(&model).link, LinkState::Lost { .. }));
    session.prompt("four").detach().unwrap();
    stage.restart(json!({ "loadSession": true })).await;
    let load = stage.script.expect("session/load").await;
    stage.script.say("s", "Hello");
    stage.script.reply(&load, json!({ "modes": modes("edit") }));
    stage.script.expect("session/prompt").await;
    stage.fold(&mut model).await;
    assert_eq!(texts(&model), ["one", "Hello", "two", "three", "four"]);
    assert_eq!(
        (&shown(&model).link, &shown(&model).error),
        (&LinkState::Up, &None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_the_app_adds_itself_does_not_split_the_message_either() {
    let mut stage = Stage::new(json!({})).await;
    let (session, mut conversation) = (stage.session("s").await, Conversation::new("s"));
    for (prompt, chunk) in [("one", "Hel"), ("two", "lo")] {
        conversation.add_prompt(prompt);
        session.prompt(prompt).detach().unwrap();
        stage.script.say("s", chunk);
        conversation.apply_event(stage.event().await);
    }
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    stage.script.say("s", "Bye");
    for _ in 0..2 {
        conversation.apply_event(stage.event().await);
    }
    let texts = Vec::from_iter(conversation.messages().map(|m| m.text()));
    assert_eq!(texts, ["one", "Hello", "two", "Bye"]);
}

#[tokio::test(start_paused = true)]
async fn settings_questions_and_a_close_need_no_state_of_the_apps() {
    let (mut stage, session, mut model) = open().await;
    let answer = stage.script.serve("session/set_mode", json!({}));
    tokio::join!(session.set_mode("read"), answer).0.unwrap();
    let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Run it" });
    stage.script.update("s", call);
    stage.script.ask_permission("s");
    stage.fold(&mut model).await;
    assert_eq!(shown(&model).mode, Some("read".into()));
    assert_eq!(
        (shown(&model).available_modes.len(), &*shown(&model).folders),
        (2, &["/work".into()][..])
    );

    let [Question::Permission { id, request, .. }] = &model.agents[AGENT].questions[..] else {
        panic!("{model:?}");
    };
    let tool = shown(&model).tool_call(&request.tool_call.tool_call_id);
    assert_eq!(tool.unwrap().call.title, "Run it");
    stage.events.answers().select(*id, "yes").unwrap();
    session.close().await.unwrap();
    stage.fold(&mut model).await;
    assert!(model.agents[AGENT].questions.is_empty() && shown(&model).closed);
}

#[tokio::test(start_paused = true)]
async fn a_terminals_output_and_exit_appear_in_its_tool_call_and_stay_bounded() {
    let (mut stage, session, mut model) = open().await;
    let (cx, id) = (session.context().unwrap(), v1::TerminalId::new("term"));
    let terminal =
        |model: &Model| shown(model).tool_call(&"t".into()).unwrap().terminals[0].clone();
    cx.report_terminal_output(&id, "early ");
    let content = json!([{ "type": "terminal", "terminalId": "term" }]);
    let call =
        json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "", "content": content });
    stage.script.update("s", call);
    stage.fold(&mut model).await;
    cx.report_terminal_output(&id, "late");
    stage.fold(&mut model).await;
    assert_eq!(
        (&*terminal(&model).output, terminal(&model).exit_status),
        ("early late", None)
    );
    assert!(shown(&model).terminals.is_empty());

    (0..10_000).for_each(|_| cx.report_terminal_output(&id, &"€".repeat(333)));
    cx.report_terminal_output(&id, "the end");
    cx.report_terminal_exit(&id, v1::TerminalExitStatus::new().exit_code(3_u32));
    stage.fold(&mut model).await;
    let last = terminal(&model);
    assert!(last.truncated && last.output.ends_with("€the end") && last.output.len() <= 128 << 10);
    assert_eq!(last.exit_status.unwrap().exit_code, Some(3));
}

#[tokio::test(start_paused = true)]
async fn updates_for_sessions_that_were_never_opened_are_not_hoarded() {
    let (mut stage, _session, mut model) = open().await;
    for number in 0..100 {
        stage.script.say(&number.to_string(), "stray");
    }
    stage.fold(&mut model).await;
    let state = &model.agents[AGENT];
    assert_eq!(state.conversations.len(), 1);
    assert_eq!(state.stray.as_ref().unwrap().session_id, "99");
}

/// A read-only conversation that was saved in mid-turn, with a prompt waiting.
async fn saved() -> Conversation {
    let mut stage = named(json!({})).await;
    let options = [select("model", "fast", &["slow", "fast"])];
    let answer = json!({ "sessionId": "s", "modes": modes("read"), "configOptions": options });
    let (session, _) = stage.open(setup(), answer).await;
    let _turns = ["one", "two"].map(|text| session.prompt(text));
    stage.script.say("s", "answer");
    let mut model = Model::new();
    stage.fold(&mut model).await;
    serde_json::from_value(json!(shown(&model))).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_saved_conversation_is_reopened_by_the_best_way_that_works() {
    let both = json!({ "loadSession": true, "sessionCapabilities": { "resume": {} } });
    let [resume, load, new] = ["session/resume", "session/load", "session/new"];
    for (capabilities, methods, expected) in [
        (both.clone(), &[resume][..], Reopened::Resumed),
        (both.clone(), &[resume, load], Reopened::Loaded),
        (json!({ "loadSession": true }), &[load], Reopened::Loaded),
        (both, &[resume, load, new], Reopened::Fresh),
        (json!({}), &[new], Reopened::Fresh),
    ] {
        let (mut stage, mut model) = (named(capabilities).await, Model::new());
        model.insert(AGENT, saved().await);
        assert!(shown(&model).closed && shown(&model).turn.is_none());
        let reopening = tokio::spawn(stage.agent.reopen(shown(&model), setup()));

        let (last, refused) = methods.split_last().unwrap();
        for method in refused {
            stage.script.refuse(method, -32603).await;
        }
        let request = stage.script.expect(last).await;
        if *last == load {
            stage.script.say("s", "answer");
        }
        let id = if *last == new { "new" } else { "s" };
        // The saved model is no longer offered, and the mode is.
        let options = [select("model", "slow", &["slow"])];
        let answer = json!({ "sessionId": id, "modes": modes("edit"), "configOptions": options });
        stage.script.reply(&request, answer);
        assert_eq!(
            stage.script.serve("session/set_mode", json!({})).await["modeId"],
            "read"
        );
        let (session, how) = reopening.await.unwrap().unwrap();
        assert_eq!((how, session.id().as_str()), (expected, id));

        session.prompt("three").detach().unwrap();
        stage.fold(&mut model).await;
        let [conversation] = Vec::from_iter(model.agents[AGENT].conversations.values())[..] else {
            panic!("{model:?}");
        };
        let texts = Vec::from_iter(conversation.messages().map(|m| m.text()));
        assert_eq!(texts, ["one", "answer", "two", "three"]);
        assert_eq!(
            (conversation.reopened, &conversation.session_id),
            (Some(how), session.id())
        );
        assert!(!conversation.closed && conversation.mode == Some("read".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reopen_starts_no_fresh_session_for_want_of_a_sign_in() {
    let mut stage = named(json!({ "loadSession": true })).await;
    let reopening = stage.agent.reopen(&saved().await, setup());
    let refused = tokio::join!(reopening, stage.script.refuse("session/load", -32000)).0;
    assert_eq!(kind(refused), ErrorKind::AuthRequired);
    stage.script.sync().await;
}

#[tokio::test(start_paused = true)]
async fn a_shared_conversation_is_reopened_as_the_agent_now_has_it() {
    let (mut stage, mut model) = (named(crate::sharing::shares()).await, Model::new());
    model.insert(AGENT, saved().await);
    let reopening = tokio::spawn(stage.agent.reopen(shown(&model), setup()));
    let load = stage.script.expect("session/load").await;
    stage.script.user_says("one");
    stage.script.say("s", "the whole answer");
    stage.script.reply(&load, json!({ "modes": modes("edit") }));
    assert_eq!(reopening.await.unwrap().unwrap().1, Reopened::Loaded);
    stage.script.sync().await;
    stage.fold(&mut model).await;
    assert_eq!(texts(&model), ["one", "the whole answer"]);
}
