//! Load, resume, close and delete through the traits, and what is left afterwards.

use std::sync::{Arc, Mutex};

use acp_agent::*;
use serde_json::json;

use crate::scripted::serve;
use crate::wire::*;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    fn add(&self, event: &'static str) {
        self.0.lock().unwrap().push(event);
    }

    fn take(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Holds its own handle, as agents do, which must not keep it alive.
struct State(Log, #[expect(dead_code)] SessionHandle);

impl Drop for State {
    fn drop(&mut self) {
        self.0.add("drop");
    }
}

impl Log {
    async fn open(&self, setup: Setup) -> Result<State> {
        let session = setup.session();
        if session.id() == "missing" {
            return Err(Error::unknown_session(session.id()));
        }
        if session.id() == "slow" {
            std::future::pending::<()>().await;
        }
        self.add("open");
        if setup.is_restored() {
            session
                .update(v1::SessionInfoUpdate::new().title("T"))
                .await?;
        }
        setup.replay(v1::SessionUpdate::user_message("hi")).await?;
        setup.replay(v1::Notice::new("info", "Old news")).await?;
        Ok(State(self.clone(), session.clone()))
    }
}

#[async_trait]
impl Agent for Log {
    type Session = State;

    async fn new_session(&self, setup: Setup, _: v1::NewSessionRequest) -> Result<State> {
        self.open(setup).await
    }

    async fn prompt(
        &self,
        _: &State,
        turn: Turn,
        request: v1::PromptRequest,
    ) -> Result<v1::PromptResponse> {
        turn.say("begun").await?;
        if request.text() == "wait" {
            turn.cancelled().await;
        }
        Ok(v1::PromptResponse::end_turn())
    }
}

#[async_trait]
impl LoadSession for Log {
    async fn load_session(&self, setup: Setup, _: v1::LoadSessionRequest) -> Result<State> {
        self.open(setup).await
    }
}

#[async_trait]
impl ResumeSession for Log {
    async fn resume_session(&self, setup: Setup, _: v1::ResumeSessionRequest) -> Result<State> {
        self.open(setup).await
    }
}

#[async_trait]
impl CloseSession for Log {
    async fn close_session(
        &self,
        _: &State,
        _: v1::CloseSessionRequest,
    ) -> Result<v1::CloseSessionResponse> {
        self.add("close");
        Ok(v1::CloseSessionResponse::new())
    }
}

#[async_trait]
impl ListSessions for Log {
    async fn list_sessions(
        &self,
        _: Context,
        _: v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse> {
        Ok(v1::ListSessionsResponse::new(Vec::<v1::SessionInfo>::new()))
    }
}

#[async_trait]
impl DeleteSession for Log {
    async fn delete_session(
        &self,
        _: Context,
        _: v1::DeleteSessionRequest,
    ) -> Result<v1::DeleteSessionResponse> {
        self.add("delete");
        Ok(v1::DeleteSessionResponse::new())
    }
}

async fn connect() -> (Wire, Log) {
    let (log, mut limits) = (Log::default(), Limits::default());
    // With room for one session, anything left in the table shows as a refusal.
    limits.sessions = 1;
    let server = serve(log.clone()).load_session().resume_session();
    let server = server.close_session().delete_session().limits(limits);
    (Wire::initialized(server, everything()).await, log)
}

#[tokio::test(start_paused = true)]
async fn a_load_replays_before_its_response_and_a_resume_does_not() {
    let (mut wire, _) = connect().await;
    let (response, before) = wire.call("session/load", reopen(&json!("old"))).await;
    assert_eq!(response["result"], json!({}));
    assert_eq!(
        kinds(&before),
        ["user_message_chunk", "session_info_update"]
    );
    let (_, before) = wire.call("session/resume", reopen(&json!("old"))).await;
    assert!(before.is_empty());
    assert_eq!(kinds(&wire.rest().await), ["session_info_update"]);
}

#[tokio::test(start_paused = true)]
async fn ending_or_reloading_a_session_cancels_its_turn_and_leaves_one_value() {
    for (method, events) in [
        ("session/close", &["close", "drop"][..]),
        ("session/delete", &["close", "drop", "delete"]),
        ("session/load", &["close", "drop", "open"]),
        ("session/resume", &["close", "drop", "open"]),
    ] {
        let (mut wire, log) = connect().await;
        let session = wire.new_session().await;
        wire.start(&session, "wait").await;
        wire.next().await;
        log.take();
        let (response, before) = wire.call(method, reopen(&session)).await;
        assert_eq!(
            (&response["result"], stop(&before[0])),
            (&json!({}), &json!("cancelled"))
        );
        assert_eq!(log.take(), events, "{method}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_sent_without_waiting_are_served_in_order() {
    let (mut wire, _) = connect().await;
    let session = json!("old");
    for _ in 0..100 {
        let first = wire.send("session/load", reopen(&session)).await;
        wire.send("session/close", about(&session)).await;
        wire.start(&session, "hi").await;
        wire.send("session/resume", reopen(&session)).await;
        let (last, before) = wire.turn(&session, "hi").await;
        let answered: Vec<_> = before.iter().filter_map(|it| it["id"].as_u64()).collect();
        // The prompt in the middle finds no session, or is cancelled by the resume behind it.
        let others: Vec<_> = answered.iter().filter(|id| **id != first + 2).collect();
        assert_eq!(
            (answered.len(), others),
            (4, vec![&first, &(first + 1), &(first + 3)])
        );
        assert_eq!(stop(&last), "end_turn");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_come_to_nothing_leave_nothing_behind() {
    let (mut wire, _) = connect().await;
    assert_eq!(
        wire.code("session/load", reopen(&json!("missing"))).await,
        -32002
    );
    wire.ok("session/close", about(&json!("never"))).await;
    let slow = wire.send("session/load", reopen(&json!("slow"))).await;
    let behind = wire.start(&json!("slow"), "hi").await;
    wire.rest().await;
    wire.notify("$/cancel_request", json!({"requestId": slow}))
        .await;
    let answers = wire.rest().await;
    let code = |id| &answers.iter().find(|it| it["id"] == id).unwrap()["error"]["code"];
    assert_eq!((code(slow), code(behind)), (&json!(-32800), &json!(-32002)));
    assert!(wire.new_session().await.is_string());
}

#[tokio::test(start_paused = true)]
async fn the_end_of_the_connection_frees_the_sessions_and_the_agent() {
    for drop_the_future in [false, true] {
        let (mut wire, log) = connect().await;
        let session = wire.new_session().await;
        wire.start(&session, "wait").await;
        wire.next().await;
        if drop_the_future {
            wire.serving.abort();
            assert_eq!(stop(&wire.next().await), "cancelled");
            drop(wire);
        } else {
            wire.hang_up().await;
        }
        tokio::time::sleep(std::time::Duration::from_secs(60)).await;
        let events: &[_] = if drop_the_future {
            &["open", "drop"]
        } else {
            &["open", "close", "drop"]
        };
        assert_eq!(log.take(), events);
        assert_eq!(Arc::strong_count(&log.0), 1);
    }
}

#[cfg(feature = "store")]
#[test]
fn a_store_and_a_trait_for_the_same_request_panic_in_either_order() {
    type Step = fn(Server<Log>) -> Server<Log>;
    let folder = tempfile::tempdir().unwrap();
    let store = || FileStore::open(folder.path()).unwrap();
    let complaint = |build: &dyn Fn() -> Server<Log>| {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(build)).unwrap_err();
        *panic.downcast::<String>().unwrap()
    };
    for (name, register) in [
        ("load_session", Server::load_session as Step),
        ("resume_session", Server::resume_session),
        ("list_sessions", Server::list_sessions),
        ("delete_session", Server::delete_session),
    ] {
        let server = || serve(Log::default());
        assert!(complaint(&|| register(server().store(store()))).contains(name));
        assert!(complaint(&|| register(server()).store(store())).contains(name));
    }
}
