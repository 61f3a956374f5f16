//! Subagents, and what the file and terminal handlers learn of any session.

use std::sync::{Arc, Mutex};

use acp_client::{Context, ErrorKind, Limits, RpcError, Terminals, async_trait, v1};
use serde_json::{Value, json};

use crate::script::{Stage, cancelled, kind};

/// Names each terminal after its context, and notes the sessions that have ended.
#[derive(Default)]
struct Witness(Mutex<Vec<String>>);

fn unused<T>() -> Result<T, RpcError> {
    Err(RpcError::internal("Unused."))
}

#[async_trait]
impl Terminals for Witness {
    async fn create_terminal(
        &self,
        cx: Context,
        _: v1::CreateTerminalRequest,
    ) -> Result<v1::CreateTerminalResponse, RpcError> {
        let (cwd, folders) = (cx.cwd().unwrap(), cx.folders());
        Ok(v1::CreateTerminalResponse::new(format!(
            "{} in {}",
            cwd.display(),
            folders[0].display()
        )))
    }

    async fn terminal_output(
        &self,
        _: Context,
        _: v1::TerminalOutputRequest,
    ) -> Result<v1::TerminalOutputResponse, RpcError> {
        unused()
    }

    async fn wait_for_terminal_exit(
        &self,
        _: Context,
        _: v1::WaitForTerminalExitRequest,
    ) -> Result<v1::WaitForTerminalExitResponse, RpcError> {
        unused()
    }

    async fn kill_terminal(
        &self,
        _: Context,
        _: v1::KillTerminalRequest,
    ) -> Result<v1::KillTerminalResponse, RpcError> {
        unused()
    }

    async fn release_terminal(
        &self,
        _: Context,
        _: v1::ReleaseTerminalRequest,
    ) -> Result<v1::ReleaseTerminalResponse, RpcError> {
        unused()
    }

    fn session_ended(&self, cx: &Context) {
        assert!(cx.is_ended());
        self.0
            .lock()
            .unwrap()
            .push(cx.session_id().unwrap().to_string());
    }
}

async fn stage() -> (Stage, Arc<Witness>) {
    let (witness, mut limits) = (Arc::<Witness>::default(), Limits::default());
    limits.subagents = 2;
    let stage = Stage::with(json!({ "loadSession": true }), |connector, _| {
        connector
            .subagents()
            .terminals(witness.clone())
            .limits(limits)
    });
    (stage.await, witness)
}

impl Stage {
    fn announce(&self, parent: &str, child: &str, mut fields: Value) {
        fields["sessionUpdate"] = "subagent_update".into();
        fields["sessionId"] = child.into();
        self.script.update(parent, fields);
    }

    async fn terminal(&mut self, session: &str) -> Value {
        let params = json!({ "sessionId": session, "command": "true" });
        let answer = self.script.call("terminal/create", params).await;
        answer.get("terminalId").unwrap_or(&answer).clone()
    }
}

fn running() -> Value {
    json!({ "capabilities": { "cancel": {} }, "state": { "state": "running" } })
}

#[tokio::test(start_paused = true)]
async fn a_child_inherits_its_cwd_and_cannot_widen_the_folders() {
    let (mut stage, _) = stage().await;
    stage.session("s").await;
    stage.announce("s", "child", json!({}));
    stage.announce("child", "grandchild", json!({}));
    stage.announce("s", "past the limit", json!({}));
    assert_eq!(stage.terminal("grandchild").await, "/work in /work");
    stage.announce("s", "child", json!({ "cwd": "/elsewhere" }));
    stage.announce("grandchild", "child", json!({ "cwd": "/not/its/to/say" }));
    assert_eq!(stage.terminal("grandchild").await, "/elsewhere in /work");
    stage.announce("s", "child", json!({ "cwd": null }));
    assert_eq!(stage.terminal("child").await, "/work in /work");

    assert_eq!(stage.terminal("past the limit").await, -32002);
}

#[tokio::test(start_paused = true)]
async fn a_child_takes_no_request_and_a_cancel_only_while_it_allows_one() {
    let (mut stage, _) = stage().await;
    stage.session("s").await;
    stage.announce("s", "child", json!({}));
    stage.script.sync().await;
    let child = stage.agent.subagent(&"child".into()).unwrap();
    assert_eq!(child.parent_id().as_str(), "s");
    assert_eq!(kind(child.cancel()), ErrorKind::Unsupported);
    assert!(stage.agent.session(child.id()).is_none());
    let load = v1::LoadSessionRequest::new("child", "/work");
    assert_eq!(
        kind(stage.agent.load_session(load).await),
        ErrorKind::Misuse
    );

    stage.announce("s", "child", running());
    let open = stage.script.ask_permission("child");
    stage.question().await;
    child.cancel().unwrap();
    assert_eq!(
        stage.script.expect("session/cancel").await["params"]["sessionId"],
        "child"
    );
    assert_eq!(stage.script.answer(&open).await, cancelled());
    let later = stage.script.ask_permission("child");
    assert_eq!(stage.script.answer(&later).await, cancelled());

    // Its next task is asked about again, until the agent itself reports it cancelled.
    stage.announce(
        "s",
        "child",
        json!({ "state": { "state": "idle" }, "capabilities": null }),
    );
    let open = stage.script.ask_permission("child");
    stage.question().await;
    stage.announce(
        "s",
        "child",
        json!({ "state": { "state": "idle", "stopReason": "cancelled" } }),
    );
    assert_eq!(stage.script.answer(&open).await, cancelled());
    assert!(!child.can_cancel());
}

#[tokio::test(start_paused = true)]
async fn what_a_replay_says_of_a_child_does_not_count() {
    let (mut stage, _) = stage().await;
    stage.session("s").await;
    stage.announce("s", "child", running());
    stage.seen(1).await;
    let agent = stage.agent.clone();
    let play = async {
        let load = stage.script.expect("session/load").await;
        stage.announce("s", "child", running());
        stage.script.say("child", "old");
        stage.script.reply(&load, json!({}));
    };
    tokio::join!(
        agent.load_session(v1::LoadSessionRequest::new("s", "/work")),
        play
    )
    .0
    .unwrap();
    assert_eq!(stage.seen(2).await[1], "child: old (replay)");
    assert!(!agent.subagent(&"child".into()).unwrap().can_cancel());
}

#[tokio::test(start_paused = true)]
async fn terminals_and_questions_end_with_their_session_or_the_agent_once_each() {
    let (mut stage, witness) = stage().await;
    let session = stage.session("s").await;
    stage.session("other").await;
    stage.announce("s", "child", running());
    let open = stage.script.ask_permission("child");
    stage.question().await;

    session.close().await.unwrap();
    assert_eq!(*witness.0.lock().unwrap(), ["s", "child"]);
    assert_eq!(stage.script.answer(&open).await, cancelled());
    assert_eq!(stage.terminal("child").await, -32002);
    assert!(stage.agent.subagent(&"child".into()).is_none());
    stage.crash().await;
    drop((stage, session));
    assert_eq!(*witness.0.lock().unwrap(), ["s", "child", "other"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_has_finished_holds_no_slot_and_a_huge_id_gets_none() {
    let (mut stage, witness) = stage().await;
    stage.session("s").await;
    let huge = "x".repeat(2000);
    stage.announce("s", &huge, running());
    assert_eq!(stage.terminal(&huge).await, -32002);
    stage.announce("s", "busy", running());
    for child in ["a", "b", "c"] {
        stage.announce("s", child, running());
        assert_eq!(stage.terminal(child).await, "/work in /work");
        stage.announce("s", child, json!({ "state": { "state": "idle" } }));
    }
    assert_eq!(stage.terminal("busy").await, "/work in /work");
    assert_eq!(*witness.0.lock().unwrap(), ["a", "b"]);
}
