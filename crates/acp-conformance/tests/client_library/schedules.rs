//! Seeded calls, drops and crashes from several threads at once.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_client::{AgentConnection, ErrorKind, Limits, Result, Transport, v1};
use acp_conformance::MockAgent;
use tokio::task::{AbortHandle, JoinSet, yield_now};

use crate::app::App;

/// Stops the relay between the client and its current agent.
type Cut = Arc<Mutex<Option<AbortHandle>>>;

/// Gives up on `call` after a random number of polls, or never.
async fn maybe<T>(rng: &mut fastrand::Rng, call: impl Future<Output = Result<T>>) -> Option<T> {
    let polls = rng.bool().then(|| rng.u8(..20));
    let impatience = async {
        for _ in 0..polls? {
            yield_now().await;
        }
        Some(())
    };
    let error = tokio::select! {
        result = call => match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        },
        Some(()) = impatience => return None,
    };
    let never = [ErrorKind::Overloaded, ErrorKind::Decode, ErrorKind::Timeout];
    assert!(!never.contains(&error.kind()), "{error:?}");
    None
}

async fn act(agent: AgentConnection, cut: Cut, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let cwd = std::env::temp_dir();
    for _ in 0..4 {
        let new = agent.new_session(v1::NewSessionRequest::new(&cwd));
        let Some(session) = maybe(&mut rng, new).await else {
            continue;
        };
        for _ in 0..12 {
            let prompt = ["/stream 20 5", "/tool", "/subagents", "/form"][rng.usize(..4)];
            match rng.u8(..12) {
                0 | 1 => session.cancel(),
                2 => drop(session.prompt(prompt).detach()),
                3 => drop(maybe(&mut rng, session.set_mode("auto")).await),
                4 => {
                    let load = agent.load_session(v1::LoadSessionRequest::new(session.id(), &cwd));
                    maybe(&mut rng, load).await;
                }
                5 if rng.u8(..4) == 0 => cut.lock().unwrap().iter().for_each(AbortHandle::abort),
                _ => drop(maybe(&mut rng, session.prompt(prompt)).await),
            }
        }
        let _ = session.close().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn every_call_ends_and_no_session_is_left() {
    for seed in 0..10 {
        let (state, cut) = (tempfile::tempdir().unwrap(), Cut::default());
        let mock = MockAgent::new().state(state.path());
        let mut limits = Limits::default();
        limits.restarts = usize::MAX;
        let relays = cut.clone();
        let dial = move || {
            let ((near, mut left), (far, mut right)) =
                (tokio::io::duplex(256), tokio::io::duplex(256));
            let relay =
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut left, &mut right).await },
                );
            *relays.lock().unwrap() = Some(relay.abort_handle());
            let [near, far] = [near, far]
                .map(tokio::io::split)
                .map(|(r, w)| Transport::io(r, w));
            tokio::spawn(mock.clone().serve(far));
            async { Ok(near) }
        };
        let connector = App::connector().0.limits(limits);
        let agent = connector.connect_with(dial).await.unwrap();

        let actors = (0..3).map(|actor| act(agent.clone(), cut.clone(), seed * 3 + actor));
        let settle = async {
            actors.collect::<JoinSet<_>>().join_all().await;
            // A closed session stays until its last turn is answered.
            while !format!("{agent:?}").contains("sessions: 0, subagents: 0") {
                yield_now().await;
            }
        };
        let settled = tokio::time::timeout(Duration::from_secs(120), settle).await;
        assert!(settled.is_ok(), "seed {seed} left {agent:?}");
        agent.close().await;
    }
}
