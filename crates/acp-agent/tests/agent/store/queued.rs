//! A store that only queues what it is handed, as a database does: slow, down, or taken over.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_agent::store::{Batch, Lease, SessionStore, StoreError};
use acp_agent::{async_trait, v1};
use serde_json::Value;
use tokio::sync::watch;

use super::Rememberer;
use crate::scripted::{on_prompt, serve};
use crate::wire::*;

/// It has room for one session, and takes a while to commit.
#[derive(Clone, Default)]
struct Remote {
    state: Arc<Mutex<State>>,
    is_lost: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    committed: usize,
    longest_queue: usize,
    is_down: bool,
    is_leased: bool,
}

impl Remote {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn has_committed(&self, text: &str) -> bool {
        let state = self.state();
        String::from_utf8_lossy(&state.bytes[..state.committed]).contains(text)
    }

    fn reach(&self) -> Result<(), StoreError> {
        match (self.state().is_down, *self.is_lost.borrow()) {
            (true, _) => Err(io::Error::other("it is down").into()),
            (_, true) => Err(StoreError::Lost),
            _ => Ok(()),
        }
    }
}

type Leased = Result<Box<dyn Lease>, StoreError>;

#[async_trait]
impl SessionStore for Remote {
    async fn create(&self, owner: Option<&str>, id: &v1::SessionId) -> Leased {
        self.lease(owner, id).await
    }

    async fn lease(&self, _: Option<&str>, _: &v1::SessionId) -> Leased {
        match std::mem::replace(&mut self.state().is_leased, true) {
            true => Err(StoreError::Leased(Duration::from_millis(1500))),
            false => Ok(Box::new(self.clone())),
        }
    }

    async fn list(
        &self,
        _: Option<&str>,
        _: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse, StoreError> {
        unreachable!("no test lists")
    }

    async fn delete(&self, _: Option<&str>, _: &v1::SessionId) -> Result<(), StoreError> {
        unreachable!("no test deletes")
    }
}

#[async_trait]
impl Lease for Remote {
    fn append(&self, batch: Batch<'_>) -> Result<(), StoreError> {
        let mut state = self.state();
        assert_eq!(batch.position(), state.bytes.len() as u64);
        state.bytes.extend(batch.records());
        state.longest_queue = state.longest_queue.max(state.bytes.len() - state.committed);
        Ok(())
    }

    async fn commit(&self) -> Result<(), StoreError> {
        let end = self.state().bytes.len();
        tokio::time::sleep(Duration::from_millis(100)).await;
        self.reach()?;
        let mut state = self.state();
        state.committed = state.committed.max(end);
        Ok(())
    }

    /// Pages end in the middle of lines.
    async fn read(&self, position: u64) -> Result<Vec<u8>, StoreError> {
        self.reach()?;
        let state = self.state();
        let rest = state.bytes[..state.committed].get(position as usize..);
        Ok(rest.unwrap_or_default().iter().take(100).copied().collect())
    }

    async fn release(&self) {
        self.state().is_leased = false;
    }

    async fn lost(&self) {
        let _ = self.is_lost.subscribe().wait_for(|is_lost| *is_lost).await;
    }
}

async fn open() -> (Remote, Wire, Value) {
    let store = Remote::default();
    let (wire, session) = Wire::open(serve(Rememberer).store_in(store.clone())).await;
    (store, wire, session)
}

#[tokio::test(start_paused = true)]
async fn a_turn_is_committed_before_its_response_and_the_lease_released_at_the_end() {
    let (store, mut wire, session) = open().await;
    wire.turn(&session, "a").await;
    assert!(store.has_committed("[a]"));

    let server = serve(Rememberer).store_in(store.clone());
    let mut other = Wire::initialized(server, everything()).await;
    let (refusal, _) = other.call("session/load", reopen(&session)).await;
    assert_eq!(
        refusal["error"]["data"]["acp-rs/leased"]["retryAfterMs"],
        1500
    );
    wire.hang_up().await;
    assert_eq!(
        said(&other.call("session/load", reopen(&session)).await.1),
        "a[a]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_slows_the_agent_and_its_queue_stays_short() {
    let store = Remote::default();
    let agent = on_prompt(|turn, _| async move {
        for _ in 0..100 {
            turn.say("x".repeat(80_000)).await?;
        }
        Ok(())
    });
    let (mut wire, session) = Wire::open(agent.server().store_in(store.clone())).await;
    assert_eq!(stop(&wire.turn(&session, "go").await.0), "end_turn");
    assert!(store.state().committed > 8_000_000);
    assert!(store.state().longest_queue < 3 << 20);
}

#[tokio::test(start_paused = true)]
async fn an_outage_fails_requests_loses_nothing_and_heals_by_itself() {
    let (store, mut wire, session) = open().await;
    store.state().is_down = true;
    for (method, params) in [
        ("session/prompt", prompt(&session, "a")),
        ("session/prompt", prompt(&session, "refused")),
        ("session/load", reopen(&session)),
    ] {
        let (response, _) = wire.call(method, params).await;
        assert_eq!(
            response["error"]["message"],
            "Cannot save the session: it is down"
        );
    }
    store.state().is_down = false;
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert!(store.has_committed("[a]"));
    assert_eq!(said(&wire.turn(&session, "b").await.1), "[a,b]");
    assert_eq!(
        said(&wire.call("session/load", reopen(&session)).await.1),
        "a[a]b[a,b]"
    );
}

#[tokio::test(start_paused = true)]
async fn losing_the_lease_ends_the_turn_and_closes_the_session() {
    let store = Remote::default();
    let (mut wire, session) =
        Wire::open(crate::scripted::echo().server().store_in(store.clone())).await;
    let turn = wire.start(&session, "wait").await;
    wire.expect("session/update").await;
    store.is_lost.send_replace(true);
    let (response, _) = wire.until(turn).await;
    assert!(
        response["error"]["message"]
            .as_str()
            .unwrap()
            .contains("taken the session over")
    );
    wire.rest().await;
    assert_eq!(
        wire.code("session/prompt", prompt(&session, "a")).await,
        -32002
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_ends_unwatched_in_an_outage_is_kept_until_the_store_is_back() {
    let store = Remote::default();
    let server = on_prompt(crate::sharing::act)
        .server()
        .store_in(store.clone());
    let (mut wire, session) = Wire::open(server.share_sessions()).await;
    wire.start(&session, "begun nap RESULT").await;
    wire.next().await;
    wire.hang_up().await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    store.state().is_down = true;
    tokio::time::sleep(Duration::from_secs(120)).await;
    store.state().is_down = false;
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(store.has_committed("begunRESULT") || store.has_committed(r#""RESULT""#));
    assert!(!store.state().is_leased);
}
