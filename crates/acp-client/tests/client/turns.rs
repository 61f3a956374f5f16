//! Prompts, cancels and permissions.

use std::pin::Pin;
use std::time::Duration;

use acp_client::{
    Client, Connector, Context, ErrorKind, Limits, Result, RpcError, async_trait, v1,
};
use serde_json::json;
use tokio::sync::mpsc;

use crate::script::{Script, Stage, cancelled, info, kind, setup, soon, stopped};

#[tokio::test(start_paused = true)]
async fn a_cancel_cannot_pass_its_prompt_and_answers_open_and_later_questions() {
    let mut stage = Stage::new(json!({})).await;
    let (session, other) = (stage.session("s").await, stage.session("other").await);
    other.prompt("go on").detach().unwrap();
    let turn = session.prompt("hi");
    stage.script.expect("session/prompt").await;
    let prompt = stage.script.expect("session/prompt").await;
    let (open, unrelated) = (
        stage.script.ask_permission("s"),
        stage.script.ask_permission("other"),
    );
    let (question, other_question) = (stage.question().await, stage.question().await);

    std::thread::scope(|threads| drop(threads.spawn(|| session.cancel())));
    assert_eq!(
        stage.script.expect("session/cancel").await["params"]["sessionId"],
        "s"
    );
    assert_eq!(stage.script.answer(&open).await, cancelled());
    let later = stage.script.ask_permission("s");
    assert_eq!(stage.script.answer(&later).await, cancelled());
    stage.script.say("s", "late");
    stage.script.reply(&prompt, stopped("cancelled"));
    turn.await.unwrap();
    assert_eq!(stage.seen(3).await, ["withdrawn", "s: late", "cancelled"]);

    let answers = stage.events.answers();
    assert_eq!(kind(answers.select(question, "yes")), ErrorKind::Cancelled);
    answers.select(other_question, "yes").unwrap();
    assert_eq!(
        stage.script.answer(&unrelated).await["outcome"]["optionId"],
        "yes"
    );

    // The cancel is forgotten with its turn.
    let next = stage.script.ask_permission("s");
    answers.select(stage.question().await, "yes").unwrap();
    assert_eq!(
        stage.script.answer(&next).await["outcome"]["optionId"],
        "yes"
    );
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_a_cancel_overtakes_is_not_sent() {
    let mut stage = Stage::new(json!({})).await;
    let session = stage.session("s").await;
    let asked = stage.script.ask_permission("s");
    let question = stage.question().await;
    stage.events.answers().select(question, "yes").unwrap();
    session.cancel();
    stage.script.expect("session/cancel").await;
    assert_eq!(stage.script.answer(&asked).await, cancelled());
}

#[tokio::test(start_paused = true)]
async fn prompts_go_one_at_a_time_and_dropping_one_cancels_only_that_one() {
    let mut limits = Limits::default();
    limits.queued_prompts = 2;
    let mut stage = Stage::with(json!({}), |connector, _| connector.limits(limits)).await;
    let session = stage.session("s").await;
    let [first, second, third, fourth] = ["1", "2", "3", "4"].map(|text| session.prompt(text));
    assert_eq!(kind(fourth.await), ErrorKind::Overloaded);
    drop(second);
    let prompt = stage.script.expect("session/prompt").await;
    stage.script.sync().await;

    drop(first);
    stage.script.expect("session/cancel").await;
    stage.script.reply(&prompt, stopped("refusal"));
    let params = stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    assert_eq!(params["prompt"][0]["text"], "3");
    third.await.unwrap();
    assert_eq!(stage.seen(3).await, ["refusal", "cancelled", "end_turn"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_is_too_large_fails_alone_and_ends_in_its_place() {
    let mut limits = Limits::default();
    limits.peer.line_bytes = 1000;
    let mut stage = Stage::with(json!({}), |connector, _| connector.limits(limits)).await;
    let session = stage.session("s").await;
    session.prompt("x".repeat(2000)).detach().unwrap();
    session.prompt("small").detach().unwrap();
    stage
        .script
        .serve("session/prompt", stopped("end_turn"))
        .await;
    assert_eq!(stage.seen(2).await, ["TooLarge", "end_turn"]);
}

#[tokio::test(start_paused = true)]
async fn the_quirks_of_real_agents_fail_nothing() {
    let mut stage = Stage::new(json!({ "draft": {}, "promptCapabilities": null })).await;
    stage
        .script
        .notify("auth/status_update", json!({ "status": "ok" }));
    let (session, _) = stage
        .open(
            setup(),
            json!({ "sessionId": "s", "models": {}, "modes": null }),
        )
        .await;
    let turn = session.prompt("hi");
    let script = &mut stage.script;
    let prompt = script.expect("session/prompt").await;
    script.line("Loaded cached credentials.");
    script.update("s", json!({ "sessionUpdate": "weather", "sun": true }));
    script.update("s", json!({ "sessionUpdate": "tool_call" }));
    script.say("unheard-of", &"x".repeat(500_000));
    script.notify("$/cancel_request", json!({ "requestId": 0 }));
    script.reply(&prompt, json!({ "stopReason": "cancelled", "usage": {} }));
    script.say("s", "between turns");
    let seen = stage.seen(4).await;
    assert_eq!((&*seen[0], seen[1].len()), ("s: weather", 500_012));
    assert_eq!(seen[2..], ["cancelled", "s: between turns"]);
    turn.await.unwrap();

    let turn = session.prompt("again");
    stage.script.refuse("session/prompt", 400).await;
    assert_eq!(turn.await.unwrap_err().remote().unwrap().code().get(), 400);
    stage.script.sync().await;
}

/// Does what an update's text says, and reports the outcome.
struct Obedient(mpsc::UnboundedSender<String>);

#[async_trait]
impl Client for Obedient {
    async fn session_update(&self, cx: Context, note: v1::SessionNotification) {
        let session = cx.session().unwrap();
        let report = match note.update.agent_text().unwrap() {
            "panic" => panic!("on purpose"),
            "await a prompt" => format!("{:?}", kind(session.prompt("never").await)),
            "close" => format!("{:?}", kind(session.close().await)),
            "detach a prompt" => format!("{:?}", session.prompt("next").detach()),
            "list" => format!(
                "{:?}",
                session.agent().list_sessions(Default::default()).await
            ),
            slow => {
                tokio::time::sleep(Duration::from_secs(20)).await;
                slow.to_owned()
            }
        };
        self.0.send(report).unwrap();
    }

    async fn request_permission(
        &self,
        _: Context,
        _: v1::RequestPermissionRequest,
    ) -> Result<v1::RequestPermissionResponse, RpcError> {
        Ok(v1::RequestPermissionResponse::selected("made-up"))
    }

    /// It panics before it gives its future, which must not cost any turn its result.
    fn turn_ended<'a: 'future, 'b: 'future, 'future>(
        &'a self,
        _: Context,
        _: &'b Result<v1::PromptResponse>,
    ) -> Pin<Box<dyn Future<Output = ()> + Send + 'future>> {
        panic!("on purpose")
    }

    async fn disconnected(&self, _: Context, _: &acp_client::Error) {
        let _ = self.0.send("disconnected".into());
    }
}

async fn obedient() -> (acp_client::Session, Script, mpsc::UnboundedReceiver<String>) {
    let (report, reports) = mpsc::unbounded_channel();
    let (mut script, transport) = Script::pair();
    let open = async {
        let agent = Connector::new(info(), Obedient(report))
            .connect(transport)
            .await?;
        agent.new_session(setup()).await
    };
    let play = async {
        script
            .initialize(json!({ "sessionCapabilities": { "list": {} } }))
            .await;
        script
            .serve("session/new", json!({ "sessionId": "s" }))
            .await;
    };
    (tokio::join!(open, play).0.unwrap(), script, reports)
}

#[tokio::test(start_paused = true)]
async fn a_turn_ends_after_its_updates_however_slow_the_app_even_if_the_agent_has_gone() {
    let (session, mut script, mut reports) = obedient().await;
    let turn = session.prompt("hi");
    let prompt = script.expect("session/prompt").await;
    for text in ["a", "panic", "b", "c"] {
        script.say("s", text);
    }
    script.reply(&prompt, stopped("end_turn"));
    script.say("s", "d");
    drop(script);
    turn.await.unwrap();
    assert_eq!(
        [(); 3].map(|()| reports.try_recv().unwrap()),
        ["a", "b", "c"]
    );
    assert_eq!(reports.recv().await.unwrap(), "d");
    assert_eq!(reports.recv().await.unwrap(), "disconnected");
    assert_eq!(kind(session.prompt("more").await), ErrorKind::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_handler_may_call_the_agent_but_not_wait_for_itself() {
    let (session, mut script, mut reports) = obedient().await;
    for order in ["await a prompt", "close"] {
        script.say("s", order);
        assert_eq!(soon(reports.recv()).await.unwrap(), "Misuse");
    }
    script.say("s", "list");
    script
        .serve("session/list", json!({ "sessions": [] }))
        .await;
    assert_eq!(soon(reports.recv()).await.unwrap(), "Ok([])");
    script.say("s", "detach a prompt");
    assert_eq!(
        script.expect("session/prompt").await["params"]["prompt"][0]["text"],
        "next"
    );
    assert!(session.is_open());
}

#[tokio::test(start_paused = true)]
async fn an_option_that_was_not_offered_never_reaches_the_agent() {
    let (_session, mut script, _reports) = obedient().await;
    let asked = script.ask_permission("s");
    assert_eq!(script.answer(&asked).await, -32603);
}
